// Makes calls that carry the time, and at a random moment prints the time and is killed.
#define _GNU_SOURCE
#include "disk.h"
#include "numbers.h"
#include <signal.h>
#include <time.h>

static size_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(void) {
    call_number(microseconds());
    srandom(microseconds());
    size_t end = microseconds() + 150000 + random() % 300000, last;
    while (call_number(last = microseconds()), last < end)
        usleep(100);
    dprintf(STDOUT_FILENO, "%zu\n", last);
    raise(SIGKILL);
}
