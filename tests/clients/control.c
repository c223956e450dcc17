// Does what its arguments say, or else the words on its input, which it counts as it goes.
#define _GNU_SOURCE
#include "../../include/xputrace.h"
#include "safety/disk.h"
#include "safety/numbers.h"
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static const char *SOURCE = "kernel void slow(global uint *x, uint turns) {"
                            "    for (uint i = 0; i < turns; i++) atomic_inc(x);"
                            "}";

static Device device;
static cl_command_queue queue, blocked;
static Increment increment;
static cl_kernel slow;
static size_t numbered;

static void set_up(void) {
    device = open_device();
    queue = make_queue(device, 0);
    increment = make_increment(device);
    slow = MAKE(clCreateKernel, build(device, SOURCE), "slow");
    CHECK(clSetKernelArg(slow, 0, sizeof(cl_mem), &increment.buffer));
}

// Each tenth launch of `slow` does all the work.
static void launch_both(int count) {
    for (int i = 0; i < count; i++) {
        cl_uint turns = i % 10 == 9 ? 1000 : 0;
        CHECK(clSetKernelArg(slow, 1, sizeof turns, &turns));
        launch(queue, slow, NULL, NULL);
        launch(queue, increment.kernel, NULL, NULL);
    }
    printf("count %u\n", read_count(queue, increment));
}

static void *hang(void *unused) {
    CHECK(clFinish(blocked));
    return unused;
}

static void *call_once(void *unused) {
    call_number(numbered++);
    return unused;
}

static void obey(const char *word) {
    int count = strchr(word, '=') ? atoi(strchr(word, '=') + 1) : 0;
    pthread_t thread;
#define IS(verb) (strncmp(word, verb, strlen(verb)) == 0)
    if (IS("setup")) {
        set_up();
    } else if (IS("launch")) {
        launch_both(count);
    } else if (IS("call")) {
        call_numbers(numbered, numbered + count);
        numbered += count;
    } else if (IS("thread")) {
        REQUIRE(!pthread_create(&thread, NULL, call_once, NULL) && !pthread_join(thread, NULL));
    } else if (IS("pause")) {
        xputrace_pause();
    } else if (IS("resume")) {
        xputrace_resume();
    } else if (IS("release")) {
        CHECK(clReleaseMemObject(increment.buffer));
    } else if (IS("fail")) {
        REQUIRE(clFlush(NULL) != CL_SUCCESS);
    } else if (IS("hang")) {
        blocked = make_queue(device, 0);
        launch(blocked, increment.kernel, MAKE(clCreateUserEvent, device.context), NULL);
        REQUIRE(!pthread_create(&thread, NULL, hang, NULL));
    } else if (IS("sleep")) {
        usleep(1000 * count);
    } else if (IS("fork")) {
        // The child takes over, and the parent waits for it.
        if (fork() > 0) {
            REQUIRE(wait(&count) > 0);
            exit(count != 0);
        }
    } else {
        REQUIRE(IS("kill") && raise(SIGKILL));
    }
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++)
        obey(argv[i]);
    char word[64];
    for (int done = 1; argc == 1 && scanf("%63s", word) == 1 && strcmp(word, "exit"); done++) {
        obey(word);
        printf("done %d\n", done);
    }
}
