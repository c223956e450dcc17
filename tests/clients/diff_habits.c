// diff_habits [good]: 120 steps of a program with every bad habit that summary knows, or with none.
#include "opencl_client.h"

enum { STEPS = 120 };

int main(int argc, char **argv) {
    int is_good = argc > 1 && !strcmp(argv[1], "good");
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    Increment increment = make_increment(device);
    for (int step = 0; step < STEPS; step++) {
        cl_event event;
        launch(queue, increment.kernel, NULL, &event);
        if (is_good || step >= 5)
            CHECK(clReleaseEvent(event));
        if (is_good)
            continue;
        CHECK(clFinish(queue));
        read_count(queue, increment);
        CHECK(clReleaseMemObject(MAKE(clCreateBuffer, device.context, 0, 4096, NULL)));
        if (step % 60 == 0)
            make_increment(device);
    }
    REQUIRE(read_count(queue, increment) == STEPS);
    CHECK(clReleaseKernel(increment.kernel));
    CHECK(clReleaseProgram(increment.program));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseContext(device.context));
}
