// The floor for a call: a preloaded wrapper that reads the cycle counter twice and stores 48 bytes
// in the thread's own reused ring. Nothing drains the rings. At exit it writes the number of calls
// to the file that FLOOR_COUNT_FILE names, as proof that they came this way.
#include <dlfcn.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

struct record {
    uint64_t start;
    uint64_t end;
    const void *kernel;
    size_t size;
    const void *value;
    uint32_t index;
    int32_t result;
};
_Static_assert(sizeof(struct record) == 48, "the floor is defined by this size");

// A power of two, for 768 KiB, which a core's second-level cache can hold.
enum { RING_RECORDS = 16384 };

struct ring {
    struct record records[RING_RECORDS];
    _Atomic uint64_t written;
    struct ring *next;
};

// Both APIs' functions have this shape, so neither's headers are needed.
typedef int32_t set_argument_fn(void *kernel, uint32_t index, size_t size, const void *value);

static set_argument_fn *next_opencl;
static set_argument_fn *next_level_zero;
static struct ring *_Atomic all_rings;
static _Thread_local struct ring *own_ring __attribute__((tls_model("initial-exec")));

static inline uint64_t read_cycle_counter(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
#error "the floor knows no cycle counter on this processor"
#endif
}

__attribute__((cold, noinline)) static struct ring *create_ring(void) {
    struct ring *ring =
        mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ring == MAP_FAILED) {
        perror("floor: mmap");
        abort();
    }
    ring->next = atomic_exchange(&all_rings, ring);
    return own_ring = ring;
}

static inline int32_t record_call(set_argument_fn *next, void *kernel, uint32_t index, size_t size,
                                  const void *value) {
    struct ring *ring = own_ring ? own_ring : create_ring();
    uint64_t written = atomic_load_explicit(&ring->written, memory_order_relaxed);
    struct record *record = &ring->records[written % RING_RECORDS];
    record->start = read_cycle_counter();
    record->kernel = kernel;
    record->index = index;
    record->size = size;
    record->value = value;
    int32_t result = next(kernel, index, size, value);
    record->end = read_cycle_counter();
    record->result = result;
    atomic_store_explicit(&ring->written, written + 1, memory_order_release);
    return result;
}

int32_t clSetKernelArg(void *kernel, uint32_t index, size_t size, const void *value) {
    return record_call(next_opencl, kernel, index, size, value);
}

int32_t zeKernelSetArgumentValue(void *kernel, uint32_t index, size_t size, const void *value) {
    return record_call(next_level_zero, kernel, index, size, value);
}

__attribute__((constructor)) static void find_next_functions(void) {
    next_opencl = (set_argument_fn *)dlsym(RTLD_NEXT, "clSetKernelArg");
    next_level_zero = (set_argument_fn *)dlsym(RTLD_NEXT, "zeKernelSetArgumentValue");
}

__attribute__((destructor)) static void write_count(void) {
    uint64_t calls = 0;
    for (struct ring *ring = all_rings; ring != NULL; ring = ring->next) {
        calls += ring->written;
    }
    const char *path = getenv("FLOOR_COUNT_FILE");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file != NULL) {
        fprintf(file, "%" PRIu64, calls);
        fclose(file);
    }
}
