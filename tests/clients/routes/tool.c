// Another preloaded tool, which reports each launch. It finds the real function with RTLD_NEXT, or
// with -DOPENS in a loader that it opens as it starts. With -DOPENS it serves every function that
// the workloads call, as a tool that stands in for the loader does.
#include "way.h"

typedef long Function(long, long, long, long, long, long, long, long, long);

// clang-format off
#define FUNCTIONS(X)                                                                               \
    X(clGetPlatformIDs) X(clGetDeviceIDs) X(clCreateContext) X(clCreateCommandQueue)               \
    X(clCreateProgramWithSource) X(clBuildProgram) X(clCreateKernel) X(clCreateBuffer)             \
    X(clSetKernelArg) X(clEnqueueNDRangeKernel) X(clEnqueueReadBuffer) X(clGetEventInfo)           \
    X(clGetEventProfilingInfo) X(clRetainEvent) X(clReleaseEvent) X(clGetKernelInfo)               \
    X(clGetDeviceInfo) X(clGetPlatformInfo) X(zeInit) X(zeCommandListAppendLaunchKernel)
// clang-format on

#define DEFINE(name)                                                                               \
    static Function *real_##name;                                                                  \
    Function tool_##name __asm__(#name);                                                           \
    long tool_##name(long a, long b, long c, long d, long e, long f, long g, long h, long i) {     \
        if (strstr(#name, "RangeKernel") || strstr(#name, "LaunchKernel"))                         \
            puts("the tool saw a launch");                                                         \
        Function *real = real_##name ? real_##name : dlsym(RTLD_NEXT, #name);                      \
        return real(a, b, c, d, e, f, g, h, i);                                                    \
    }
FUNCTIONS(DEFINE)

#ifdef OPENS
__attribute__((constructor)) static void find_real_functions(void) {
    void *real = dlopen(getenv("REAL_LOADER"), RTLD_LAZY);
    REQUIRE(real);
#define FIND(name) real_##name = dlsym(real, #name);
    FUNCTIONS(FIND)
    dlerror();
}
#endif
