// Runs device work through OpenCL's extension pointers: `usm`, or a command buffer whose functions
// have the `draft` or the `current` parameters.
#include "way.h"

static Device device;

// The headers may declare either form, so these go by the arguments that they are given.
#define EXTENSION(type, name)                                                                      \
    ((type(*)())clGetExtensionFunctionAddressForPlatform(device.platform, #name))
#define SIZE(number) ((size_t)(number))

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    REQUIRE(EXTENSION(cl_int, clNoSuchFunctionEXT) == NULL);
    cl_uint seven = 7;
    if (strcmp(argv[1], "usm") == 0) {
        cl_uint *copy = clSVMAlloc(device.context, CL_MEM_READ_WRITE, sizeof seven, 0);
        CHECK(EXTENSION(cl_int, clEnqueueMemcpyINTEL)(queue, CL_TRUE, copy, &seven, sizeof seven, 0,
                                                      NULL, NULL));
        REQUIRE(*copy == 7);
        return 0;
    }
    Increment increment = make_increment(device);
    cl_mem source =
        MAKE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, sizeof seven, &seven);
    void *commands = MAKE(EXTENSION(void *, clCreateCommandBufferKHR), 1, &queue, NULL);
    REQUIRE(EXTENSION(cl_int, clCommandCopyBufferKHR) == EXTENSION(cl_int, clCommandCopyBufferKHR));
#define COPY source, increment.buffer, SIZE(0), SIZE(0), sizeof seven, 0, NULL, NULL, NULL
    if (strcmp(argv[1], "draft") == 0)
        CHECK(EXTENSION(cl_int, clCommandCopyBufferKHR)(commands, NULL, COPY));
    else
        CHECK(EXTENSION(cl_int, clCommandCopyBufferKHR)(commands, NULL, NULL, COPY));
    CHECK(EXTENSION(cl_int, clFinalizeCommandBufferKHR)(commands));
    CHECK(EXTENSION(cl_int, clEnqueueCommandBufferKHR)(0, NULL, commands, 0, NULL, NULL));
    CHECK(clFinish(queue));
    REQUIRE(read_count(queue, increment) == 7);
}
