// old_glibc DRIVER: opens a Level Zero driver, and calls it from the main thread, another thread
// and a forked child. It needs no headers but the C library's.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int (*get_drivers)(uint32_t *count, void **drivers);

static void *count_drivers(void *unused) {
    uint32_t count = 0;
    if (get_drivers(&count, NULL) != 0 || count != 1)
        exit(1);
    return unused;
}

int main(int argc, char **argv) {
    void *driver = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (driver == NULL || ((int (*)(uint32_t))dlsym(driver, "zeInit"))(0) != 0)
        return 1;
    get_drivers = (int (*)(uint32_t *, void **))dlsym(driver, "zeDriverGet");
    pthread_t thread;
    if (pthread_create(&thread, NULL, count_drivers, NULL) || pthread_join(thread, NULL))
        return 1;
    pid_t child = fork();
    count_drivers(NULL);
    int status = 0;
    return child != 0 && (waitpid(child, &status, 0) != child || status != 0);
}
