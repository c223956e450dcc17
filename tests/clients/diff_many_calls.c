// diff_many_calls COUNT finish|flush: that many calls, of which a tenth are launches, and then the
// one that is named.
#include "opencl_client.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    Increment increment = make_increment(device);
    for (long call = 0, count = atol(argv[1]); call < count; call++) {
        if (call % 1000 == 999)
            CHECK(clFinish(queue));
        else if (call % 10 == 0)
            launch(queue, increment.kernel, NULL, NULL);
        else
            CHECK(clSetKernelArg(increment.kernel, 0, sizeof(cl_mem), &increment.buffer));
    }
    CHECK(strcmp(argv[2], "flush") ? clFinish(queue) : clFlush(queue));
}
