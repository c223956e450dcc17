// What the OpenCL clients share: a device with a context, and a kernel that counts its runs.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#define CHECK(call)                                                                                \
    do {                                                                                           \
        cl_int checked = (call);                                                                   \
        if (checked != CL_SUCCESS) {                                                               \
            fprintf(stderr, "%s:%d: error %d from %s\n", __FILE__, __LINE__, checked, #call);      \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

// The result of a function whose last parameter takes its status.
#define MAKE(function, ...)                                                                        \
    ({                                                                                             \
        cl_int made_status;                                                                        \
        __auto_type made = function(__VA_ARGS__, &made_status);                                    \
        CHECK(made_status);                                                                        \
        made;                                                                                      \
    })

typedef struct {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
} Device;

typedef struct {
    cl_program program;
    cl_kernel kernel;
    cl_mem buffer;
} Increment;

static inline Device open_device(void) {
    Device opened;
    CHECK(clGetPlatformIDs(1, &opened.platform, NULL));
    CHECK(clGetDeviceIDs(opened.platform, CL_DEVICE_TYPE_ALL, 1, &opened.device, NULL));
    opened.context = MAKE(clCreateContext, NULL, 1, &opened.device, NULL, NULL);
    return opened;
}

static inline cl_command_queue make_queue(Device device, cl_command_queue_properties bits) {
    cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, bits, 0};
    return MAKE(clCreateCommandQueueWithProperties, device.context, device.device, list);
}

static inline cl_program build(Device device, const char *source) {
    cl_program program = MAKE(clCreateProgramWithSource, device.context, 1, &source, NULL);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    return program;
}

static inline Increment make_increment(Device device) {
    Increment increment;
    cl_uint zero = 0;
    increment.program = build(device, "kernel void increment(global uint *x) { atomic_inc(x); }");
    increment.kernel = MAKE(clCreateKernel, increment.program, "increment");
    increment.buffer =
        MAKE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, sizeof zero, &zero);
    CHECK(clSetKernelArg(increment.kernel, 0, sizeof(cl_mem), &increment.buffer));
    return increment;
}

// One work item, after `gate` if there is one.
static inline void launch(cl_command_queue queue, cl_kernel kernel, cl_event gate,
                          cl_event *event) {
    size_t one = 1;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, gate != NULL,
                                 gate ? &gate : NULL, event));
}

static inline cl_uint read_count(cl_command_queue queue, Increment increment) {
    cl_uint count;
    CHECK(clEnqueueReadBuffer(queue, increment.buffer, CL_TRUE, 0, sizeof count, &count, 0, NULL,
                              NULL));
    return count;
}
