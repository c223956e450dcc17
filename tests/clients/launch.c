// launch COUNT: launches a kernel that many times, and checks that it ran.
#include "opencl_client.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    cl_uint count = atoi(argv[1]);
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    Increment increment = make_increment(device);
    for (cl_uint i = 0; i < count; i++)
        launch(queue, increment.kernel, NULL, NULL);
    REQUIRE(read_count(queue, increment) == count);
    puts("done");
}
