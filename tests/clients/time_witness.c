// Preloaded behind the tracer: as each event is released, asks the driver itself for its four
// times, and adds them to times.txt.
#define _GNU_SOURCE
#include "opencl_client.h"
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <fcntl.h>

static int file;

__attribute__((constructor)) static void open_file(void) {
    file = open("times.txt", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

cl_int clReleaseEvent(cl_event event) {
    const cl_icd_dispatch *driver = *(cl_icd_dispatch **)event;
    __typeof__(clGetEventProfilingInfo) *ask = driver->clGetEventProfilingInfo;
    cl_ulong times[4];
    cl_int status = CL_SUCCESS;
    for (cl_uint i = 0; i < COUNT(times); i++)
        status |= ask(event, CL_PROFILING_COMMAND_QUEUED + i, sizeof *times, &times[i], NULL);
    if (status == CL_SUCCESS)
        dprintf(file, "%lu %lu %lu %lu\n", times[0], times[1], times[2], times[3]);
    __typeof__(clReleaseEvent) *release = driver->clReleaseEvent;
    return release(event);
}
