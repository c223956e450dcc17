// Calls one function from two places. Built with -O2, it has no frame pointers.
#include "opencl_client.h"

#include <signal.h>

#ifndef TIMES
#define TIMES 7
#endif

static volatile int keeps_frame;

__attribute__((always_inline)) static inline void inlined(void) {
    clFlush(NULL);
    printf("%d\n", __LINE__ - 1);
}

__attribute__((noinline)) static void often(void) {
    inlined();
    keeps_frame++;
}

__attribute__((noinline)) static void deep(int depth) {
    depth ? deep(depth - 1) : (void)clFlush(NULL);
    keeps_frame++;
}

static void CL_CALLBACK die(cl_mem buffer, void *unused) {
    (void)buffer, (void)unused;
    raise(SIGKILL);
}

// A C++ function's symbol, which needs no C++ compiler.
void release(void) __asm__("_ZN5model7releaseEv");

__attribute__((noinline)) void release(void) {
    cl_mem buffer = MAKE(clCreateBuffer, open_device().context, 0, 4, NULL);
    CHECK(clSetMemObjectDestructorCallback(buffer, die, NULL));
    CHECK(clReleaseMemObject(buffer));
}

int main(int count, char **arguments) {
    (void)arguments;
    for (volatile int i = 0; i < TIMES; i++)
        often();
    deep(100);
    clFinish(NULL);
    if (count > 1)
        release();
    return keeps_frame == 0;
}
