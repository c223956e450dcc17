// Forks while the tracer, on another thread, holds the lock on the list of libraries.
#define _GNU_SOURCE
#include "opencl_client.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/wait.h>

static _Thread_local int lingers;
static _Atomic int is_lingering;

static int linger(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)module, (void)size, (void)unused;
    is_lingering = 1;
    usleep(100000);
    return 1;
}

// An unwinder that takes the lock, as libgcc's does before version 12, and holds it for long.
int _Unwind_Backtrace(void *step, void *data) {
    int (*real)(void *, void *) = dlsym(RTLD_NEXT, "_Unwind_Backtrace");
    if (lingers)
        dl_iterate_phdr(linger, NULL);
    return real(step, data);
}

static void *call_twice(void *unused) {
    clFlush(NULL);
    lingers = 1;
    clFlush(NULL);
    return unused;
}

int main(void) {
    pthread_t thread;
    int status;
    pthread_create(&thread, NULL, call_twice, NULL);
    while (!is_lingering)
        usleep(100);
    if (fork() == 0) {
        alarm(20);
        _exit(dlopen("libresolv.so.2", RTLD_LAZY) == NULL);
    }
    wait(&status);
    pthread_join(thread, NULL);
    return status != 0;
}
