// Exits with 7, and needs no C library, so that it links for any target and in any way.
void _start(void) {
#ifdef __x86_64__
    __asm__ volatile("syscall" : : "a"(60), "D"(7));
#else
    __asm__ volatile("int $0x80" : : "a"(1), "b"(7));
#endif
}
