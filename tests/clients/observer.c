// Prints what a program could notice of the tracer. Traced and untraced, it must print the same.
#include "opencl_client.h"
#include "scenarios.h"
#include "thread_states.h"
#include <errno.h>
#include <signal.h>

static void show_queue(const char *name, cl_command_queue queue) {
    cl_command_queue_properties bits;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof bits, &bits, NULL));
    cl_queue_properties list[8];
    size_t size = 99;
    cl_int status = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &size);
    printf("%s: bits %#lx, list of %zu bytes (%d)\n", name, bits, size, status);
    const size_t capacities[] = {sizeof list, size, sizeof *list};
    for (size_t i = 0; i < COUNT(capacities); i++) {
        memset(list, 0x55, sizeof list);
        status = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, capacities[i], list, NULL);
        printf("%s: into %zu bytes: %d", name, capacities[i], status);
        for (size_t j = 0; j < COUNT(list); j++)
            printf(" %lx", list[j]);
        puts("");
    }

    cl_event event;
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &event));
    CHECK(clFinish(queue));
    for (cl_uint query = CL_PROFILING_COMMAND_QUEUED; query <= CL_PROFILING_COMMAND_COMPLETE;
         query++) {
        cl_ulong time = 1;
        status = clGetEventProfilingInfo(event, query, sizeof time, &time, NULL);
        printf("%s: profiling %#x: %d, %s\n", name, query, status, time == 1 ? "kept" : "written");
    }
}

static void queues(void) {
    Device device = open_device();
    for (cl_command_queue_properties bits = 0; bits < 4; bits++) {
        show_queue("bits", MAKE(clCreateCommandQueue, device.context, device.device, bits));
        show_queue("list", make_queue(device, bits));
    }
    const cl_queue_properties empty[] = {0}, unknown[] = {0x7fff, 1, 0};
    show_queue("null",
               MAKE(clCreateCommandQueueWithProperties, device.context, device.device, NULL));
    show_queue("empty",
               MAKE(clCreateCommandQueueWithProperties, device.context, device.device, empty));
    cl_int status;
    clCreateCommandQueueWithProperties(device.context, device.device, unknown, &status);
    printf("unknown property: %d\n", status);
    clCreateCommandQueue(device.context, device.device, 1 << 20, &status);
    printf("unknown bit: %d\n", status);
}

#define SHOW_COUNT(function, object, query)                                                        \
    do {                                                                                           \
        cl_uint count;                                                                             \
        CHECK(function(object, query, sizeof count, &count, NULL));                                \
        printf("%s: %s %u\n", when, #query, count);                                                \
    } while (0)

static void show_counts(const char *when, Device device, cl_command_queue queue,
                        Increment increment, cl_event event) {
    let_other_threads_settle();
    if (event)
        SHOW_COUNT(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT);
    SHOW_COUNT(clGetCommandQueueInfo, queue, CL_QUEUE_REFERENCE_COUNT);
    SHOW_COUNT(clGetContextInfo, device.context, CL_CONTEXT_REFERENCE_COUNT);
    SHOW_COUNT(clGetMemObjectInfo, increment.buffer, CL_MEM_REFERENCE_COUNT);
    SHOW_COUNT(clGetKernelInfo, increment.kernel, CL_KERNEL_REFERENCE_COUNT);
    SHOW_COUNT(clGetProgramInfo, increment.program, CL_PROGRAM_REFERENCE_COUNT);
}

static void reference_counts(void) {
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    Increment increment = make_increment(device);
    show_counts("idle", device, queue, increment, NULL);
    for (int round = 0; round < 5; round++) {
        cl_event gate = MAKE(clCreateUserEvent, device.context), event;
        launch(queue, increment.kernel, gate, &event);
        launch(queue, increment.kernel, NULL, NULL);
        show_counts("held back", device, queue, increment, event);
        CHECK(clRetainEvent(event));
        show_counts("retained", device, queue, increment, event);
        CHECK(clReleaseEvent(event));
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        CHECK(clFinish(queue));
        show_counts("finished", device, queue, increment, event);
        CHECK(clReleaseEvent(event));
        CHECK(clReleaseEvent(gate));
        show_counts("released", device, queue, increment, NULL);
    }
}

static void say_destroyed(const char *what) {
    printf("%s destroyed on %s\n", what, thread_id() == getpid() ? "main" : "another thread");
}

static void CL_CALLBACK on_buffer_destroyed(cl_mem buffer, void *unused) {
    (void)buffer, (void)unused;
    say_destroyed("buffer");
}

static void CL_CALLBACK on_context_destroyed(cl_context context, void *unused) {
    (void)context, (void)unused;
    say_destroyed("context");
}

static void destructors(void) {
    // A living context keeps the driver from shutting down between rounds.
    open_device();
    for (int round = 0; round < 20; round++) {
        Device device = open_device();
        cl_command_queue queue = make_queue(device, 0);
        cl_mem buffer = MAKE(clCreateBuffer, device.context, 0, sizeof round, NULL);
        CHECK(clSetMemObjectDestructorCallback(buffer, on_buffer_destroyed, NULL));
        CHECK(clSetContextDestructorCallback(device.context, on_context_destroyed, NULL));
        cl_event event = NULL;
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof round, &round, 0, NULL,
                                   round % 2 ? &event : NULL));
        CHECK(clFinish(queue));
        let_other_threads_settle();
        CHECK(clReleaseMemObject(buffer));
        puts("buffer released");
        CHECK(clReleaseCommandQueue(queue));
        CHECK(clReleaseContext(device.context));
        puts("context released");
        if (event)
            CHECK(clReleaseEvent(event));
        puts("all released");
    }
}

