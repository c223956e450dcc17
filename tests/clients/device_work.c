// Device work that does not simply run in order and get waited for.
#include "opencl_client.h"
#include "scenarios.h"
#include <stdatomic.h>

static cl_int status_of(cl_event event) {
    cl_int status;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

// The first launch is held back until the others are done, and the second never runs.
static void out_of_order(void) {
    Device device = open_device();
    cl_command_queue queue = make_queue(device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_program program = build(device, "kernel void late() {} kernel void never() {} "
                                       "kernel void early() {}");
    cl_event gate = MAKE(clCreateUserEvent, device.context), late, early[3];
    launch(queue, MAKE(clCreateKernel, program, "late"), gate, &late);
    launch(queue, MAKE(clCreateKernel, program, "never"), MAKE(clCreateUserEvent, device.context),
           NULL);
    for (size_t i = 0; i < COUNT(early); i++)
        launch(queue, MAKE(clCreateKernel, program, "early"), NULL, &early[i]);
    CHECK(clWaitForEvents(COUNT(early), early));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clWaitForEvents(1, &late));
}

static void failure(void) {
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    cl_program program = build(device, "kernel void doomed() {} kernel void fine() {}");
    cl_event gate = MAKE(clCreateUserEvent, device.context), doomed;
    launch(queue, MAKE(clCreateKernel, program, "doomed"), gate, &doomed);
    CHECK(clSetUserEventStatus(gate, -1));
    printf("wait %d\n", clWaitForEvents(1, &doomed));
    REQUIRE(status_of(doomed) < 0);
    launch(queue, MAKE(clCreateKernel, program, "fine"), NULL, NULL);
    CHECK(clFinish(queue));
}

// Each round lets go of everything before its launch can start, so handles get reused.
static void released_early(void) {
    Device device = open_device();
    cl_program program = build(device, "kernel void even() {} kernel void odd() {}");
    for (int round = 0; round < 21; round++) {
        cl_command_queue queue = make_queue(device, 0);
        cl_kernel kernel = MAKE(clCreateKernel, program, round % 2 ? "odd" : "even");
        cl_event gate = MAKE(clCreateUserEvent, device.context), launched, marker;
        launch(queue, kernel, gate, &launched);
        CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
        CHECK(clReleaseEvent(launched));
        CHECK(clReleaseKernel(kernel));
        CHECK(clReleaseCommandQueue(queue));
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        CHECK(clWaitForEvents(1, &marker));
        CHECK(clReleaseEvent(marker));
        CHECK(clReleaseEvent(gate));
    }
}

// After the flush it makes no further call, and waits to be killed.
static void never_waits(void) {
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    Increment increment = make_increment(device);
    for (int i = 0; i < 50; i++)
        launch(queue, increment.kernel, NULL, NULL);
    CHECK(clFlush(queue));
    puts("flushed");
    getchar();
}

static void pending_at_exit(void) {
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    Increment increment = make_increment(device);
    launch(queue, increment.kernel, NULL, NULL);
    CHECK(clFinish(queue));
    launch(queue, increment.kernel, MAKE(clCreateUserEvent, device.context), NULL);
    launch(queue, increment.kernel, NULL, NULL);
    CHECK(clFlush(queue));
}

static void eventless_barrier(void) { CHECK(clEnqueueBarrier(make_queue(open_device(), 0))); }

static struct {
    cl_command_queue queue;
    Increment increment;
    atomic_int has_launched;
} shared;

static void CL_CALLBACK launch_again(cl_event event, cl_int status, void *unused) {
    (void)event, (void)unused;
    CHECK(status);
    launch(shared.queue, shared.increment.kernel, NULL, NULL);
    shared.has_launched = 1;
}

static void launch_from_callback(void) {
    Device device = open_device();
    shared.queue = make_queue(device, 0);
    shared.increment = make_increment(device);
    cl_event gate = MAKE(clCreateUserEvent, device.context), first;
    launch(make_queue(device, 0), make_increment(device).kernel, gate, &first);
    CHECK(clSetEventCallback(first, CL_COMPLETE, launch_again, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    while (!shared.has_launched)
        usleep(1000);
    REQUIRE(read_count(shared.queue, shared.increment) == 1);
}

static void fill_and_wait(void) {
    cl_uint value = 5;
    CHECK(clEnqueueFillBuffer(shared.queue, shared.increment.buffer, &value, sizeof value, 0,
                              sizeof value, 0, NULL, NULL));
    CHECK(clFinish(shared.queue));
}

// The handler is older than the tracer's, so it runs after it.
static void work_from_exit_handler(void) {
    Device device = open_device();
    shared.queue = make_queue(device, 0);
    shared.increment.buffer = MAKE(clCreateBuffer, device.context, 0, sizeof(cl_uint), NULL);
    atexit(fill_and_wait);
    fill_and_wait();
}

MAIN_OF(SCENARIO(out_of_order), SCENARIO(failure), SCENARIO(released_early), SCENARIO(never_waits),
        SCENARIO(pending_at_exit), SCENARIO(eventless_barrier), SCENARIO(launch_from_callback),
        SCENARIO(work_from_exit_handler))
