// Lets a client wait for other threads by their state, and not for a guessed time.
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int thread_id(void) { return syscall(SYS_gettid); }

// As in /proc: 'S' for one that sleeps, 'Z' for one that has ended.
static inline char thread_state(int thread) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(path, "r");
    char *name_end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    return name_end ? name_end[2] : 'Z';
}

static inline int count_other_threads(bool only_awake) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        int thread = atoi(task->d_name);
        if (thread != 0 && thread != thread_id())
            count += !only_awake || !strchr("SZ", thread_state(thread));
    }
    closedir(tasks);
    return count;
}

// A driver's threads drop their references to a command some time after reporting its end.
static inline void let_other_threads_settle(void) {
    for (int quiet_looks = 0; quiet_looks < 3;) {
        quiet_looks = count_other_threads(true) == 0 ? quiet_looks + 1 : 0;
        if (quiet_looks == 0)
            usleep(100);
    }
}