static void destructor_after_failure(void) {
    open_device();
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    CHECK(clSetContextDestructorCallback(device.context, on_context_destroyed, NULL));
    cl_event gate = MAKE(clCreateUserEvent, device.context), cancelled;
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &gate, &cancelled));
    CHECK(clSetUserEventStatus(gate, -1));
    clWaitForEvents(1, &cancelled);
    let_other_threads_settle();
    CHECK(clReleaseEvent(cancelled));
    CHECK(clReleaseEvent(gate));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseContext(device.context));
    puts("context released");
}

static void show_process(const char *after, int error) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    printf("%s: errno %d, blocked or handled:", after, error);
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action = {0};
        sigaction(signal, NULL, &action);
        if (sigismember(&mask, signal) || action.sa_handler != SIG_DFL)
            printf(" %d", signal);
    }
    int descriptors[] = {dup(0), dup(0), dup(0)};
    printf(", free descriptors:");
    for (size_t i = 0; i < COUNT(descriptors); i++) {
        printf(" %d", descriptors[i]);
        close(descriptors[i]);
    }
    puts("");
}

#define OBSERVE(statement)                                                                         \
    do {                                                                                           \
        errno = EXDEV;                                                                             \
        statement;                                                                                 \
        int error = errno;                                                                         \
        let_other_threads_settle();                                                                \
        show_process(#statement, error);                                                           \
    } while (0)

static void process_state(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGWINCH);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    Device device;
    cl_command_queue queue;
    cl_mem buffer;
    cl_uint word = 0;
    OBSERVE(clFinish(NULL));
    OBSERVE(device = open_device());
    OBSERVE(queue = make_queue(device, 0));
    OBSERVE(buffer = MAKE(clCreateBuffer, device.context, 0, sizeof word, NULL));
    OBSERVE(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof word, &word, 0, NULL, NULL));
    OBSERVE(clFinish(queue));
    OBSERVE(for (int i = 0; i < 200000; i++) clFinish(NULL));
    OBSERVE(clReleaseMemObject(buffer));
}

// Only the tracer's threads start while the signal is unblocked, so only they could take it.
static void signal_delivery(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    Device device = open_device();
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    cl_event gate = MAKE(clCreateUserEvent, device.context);
    CHECK(clEnqueueMarkerWithWaitList(make_queue(device, 0), 1, &gate, NULL));
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    let_other_threads_settle();
    printf("took %d\n", sigtimedwait(&signals, NULL, &(struct timespec){0}));
}

MAIN_OF(SCENARIO(queues), SCENARIO(reference_counts), SCENARIO(destructors),
        SCENARIO(destructor_after_failure), SCENARIO(process_state), SCENARIO(signal_delivery))
