// no_kernels WAY: one of the ways in which a program comes to run no kernel.
#include "opencl_client.h"
#include <level_zero/ze_api.h>

static void append_only(void) {
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context;
    ze_command_list_handle_t list;
    ze_module_handle_t module;
    ze_kernel_handle_t kernel;
    static const char CODE[] = "empty nothing";
    ze_context_desc_t of_context = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_command_list_desc_t of_list = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
    ze_kernel_desc_t of_kernel = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "empty"};
    ze_module_desc_t of_module = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                  .inputSize = strlen(CODE),
                                  .pInputModule = (const uint8_t *)CODE};
    if (zeInit(0) != ZE_RESULT_SUCCESS)
        return;
    CHECK(zeDriverGet(&(uint32_t){1}, &driver));
    CHECK(zeDeviceGet(driver, &(uint32_t){1}, &device));
    CHECK(zeContextCreate(driver, &of_context, &context));
    CHECK(zeCommandListCreate(context, device, &of_list, &list));
    CHECK(zeModuleCreate(context, device, &of_module, &module, NULL));
    CHECK(zeKernelCreate(module, &of_kernel, &kernel));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){1, 1, 1}, NULL, 0, 0));
}

static void use_opencl(const char *way) {
    Device device = open_device();
    if (strcmp(way, "lists") == 0)
        return;
    cl_command_queue queue = make_queue(device, 0);
    if (strcmp(way, "build") == 0) {
        const char *source = "kernel void broken(";
        cl_program program = MAKE(clCreateProgramWithSource, device.context, 1, &source, NULL);
        clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
        return;
    }
    Increment increment = make_increment(device);
    if (strcmp(way, "launch") == 0)
        clEnqueueNDRangeKernel(queue, increment.kernel, 0, NULL, NULL, NULL, 0, NULL, NULL);
    read_count(queue, increment);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    if (strcmp(argv[1], "append") == 0)
        append_only();
    else if (strcmp(argv[1], "silent") != 0)
        use_opencl(argv[1]);
}
