// Preloaded after the tracer, it stands for a driver that builds on a thread of its own, and whose
// logs quote source. PoCL does neither.
#define _GNU_SOURCE
#include "opencl_client.h"
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

typedef void (*Callback)(cl_program, void *);

static struct {
    __typeof__(clBuildProgram) *real;
    cl_program program;
    const char *options;
    Callback callback;
    void *user_data;
} job;
static sem_t gate;

static void *build_later(void *unused) {
    sem_wait(&gate);
    CHECK(job.real(job.program, 0, NULL, job.options, job.callback, job.user_data));
    return unused;
}

// The build begins only once the program has called this, after `clBuildProgram` returned.
void let_build_begin(void) { sem_post(&gate); }

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, Callback callback, void *user_data) {
    if (job.real)
        return job.real(program, count, devices, options, callback, user_data);
    job = (__typeof__(job)){dlsym(RTLD_NEXT, "clBuildProgram"), program, options, callback,
                            user_data};
    pthread_t thread;
    sem_init(&gate, 0, 0);
    REQUIRE(!pthread_create(&thread, NULL, build_later, NULL));
    return CL_SUCCESS;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info query,
                             size_t size, void *value, size_t *size_ret) {
    static const char log[] = "1:7:5: warning: unused\nint secret;\n    ^\n";
    __typeof__(clGetProgramBuildInfo) *real = dlsym(RTLD_NEXT, "clGetProgramBuildInfo");
    if (query != CL_PROGRAM_BUILD_LOG)
        return real(program, device, query, size, value, size_ret);
    if (value && size < sizeof log)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, log, sizeof log);
    if (size_ret)
        *size_ret = sizeof log;
    return CL_SUCCESS;
}
