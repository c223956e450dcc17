// diff_opencl ROUNDS TURNS...: each round runs a kernel for each TURNS, up to four, which loops
// that often. Then the results come back in each way that OpenCL has.
#include "opencl_client.h"

#define KERNEL(name)                                                                               \
    "kernel void " name "(global uint *x, uint turns) {"                                           \
    "  uint v = get_global_id(0);"                                                                 \
    "  for (uint i = 0; i < turns; i++) v = (v ^ v >> 7) * 747796405u + i;"                        \
    "  x[get_global_id(0)] = v; }"

static const char *NAMES[] = {"spin", "stir", "blend", "fold"};
enum { ITEMS = 64 };

static void read_back(cl_command_queue queue, cl_mem buffer) {
    cl_uint results[ITEMS];
    cl_event event;
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof results, results, 0, NULL, NULL));
    // Whoever reads the results any later than the program sees other bytes in each run.
    results[0] = getpid();
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 128, results, 0, NULL, &event));
    CHECK(clWaitForEvents(1, &event));
    results[0] = getpid();
    CHECK(clReleaseEvent(event));
    void *mapped =
        MAKE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_READ, 0, 64, 0, NULL, NULL);
    CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    // The second of these may overwrite the first before anything can read it.
    cl_event gate;
    cl_context context;
    CHECK(clGetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof context, &context, NULL));
    gate = MAKE(clCreateUserEvent, context);
    for (size_t offset = 0; offset <= 4; offset += 4)
        CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, offset, 4, results, 1, &gate, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    printf("%u\n", results[0]);
}

int main(int argc, char **argv) {
    REQUIRE(argc > 2 && argc <= 2 + (int)COUNT(NAMES));
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    cl_program program =
        build(device, KERNEL("spin") KERNEL("stir") KERNEL("blend") KERNEL("fold"));
    cl_mem buffer = MAKE(clCreateBuffer, device.context, 0, ITEMS * sizeof(cl_uint), NULL);
    cl_kernel kernels[COUNT(NAMES)];
    for (int i = 0; i < argc - 2; i++) {
        cl_uint turns = atoi(argv[i + 2]);
        kernels[i] = MAKE(clCreateKernel, program, NAMES[i]);
        CHECK(clSetKernelArg(kernels[i], 0, sizeof buffer, &buffer));
        CHECK(clSetKernelArg(kernels[i], 1, sizeof turns, &turns));
    }
    size_t items = ITEMS;
    for (int round = atoi(argv[1]); round > 0; round--) {
        for (int i = 0; i < argc - 2; i++)
            CHECK(
                clEnqueueNDRangeKernel(queue, kernels[i], 1, NULL, &items, &items, 0, NULL, NULL));
        CHECK(clFinish(queue));
    }
    read_back(queue, buffer);
}
