// An OpenCL layer that logs each call to stderr, as a count that owes nothing to the tracer.
// It is built with two lists, FUNCTIONS(X) and EXTENSIONS(X), and serves one platform.
#include "way.h"
#include <CL/cl_layer.h>

#define PARAMETERS                                                                                 \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,        \
        long l, long m, long n
#define DEFINE(name)                                                                               \
    static long (*real_##name)(PARAMETERS);                                                        \
    static long count_##name(PARAMETERS) {                                                         \
        fputs("[trace] " #name "()\n", stderr);                                                    \
        return real_##name(a, b, c, d, e, f, g, h, i, j, k, l, m, n);                              \
    }
FUNCTIONS(DEFINE)
EXTENSIONS(DEFINE)

static void *find(cl_platform_id platform, const char *wanted) {
    void *(*counted)(cl_platform_id, const char *) =
        (void *)count_clGetExtensionFunctionAddressForPlatform;
    void *real = counted(platform, wanted);
#define WRAP(name)                                                                                 \
    if (real && strcmp(wanted, #name) == 0)                                                        \
        return real_##name = real, (void *)count_##name;
    EXTENSIONS(WRAP)
    return real;
}

static void fill(const cl_icd_dispatch *below, cl_icd_dispatch *ours) {
#define FILL(name) real_##name = (void *)below->name, ours->name = (void *)count_##name;
    FUNCTIONS(FILL)
    ours->clGetExtensionFunctionAddressForPlatform = find;
}

#include "layer.h"
