// An OpenCL library with no more than `launch.c` calls. With ANSWERS, it also has the functions
// that the tracer asks, and ANSWER in the environment says what they give.
#include "opencl_client.h"
#include <stdint.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static cl_uint launches;
static char object;

static void *make(cl_int *status) {
    *status = CL_SUCCESS;
    return &object;
}

static int is(const char *kind) { return strcmp(getenv("ANSWER") ?: "", kind) == 0; }

static cl_int enqueue(cl_event *event) {
    if (event && !is("silence"))
        *event = (cl_event)&object;
    return CL_SUCCESS;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    *platforms = (cl_platform_id)&object;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id *devices, cl_uint *count) {
    if (devices)
        *devices = (cl_device_id)&object;
    if (count && !is("silence"))
        *count = is("size") ? UINT32_MAX : 1;
    return CL_SUCCESS;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status) {
    return make(status);
}

cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                    const cl_queue_properties *properties,
                                                    cl_int *status) {
    return make(status);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *status) {
    return make(status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data) {
    return CL_SUCCESS;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) {
    return make(status);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                      cl_int *status) {
    return make(status);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return CL_SUCCESS;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint count, const cl_event *waits, cl_event *event) {
    launches++;
    return enqueue(event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, void *to, cl_uint count, const cl_event *waits,
                           cl_event *event) {
    memcpy(to, &launches, size);
    return enqueue(event);
}

#ifdef ANSWERS
static cl_int answer(size_t room, void *value, size_t *size) {
    static const char text[] = "\"\\\x1b[2J\xff</script>\n";
    if (is("silence") || is("error"))
        return is("error") ? 12345 : CL_SUCCESS;
    for (size_t i = 0; value && i < room; i++)
        ((char *)value)[i] = is("noise") ? random() : is("text") ? text[i % strlen(text)] : -1;
    if (size)
        *size = is("size") ? SIZE_MAX : is("noise") ? (size_t)random() % 5000 : 64;
    return CL_SUCCESS;
}

#define QUERY(name, ...)                                                                           \
    cl_int name(__VA_ARGS__, cl_uint query, size_t room, void *value, size_t *size) {              \
        return answer(room, value, size);                                                          \
    }

QUERY(clGetPlatformInfo, cl_platform_id platform)
QUERY(clGetDeviceInfo, cl_device_id device)
QUERY(clGetCommandQueueInfo, cl_command_queue queue)
QUERY(clGetProgramInfo, cl_program program)
QUERY(clGetProgramBuildInfo, cl_program program, cl_device_id device)
QUERY(clGetKernelInfo, cl_kernel kernel)
QUERY(clGetKernelWorkGroupInfo, cl_kernel kernel, cl_device_id device)
QUERY(clGetEventInfo, cl_event event)

cl_int clGetEventProfilingInfo(cl_event event, cl_uint query, size_t room, void *value,
                               size_t *size) {
    if (!is("sense"))
        return answer(room, value, size);
    static cl_ulong asked;
    *(cl_ulong *)value = asked++ / 4 * 10 + query;
    return CL_SUCCESS;
}

cl_int clReleaseEvent(cl_event event) { return answer(0, NULL, NULL); }
#endif
