// Preloaded behind the tracer. PoCL 3.1 writes a command's event before it reads the wait list,
// and so aborts, traced or not, when a program passes `1, &e, &e`. This reads the list first.
#define _GNU_SOURCE
#include "opencl_client.h"
#include <dlfcn.h>

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                           size_t pattern_size, size_t offset, size_t size, cl_uint count,
                           const cl_event *list, cl_event *event) {
    REQUIRE(count == 1);
    cl_event copy = *list;
    __typeof__(clEnqueueFillBuffer) *next = dlsym(RTLD_NEXT, "clEnqueueFillBuffer");
    return next(queue, buffer, pattern, pattern_size, offset, size, count, &copy, event);
}
