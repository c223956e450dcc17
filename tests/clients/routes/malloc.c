// A preloaded allocator that finds the real one with `dlsym`, and cannot serve until it has.
#include "way.h"

static void *find(const char *name) {
    static _Thread_local __attribute__((tls_model("initial-exec"))) volatile bool is_finding;
    REQUIRE(!is_finding);
    is_finding = true;
    void *function = dlsym(RTLD_NEXT, name);
    is_finding = false;
    return function;
}

void *malloc(size_t size) {
    static void *(*real)(size_t);
    if (!real)
        real = find("malloc");
    return real(size);
}

void *realloc(void *block, size_t size) {
    static void *(*real)(void *, size_t);
    if (!real)
        real = find("realloc");
    return real(block, size);
}
