// flood [SEED]: two threads make numbered calls, and keep their counts in the file `counts`.
// With a seed the process is killed at a random moment; without one it pauses now and then.
#define _GNU_SOURCE
#include "numbers.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { BY_TIMER, BY_TIMER_TOO, WITHIN_WRITE, AFTER_WRITE, NEVER };

static int death = NEVER;
static atomic_long writes_left = -1;
static pthread_barrier_t all_started;

// A thread's id, and how many of its calls have returned.
typedef volatile struct { size_t thread, count; } Count;

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    if (writes_left-- != 0)
        return syscall(SYS_pwrite64, file, bytes, size, offset);
    syscall(SYS_pwrite64, file, bytes, death == WITHIN_WRITE ? random() % size : size, offset);
    return kill(getpid(), SIGKILL);
}

static void *flood(void *own) {
    Count *count = own;
    count->thread = syscall(SYS_gettid);
    for (;; count->count++) {
        call_number(count->count);
        if (count->count == 0)
            pthread_barrier_wait(&all_started);
        if (death == NEVER && count->count % 20000 == 19999)
            usleep(200000);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int file = open("counts", O_RDWR | O_CREAT | O_TRUNC, 0600);
    REQUIRE(ftruncate(file, 2 * sizeof(Count)) == 0);
    Count *counts = mmap(NULL, 2 * sizeof(Count), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (argc > 1) {
        srandom(atoi(argv[1]));
        death = random() % NEVER;
    }
    pthread_t threads[2];
    pthread_barrier_init(&all_started, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++)
        REQUIRE(pthread_create(&threads[i], NULL, flood, (void *)&counts[i]) == 0);
    pthread_barrier_wait(&all_started);
    if (death == NEVER) {
        puts("flooding");
        fflush(stdout);
    } else if (death == WITHIN_WRITE || death == AFTER_WRITE) {
        writes_left = random() % 12;
    } else {
        usleep(random() % 30000);
        raise(SIGKILL);
    }
    pause();
}
