// every_command profiled|unprofiled events|no-events: enqueues each core command and waits for it.
// Prints a line for each: the function, the command's name, and the bytes that it moves.
#include "opencl_client.h"

enum { BYTES = 4096, PIXEL_BYTES = 4 };

static cl_command_queue queue;
static cl_event event, *wanted_event;

static void finish(const char *function, const char *name, size_t bytes) {
    CHECK(clFinish(queue));
    if (event)
        CHECK(clReleaseEvent(event));
    event = NULL;
    printf("%s %s %zu\n", function, name, bytes);
}

#define RUN_NAMED(name, bytes, function, ...)                                                      \
    (({ CHECK(function(queue, ##__VA_ARGS__, 0, NULL, wanted_event)); }),                          \
     finish(#function, name, bytes))
#define RUN(bytes, function, ...) RUN_NAMED(#function, bytes, function, ##__VA_ARGS__)

static const size_t origin[] = {0, 0, 0}, region[] = {8, 4, 1}, cells = 8 * 4;
static char host[BYTES];

static void buffer_commands(cl_mem one, cl_mem other) {
    char pattern = 7;
    RUN(BYTES, clEnqueueFillBuffer, one, &pattern, 1, 0, BYTES);
    RUN(100, clEnqueueWriteBuffer, one, CL_FALSE, 0, 100, host);
    RUN(200, clEnqueueCopyBuffer, one, other, 0, 0, 200);
    RUN(150, clEnqueueReadBuffer, other, CL_TRUE, 0, 150, host);
    REQUIRE(host[99] == 0 && host[100] == pattern);
    RUN(cells, clEnqueueWriteBufferRect, one, CL_TRUE, origin, origin, region, 0, 0, 0, 0, host);
    RUN(cells, clEnqueueCopyBufferRect, one, other, origin, origin, region, 0, 0, 0, 0);
    RUN(cells, clEnqueueReadBufferRect, one, CL_FALSE, origin, origin, region, 0, 0, 0, 0, host);
    void *mapped =
        MAKE(clEnqueueMapBuffer, queue, one, CL_TRUE, CL_MAP_READ, 0, 300, 0, NULL, wanted_event);
    finish("clEnqueueMapBuffer", "clEnqueueMapBuffer", 300);
    RUN(0, clEnqueueUnmapMemObject, one, mapped);
    RUN(0, clEnqueueMigrateMemObjects, 1, &one, 0);
}

static void image_commands(cl_context context, cl_mem buffer) {
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    cl_mem one = MAKE(clCreateImage, context, 0, &format, &shape, NULL);
    cl_mem other = MAKE(clCreateImage, context, 0, &format, &shape, NULL);
    size_t bytes = cells * PIXEL_BYTES, pitch;
    cl_uint colour[4] = {1, 2, 3, 4};
    RUN(bytes, clEnqueueFillImage, one, colour, origin, region);
    RUN(bytes, clEnqueueWriteImage, one, CL_TRUE, origin, region, 0, 0, host);
    RUN(bytes, clEnqueueCopyImage, one, other, origin, origin, region);
    RUN(bytes, clEnqueueReadImage, other, CL_TRUE, origin, region, 0, 0, host);
    RUN(bytes, clEnqueueCopyImageToBuffer, one, buffer, origin, region, 0);
    RUN(bytes, clEnqueueCopyBufferToImage, buffer, one, 0, origin, region);
    void *mapped = MAKE(clEnqueueMapImage, queue, one, CL_TRUE, CL_MAP_READ, origin, region, &pitch,
                        NULL, 0, NULL, wanted_event);
    finish("clEnqueueMapImage", "clEnqueueMapImage", bytes);
    RUN(0, clEnqueueUnmapMemObject, one, mapped);
}

static void shared_memory_commands(cl_context context) {
    void *one = clSVMAlloc(context, 0, BYTES, 0), *other = clSVMAlloc(context, 0, BYTES, 0);
    char pattern = 9;
    REQUIRE(one && other);
    RUN(BYTES, clEnqueueSVMMemFill, one, &pattern, 1, BYTES);
    RUN(400, clEnqueueSVMMemcpy, CL_TRUE, other, one, 400);
    RUN(500, clEnqueueSVMMap, CL_TRUE, CL_MAP_READ, other, 500);
    REQUIRE(((char *)other)[399] == pattern);
    RUN(0, clEnqueueSVMUnmap, other);
    RUN(0, clEnqueueSVMMigrateMem, 1, (const void **)&one, NULL, 0);
    RUN(0, clEnqueueSVMFree, 1, &one, NULL, NULL);
}

static void CL_CALLBACK native(void *arguments) { (void)arguments; }

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    Device device = open_device();
    queue = make_queue(device, strcmp(argv[1], "profiled") == 0 ? CL_QUEUE_PROFILING_ENABLE : 0);
    wanted_event = strcmp(argv[2], "events") == 0 ? &event : NULL;

    Increment increment = make_increment(device);
    size_t global[] = {8, 6}, group[] = {4, 2};
    RUN_NAMED("increment", 0, clEnqueueNDRangeKernel, increment.kernel, 2, NULL, global, group);
    RUN_NAMED("increment", 0, clEnqueueTask, increment.kernel);
    RUN(0, clEnqueueNativeKernel, native, global, sizeof global, 0, NULL, NULL);
    RUN(0, clEnqueueMarkerWithWaitList);
    RUN(0, clEnqueueBarrierWithWaitList);
    CHECK(clEnqueueMarker(queue, &event));
    finish("clEnqueueMarker", "clEnqueueMarker", 0);

    cl_mem one = MAKE(clCreateBuffer, device.context, 0, BYTES, NULL);
    buffer_commands(one, MAKE(clCreateBuffer, device.context, 0, BYTES, NULL));
    image_commands(device.context, one);
    shared_memory_commands(device.context);
}
