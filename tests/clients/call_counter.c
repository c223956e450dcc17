// Preloaded: counts the calls that the executable itself makes, and writes calls.txt at exit.
// FUNCTIONS is a run of X(name). None of them may take a float or more than 14 arguments.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

// With EVERY_CALLER, the calls of libraries count too.
#ifndef EVERY_CALLER
#define EVERY_CALLER 0
#endif

static int is_in_executable(void *address) {
    Dl_info caller, executable;
    return dladdr(address, &caller) && dladdr((void *)getauxval(AT_ENTRY), &executable) &&
           caller.dli_fbase == executable.dli_fbase;
}

#define PARAMETERS                                                                                 \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,        \
        long l, long m, long n

#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n

typedef long Function(PARAMETERS);

// The one function that clinfo calls through a pointer.
static const char loader_info_name[] = "clGetICDLoaderInfoOCLICD";
static Function *loader_info;
static atomic_long loader_info_calls;

static long count_loader_info(PARAMETERS) {
    loader_info_calls++;
    return loader_info(ARGUMENTS);
}

static long wrap_pointer(const char *function, long argument, long result) {
    if (strcmp(function, "clGetExtensionFunctionAddress") != 0 || !result ||
        strcmp((char *)argument, loader_info_name) != 0)
        return result;
    loader_info = (Function *)result;
    return (long)count_loader_info;
}

#define X(name)                                                                                    \
    static atomic_long name##_calls;                                                               \
    long name(PARAMETERS) {                                                                        \
        name##_calls += EVERY_CALLER || is_in_executable(__builtin_return_address(0));             \
        Function *next = dlsym(RTLD_NEXT, #name);                                                  \
        return wrap_pointer(#name, a, next(ARGUMENTS));                                            \
    }
FUNCTIONS
#undef X

static void report_one(FILE *file, const char *name, long calls) {
    if (calls > 0)
        fprintf(file, "%s %ld\n", name, calls);
}

__attribute__((destructor)) static void report(void) {
    FILE *file = fopen("calls.txt", "a");
#define X(name) report_one(file, #name, name##_calls);
    FUNCTIONS;
    report_one(file, loader_info_name, loader_info_calls);
    fclose(file);
}
