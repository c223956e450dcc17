// clblast SIZE STEPS: multiplies square matrices again and again, and waits for each product.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (argc != 3 || clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) {
        return 1;
    }
    size_t size = atol(argv[1]), bytes = size * size * sizeof(float);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem matrices[3];
    void *zeros = calloc(1, bytes);
    for (int i = 0; i < 3; i++) {
        matrices[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, zeros, NULL);
    }
    for (long step = atol(argv[2]); step > 0; step--) {
        if (CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, size, size,
                         size, 1, matrices[0], 0, size, matrices[1], 0, size, 0, matrices[2], 0,
                         size, &queue, NULL) != CLBlastSuccess ||
            clFinish(queue)) {
            return 1;
        }
    }
}
