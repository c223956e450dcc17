// Scenarios for xputrace.h. It is valid C and C++, and only `work` needs a device.
#include "../../include/xputrace.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void range(const char *name) {
    xputrace_range_begin(name);
    xputrace_range_end();
}

#ifdef WITH_OPENCL
#include "opencl_client.h"

static void CL_CALLBACK begin_in_callback(cl_mem buffer, void *unused) {
    (void)buffer, (void)unused;
    xputrace_range_begin("from a callback");
}

static void poll_status(cl_event event) {
    cl_int status;
    for (int i = 0; i < 5; i++)
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, 0));
}

static void work(int delay) {
    xputrace_range_begin("set-up");
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    Increment increment = make_increment(device);
    xputrace_range_end();
    for (int step = 0; step < 40; step++) {
        xputrace_range_begin("step");
        xputrace_range_begin("launches");
        for (int i = 0; i < 3; i++)
            launch(queue, increment.kernel, NULL, NULL);
        xputrace_range_end();
        CHECK(clFinish(queue));
        usleep(delay);
        xputrace_range_end();
    }
    cl_event event = MAKE(clCreateUserEvent, device.context);
    poll_status(event);
    xputrace_range_begin("polling");
    poll_status(event);
    xputrace_range_end();
    poll_status(event);

    cl_mem buffer = MAKE(clCreateBuffer, device.context, 0, 4, NULL);
    CHECK(clSetMemObjectDestructorCallback(buffer, begin_in_callback, NULL));
    CHECK(clReleaseMemObject(buffer));
    printf("%u\n", read_count(queue, increment));
    xputrace_range_end();
}

// More calls and ranges than a chunk holds, and than the reader matches at once.
static void flood(void) {
    xputrace_range_begin("all");
    for (int i = 0; i < 30000; i++) {
        xputrace_range_begin("ten");
        for (int call = 0; call < 10; call++)
            clFlush(NULL);
        xputrace_range_end();
        clFlush(NULL);
    }
    xputrace_range_end();
}
#endif

static void *stop(void *id) {
    xputrace_range_stop(*(uint64_t *)id);
    return NULL;
}

static void plain(void) {
    char name[] = "outer";
    errno = EDOM;
    xputrace_range_end();
    xputrace_range_begin(name);
    printf("%d\n", errno == EDOM);
    strcpy(name, "inner");
    range(name);
    uint64_t first = xputrace_range_start("first"), second = xputrace_range_start("second");
    xputrace_mark("\033[31m \"mark\"");
    xputrace_pause();
    range("paused");
    xputrace_range_stop(first);
    xputrace_range_begin("begun while paused");
    xputrace_resume();
    xputrace_range_end();
    range(NULL);
    xputrace_range_end();
    pthread_t thread;
    pthread_create(&thread, NULL, stop, &second);
    pthread_join(thread, NULL);
#ifdef __cplusplus
    xputrace::Range scope("last");
#else
    range("last");
#endif
}

int main(int count, char **arguments) {
    const char *scenario = count > 1 ? arguments[1] : "";
    if (!strcmp(scenario, "plain")) {
        plain();
    } else if (!strcmp(scenario, "killed")) {
        xputrace_range_begin("open");
        xputrace_range_start("overlapped");
        for (int i = 0; i < 100000; i++)
            range("done");
        raise(SIGKILL);
    } else if (!strcmp(scenario, "fork")) {
        range("both");
        xputrace_range_begin("parent");
        pid_t child = fork();
        range("both");
        xputrace_range_end();
        if (child)
            waitpid(child, NULL, 0);
    } else if (!strcmp(scenario, "endless")) {
        for (;; usleep(1000))
            range("tick");
    } else if (!strcmp(scenario, "deep")) {
        for (int i = 0; i < 250; i++)
            xputrace_range_begin("deep");
        for (int i = 0; i < 250; i++)
            xputrace_range_end();
#ifdef WITH_OPENCL
    } else if (!strcmp(scenario, "work")) {
        work(count > 2 ? atoi(arguments[2]) : 0);
    } else if (!strcmp(scenario, "flood")) {
        flood();
#endif
    } else {
        return 2;
    }
    return 0;
}
