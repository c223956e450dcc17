// roofline ITEMS: a triad, a loop of multiply-adds, and a kernel that has no counts.
#include "opencl_client.h"

static const char *SOURCE =
    "kernel void triad(global float4 *a, global const float4 *b, global const float4 *c) {"
    "    size_t i = get_global_id(0);"
    "    a[i] = b[i] + 3.0f * c[i];"
    "}"
    "kernel void fma_loop(global float4 *a, global const float4 *b, global const float4 *c) {"
    "    size_t i = get_global_id(0);"
    "    float4 x = b[i];"
    "    _Pragma(\"unroll 64\") for (int step = 0; step < 1024; step++) x = mad(x, x, 0.125f);"
    "    a[i] = x;"
    "}"
    "kernel void uncounted(global float4 *a, global const float4 *b, global const float4 *c) {"
    "    a[get_global_id(0)] = 0;"
    "}";

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    size_t items = atol(argv[1]), bytes = items * sizeof(cl_float4);
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    cl_program program = build(device, SOURCE);
    cl_mem buffers[3];
    for (size_t i = 0; i < COUNT(buffers); i++) {
        float value = 0.25f * (i + 1);
        buffers[i] = MAKE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, bytes, NULL);
        CHECK(
            clEnqueueFillBuffer(queue, buffers[i], &value, sizeof value, 0, bytes, 0, NULL, NULL));
    }
    const char *names[] = {"triad", "fma_loop", "uncounted"};
    size_t sizes[] = {items, items / 8, items / 8};
    for (size_t i = 0; i < COUNT(names); i++) {
        cl_kernel kernel = MAKE(clCreateKernel, program, names[i]);
        for (size_t index = 0; index < COUNT(buffers); index++)
            CHECK(clSetKernelArg(kernel, index, sizeof(cl_mem), &buffers[index]));
        for (int round = 0; round < 10; round++)
            CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &sizes[i], NULL, 0, NULL, NULL));
    }
    CHECK(clFinish(queue));
}
