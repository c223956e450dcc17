// facts_level_zero [--read-log] MODULE...: builds each module and launches its kernel `_Z4spinm`,
// then copies between each kind of memory.
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) ((call) ? (fprintf(stderr, "failed: %s\n", #call), exit(1)) : (void)0)

static ze_context_handle_t context;
static ze_device_handle_t device;
static ze_command_list_handle_t list;

static void build_and_launch(const char *text, int reads_log) {
    ze_module_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                             .format = ZE_MODULE_FORMAT_IL_SPIRV,
                             .inputSize = strlen(text),
                             .pInputModule = (const uint8_t *)text,
                             .pBuildFlags = "-O2"};
    ze_module_handle_t module;
    ze_module_build_log_handle_t log;
    ze_result_t result = zeModuleCreate(context, device, &desc, &module, reads_log ? &log : NULL);
    printf("built: %x\n", result);
    if (reads_log) {
        char message[256];
        size_t size = sizeof message;
        CHECK(zeModuleBuildLogGetString(log, &size, message));
        CHECK(zeModuleBuildLogDestroy(log));
        puts(message);
    }
    if (result)
        return;
    ze_kernel_desc_t name = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "_Z4spinm"};
    ze_kernel_handle_t kernel;
    ze_group_count_t groups = {2, 1, 1};
    CHECK(zeKernelCreate(module, &name, &kernel));
    CHECK(zeKernelSetGroupSize(kernel, 8, 1, 1));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL));
    CHECK(zeKernelDestroy(kernel));
    CHECK(zeModuleDestroy(module));
}

static void copy(void) {
    static char plain[64];
    char *on_host, *on_device, *shared;
    ze_host_mem_alloc_desc_t host = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ze_device_mem_alloc_desc_t local = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    CHECK(zeMemAllocHost(context, &host, 100, 0, (void **)&on_host));
    CHECK(zeMemAllocDevice(context, &local, 200, 0, device, (void **)&on_device));
    CHECK(zeMemAllocShared(context, &local, &host, 300, 0, device, (void **)&shared));
    CHECK(zeCommandListAppendMemoryCopy(list, on_device, plain, 1, NULL, 0, NULL));
    CHECK(zeCommandListAppendMemoryCopy(list, on_host + 98, on_device + 198, 2, NULL, 0, NULL));
    CHECK(zeCommandListAppendMemoryCopy(list, shared, on_host, 3, NULL, 0, NULL));
    CHECK(zeMemFree(context, on_host));
    CHECK(zeMemFree(context, on_device));
}

int main(int argc, char **argv) {
    ze_driver_handle_t driver;
    uint32_t one = 1;
    ze_context_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                     .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    CHECK(zeInit(0));
    CHECK(zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &desc, &context));
    CHECK(zeCommandListCreateImmediate(context, device, &queue, &list));
    int reads_log = argc > 1 && !strcmp(argv[1], "--read-log");
    for (int i = 1 + reads_log; i < argc; i++)
        build_and_launch(argv[i], reads_log);
    copy();
    CHECK(zeCommandListDestroy(list));
}
