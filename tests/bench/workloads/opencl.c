// The OpenCL loops, on the first device of the first platform.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include "arguments.h"
#include "harness.h"
#include "xputrace.h"

// Calls a function that returns an object, and whose last argument receives the status.
#define CREATE(object, function, ...)                                                              \
    do {                                                                                           \
        cl_int status;                                                                             \
        (object) = function(__VA_ARGS__, &status);                                                 \
        count_call(#function, status);                                                             \
    } while (0)

static const char *source =
    "kernel void " KERNEL_NAME "(global const float *input, global const float *weights,\n"
    "        global float *output, ulong offset, uint rows, float scale) {\n"
    "    output[0] = input[0] * weights[(offset + rows) % 16] * scale;\n"
    "}\n";

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_program program;

struct launch_loop {
    cl_kernel kernel;
    cl_command_queue queue;
};

const char FIRST_CALL[] = "clGetPlatformIDs";

void make_first_call(void) { CALL(clGetPlatformIDs(1, &platform, NULL)); }

const char *open_device(void) {
    static char name[256];
    CALL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CALL(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    CREATE(context, clCreateContext, NULL, 1, &device, NULL, NULL);
    CREATE(program, clCreateProgramWithSource, context, 1, &source, NULL);
    CALL(clBuildProgram(program, 1, &device, "", NULL, NULL));
    static float zeros[BUFFER_BYTES / sizeof(float)];
    for (int i = 0; i < BUFFERS; i++) {
        CREATE(buffers[i], clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros);
    }
    return name;
}

static void *create_kernel(void) {
    cl_kernel kernel;
    CREATE(kernel, clCreateKernel, program, KERNEL_NAME);
    return kernel;
}

// Null while the linked symbol is used.
static __typeof__(clSetKernelArg) *found;

static inline void set_argument(void *kernel, uint32_t index, size_t size, const void *value) {
    CALL(found ? found(kernel, index, size, value) : clSetKernelArg(kernel, index, size, value));
}

static void *open_loader(void) { return dlopen("libOpenCL.so.1", RTLD_LAZY); }

static void *create_by_lookup(void) {
    found = required(dlsym(open_loader(), "clSetKernelArg"));
    return create_argument_loop();
}

// Lookups of names that the tracer has no business with. The first is found.
static void *name_close(void) { return "close"; }
static void *name_zero_fill(void) { return "zero_fill"; }
static void *name_bogus(void) { return "clBogus"; }

static uint64_t look_up(void *name) {
    void *loader = required(open_loader());
    for (int i = 0; i < STEPS_PER_BATCH; i++) {
        dlsym(loader, name);
    }
    dlclose(loader);
    return STEPS_PER_BATCH;
}

static struct launch_loop *create_launch_loop(cl_command_queue_properties properties) {
    struct launch_loop *loop = allocate_zeroed(sizeof *loop);
    CREATE(loop->queue, clCreateCommandQueue, context, device, properties);
    loop->kernel = create_kernel();
    set_arguments(loop->kernel, 0);
    return loop;
}

static void *create_plain(void) { return create_launch_loop(0); }

static void *create_profiling(void) { return create_launch_loop(CL_QUEUE_PROFILING_ENABLE); }

static uint64_t launch_and_wait(const struct launch_loop *loop, cl_event *events) {
    const size_t items = 1;
    for (int i = 0; i < LAUNCHES_PER_BATCH; i++) {
        CALL(clEnqueueNDRangeKernel(loop->queue, loop->kernel, 1, NULL, &items, &items, 0, NULL,
                                    events ? &events[i] : NULL));
    }
    CALL(clFinish(loop->queue));
    return count_batch_of_launches(LAUNCHES_PER_BATCH);
}

static uint64_t launch(void *state) { return launch_and_wait(state, NULL); }

static uint64_t launch_and_time(void *state) {
    cl_event events[LAUNCHES_PER_BATCH];
    uint64_t launches = launch_and_wait(state, events);
    for (int i = 0; i < LAUNCHES_PER_BATCH; i++) {
        cl_ulong start, end;
        CALL(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_START, sizeof start, &start,
                                     NULL));
        CALL(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        CALL(clReleaseEvent(events[i]));
    }
    return launches;
}

enum { ANSWER_BYTES = 8192 };

static void *create_answer(void) {
    // The call that opened the device counts too.
    tally.repeated_calls++;
    return allocate_zeroed(ANSWER_BYTES);
}

// The answer is a text of some hundred bytes, all of which a trace keeps.
static uint64_t ask_extensions(void *answer) {
    for (int i = 0; i < STEPS_PER_BATCH; i++) {
        CALL(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, ANSWER_BYTES, answer, NULL));
    }
    tally.repeated_calls += STEPS_PER_BATCH;
    return STEPS_PER_BATCH;
}

static void *no_state(void) { return NULL; }

static uint64_t run_ranges(void *unused) {
    static const char *const names[] = {"load batch", "forward", "backward", "optimizer step"};
    (void)unused;
    for (int i = 0; i < STEPS_PER_BATCH; i++) {
        xputrace_range_begin(names[i % 4]);
        xputrace_range_end();
    }
    tally.repeated_calls += STEPS_PER_BATCH;
    return STEPS_PER_BATCH;
}

const struct mode MODES[] = {
    {"ranges", "range", no_state, run_ranges},
    {"arguments", "clSetKernelArg", create_argument_loop, run_argument_batch},
    {"arguments-by-lookup", "clSetKernelArg", create_by_lookup, run_argument_batch},
    {"large-answer", "clGetDeviceInfo", create_answer, ask_extensions},
    {"close", "dlsym", name_close, look_up},
    {"zero_fill", "dlsym", name_zero_fill, look_up},
    {"clBogus", "dlsym", name_bogus, look_up},
    {"launch", "clEnqueueNDRangeKernel", create_plain, launch},
    {"launch-self-timed", "clEnqueueNDRangeKernel", create_profiling, launch_and_time},
    {0},
};
