// The ways in which a process starts, multiplies and ends.
#define _GNU_SOURCE
#include "marks.h"
#include "scenarios.h"
#include "thread_states.h"
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

// More than a ring holds, so that some are in the trace file and some are not yet.
enum { MANY = 70000 };

static char *const child_arguments[] = {"processes", "child", NULL};

static void child(void) { mark_range(first_platform(), 100, 10); }

static void around_child(pid_t (*start)(void)) {
    cl_platform_id platform = first_platform();
    mark_range(platform, 0, 5);
    pid_t pid = start();
    if (pid == 0) {
        child();
        exit(0);
    }
    int status;
    REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
    mark_range(platform, 5, 5);
}

// This one runs no fork handlers.
static pid_t raw_fork(void) { return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); }

static pid_t quiet_raw_fork(void) {
    // A thread that holds a lock of the allocator would leave it locked in the child.
    let_other_threads_settle();
    return raw_fork();
}

static pid_t spawn_elsewhere(void) {
    pid_t pid;
    REQUIRE(mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
    REQUIRE(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, child_arguments, environ) == 0);
    return pid;
}

static pid_t fork_silent_child(void) {
    pid_t pid = fork();
    if (pid == 0)
        exit(0);
    return pid;
}

static void forks(void) { around_child(fork); }
static void clones(void) { around_child(quiet_raw_fork); }
static void spawns(void) { around_child(spawn_elsewhere); }
static void forks_silently(void) { around_child(fork_silent_child); }

static void execs(void) {
    mark_range(first_platform(), 0, 10);
    REQUIRE(execv("/proc/self/exe", child_arguments) == 0);
}

static void CL_CALLBACK end_now(cl_mem buffer, void *how) {
    (void)buffer;
    ((void (*)(void))how)();
}

// Dies inside clReleaseMemObject.
static void die_in_call(void (*how)(void)) {
    Device device = open_device();
    cl_mem buffer = MAKE(clCreateBuffer, device.context, 0, 4, NULL);
    CHECK(clSetMemObjectDestructorCallback(buffer, end_now, how));
    printf("%p\n", (void *)buffer);
    mark_range(device.platform, 0, MANY);
    clReleaseMemObject(buffer);
}

static void kill_self(void) { raise(SIGKILL); }
static void exit_at_once(void) { _exit(3); }

static void is_killed(void) { die_in_call(kill_self); }
static void aborts(void) { die_in_call(abort); }
static void skips_exit_handlers(void) { die_in_call(exit_at_once); }

// Its own file then takes the numbers of the descriptors that it closed.
static void daemonises(void) {
    cl_platform_id platform = first_platform();
    mark_range(platform, 0, 10);
    let_other_threads_settle();
    int own = open("own.txt", O_WRONLY | O_CREAT, 0600);
    for (int descriptor = own + 1; descriptor < 1000; descriptor++)
        dup2(own, descriptor);
    REQUIRE(chdir("/") == 0);
    mark_range(platform, 10, MANY - 10);
}

static void makes_no_call(void) { printf("%d other threads\n", count_other_threads(false)); }

static void waits(void) {
    child();
    puts("waiting");
    getchar();
}

MAIN_OF(SCENARIO(child), SCENARIO(forks), SCENARIO(clones), SCENARIO(spawns),
        SCENARIO(forks_silently), SCENARIO(execs), SCENARIO(is_killed), SCENARIO(aborts),
        SCENARIO(skips_exit_handlers), SCENARIO(daemonises), SCENARIO(makes_no_call),
        SCENARIO(waits))
