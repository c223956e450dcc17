// Calls one function from two places. Built with -O2, it has no frame pointers.
#include "opencl_client.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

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

static void *keep_calling(void *stop) {
    while (!__atomic_load_n((int *)stop, __ATOMIC_RELAXED))
        clFlush(NULL);
    return NULL;
}

// Each child loads a library, which needs a lock that a stack's walk takes.
static int fork_beside_calls(void) {
    int stop = 0, status = 0;
    pthread_t thread;
    clFlush(NULL);
    pthread_create(&thread, NULL, keep_calling, &stop);
    for (int i = 0; i < 300 && status == 0; i++) {
        if (fork() == 0) {
            alarm(30);
            _exit(dlopen("libresolv.so.2", RTLD_LAZY) == NULL);
        }
        wait(&status);
    }
    __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
    pthread_join(thread, NULL);
    return status != 0;
}

int main(int count, char **arguments) {
    if (count > 1 && !strcmp(arguments[1], "fork"))
        return fork_beside_calls();
    for (volatile int i = 0; i < TIMES; i++)
        often();
    deep(100);
    clFinish(NULL);
    if (count > 1)
        release();
    return keeps_frame == 0;
}
