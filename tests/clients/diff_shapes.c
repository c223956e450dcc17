// diff_shapes VALUE: brings a square of pixels to the host in each way that leaves gaps, and by a
// map that does not block. Only the last pixel holds VALUE. The gaps differ from run to run.
#include <level_zero/ze_api.h>

#include "opencl_client.h"

enum { SIDE = 4, ROW = SIDE * sizeof(cl_uint), PITCH = 3 * ROW };
static cl_uint pixels[SIDE * SIDE];

static void *new_target(void) {
    cl_uint *target = malloc(2 * SIDE * PITCH);
    for (size_t i = 0; i < 2 * SIDE * PITCH / sizeof *target; i++)
        target[i] = getpid();
    return target;
}

static void with_opencl(void) {
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    cl_mem buffer =
        MAKE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, sizeof pixels, pixels);
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc desc = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    cl_mem image =
        MAKE(clCreateImage, device.context, CL_MEM_COPY_HOST_PTR, &format, &desc, pixels);
    size_t zero[3] = {0}, origin[] = {8, 2, 0}, bytes[] = {ROW, SIDE, 1},
           square[] = {SIDE, SIDE, 1};
    CHECK(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, zero, origin, bytes, 0, 0, PITCH, 0,
                                  new_target(), 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, zero, square, PITCH, 0, new_target(), 0, NULL,
                             NULL));
    size_t pitch;
    MAKE(clEnqueueMapImage, queue, image, CL_TRUE, CL_MAP_READ, zero, square, &pitch, NULL, 0, NULL,
         NULL);
    cl_uint *mapped = MAKE(clEnqueueMapBuffer, queue, buffer, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE,
                           0, sizeof pixels, 0, NULL, NULL);
    CHECK(clFinish(queue));
    mapped[0] = getpid();
}

static void with_level_zero(void) {
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context;
    ze_command_list_handle_t list;
    ze_image_handle_t image;
    uint32_t one = 1;
    CHECK(zeInit(0) || zeDriverGet(&one, &driver) || zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &(ze_context_desc_t){.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC},
                          &context));
    ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                     .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    CHECK(zeCommandListCreateImmediate(context, device, &queue, &list));
    void *memory;
    ze_device_mem_alloc_desc_t kind = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    CHECK(zeMemAllocDevice(context, &kind, sizeof pixels, 8, device, &memory));
    ze_image_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_IMAGE_DESC,
                            .type = ZE_IMAGE_TYPE_2D,
                            .format.layout = ZE_IMAGE_FORMAT_LAYOUT_32,
                            .width = SIDE,
                            .height = SIDE,
                            .depth = 1};
    CHECK(zeImageCreate(context, device, &desc, &image));
    CHECK(zeCommandListAppendMemoryCopy(list, memory, pixels, sizeof pixels, NULL, 0, NULL));
    CHECK(zeCommandListAppendImageCopyFromMemory(list, image, pixels, NULL, NULL, 0, NULL));
    ze_copy_region_t from = {0, 0, 0, ROW, SIDE, 0}, to = {8, 2, 0, ROW, SIDE, 0};
    CHECK(zeCommandListAppendMemoryCopyRegion(list, new_target(), &to, PITCH, 0, memory, &from, ROW,
                                              0, NULL, 0, NULL));
    CHECK(zeCommandListAppendImageCopyToMemory(list, new_target(), image, NULL, NULL, 0, NULL));
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    pixels[SIDE * SIDE - 1] = atoi(argv[1]);
    with_opencl();
    with_level_zero();
}
