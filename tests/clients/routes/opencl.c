// Launches a kernel three times on the first platform. It can be a program or a plugin.
#include "way.h"

int main(void) {
    open_loader();
    cl_platform_id platform;
    cl_device_id device;
    CHECK(VIA(clGetPlatformIDs)(1, &platform, NULL));
    CHECK(VIA(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = MAKE(VIA(clCreateContext), NULL, 1, &device, NULL, NULL);
    cl_command_queue queue = MAKE(VIA(clCreateCommandQueue), context, device, 0);
    const char *source = "kernel void increment(global uint *x) { atomic_inc(x); }";
    cl_program program = MAKE(VIA(clCreateProgramWithSource), context, 1, &source, NULL);
    CHECK(VIA(clBuildProgram)(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel = MAKE(VIA(clCreateKernel), program, "increment");
    cl_uint count = 0;
    cl_mem buffer = MAKE(VIA(clCreateBuffer), context, CL_MEM_COPY_HOST_PTR, sizeof count, &count);
    CHECK(VIA(clSetKernelArg)(kernel, 0, sizeof buffer, &buffer));
    size_t one = 1;
    for (int i = 0; i < 3; i++)
        CHECK(VIA(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
    CHECK(VIA(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, 0, sizeof count, &count, 0, NULL, NULL));
    REQUIRE(count == 3);
    close_loader();
    return 0;
}
