// A plugin's constructor makes a call while the program's kernel is being collected. It holds the
// dynamic linker's lock meanwhile. Built twice: with PLUGIN defined, and as the program.
#include <dlfcn.h>
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <unistd.h>

#ifdef PLUGIN
extern ze_command_queue_handle_t queue;

__attribute__((constructor)) static void wait_for_kernel(void) {
    usleep(500000);
    printf("waited: %d\n", zeCommandQueueSynchronize(queue, UINT64_MAX));
}
#else
ze_command_queue_handle_t queue;

static int await_start(volatile uint32_t *started) {
    while (*started == 0)
        usleep(1000);
    return 0;
}

int main(int count, char **arguments) {
    static const char source[] = "slow increment ns=200000000\n";
    ze_context_desc_t context_desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_module_desc_t module_desc = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                    .inputSize = sizeof source - 1,
                                    .pInputModule = (const uint8_t *)source};
    ze_kernel_desc_t kernel_desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "slow"};
    ze_command_queue_desc_t queue_desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                          .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_command_list_desc_t list_desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context;
    ze_module_handle_t module;
    ze_kernel_handle_t kernel;
    ze_command_list_handle_t list;
    ze_host_mem_alloc_desc_t memory_desc = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    uint32_t one = 1, *started;
    return count != 2 || zeInit(0) || zeDriverGet(&one, &driver) ||
           zeDeviceGet(driver, &one, &device) || zeContextCreate(driver, &context_desc, &context) ||
           zeModuleCreate(context, device, &module_desc, &module, NULL) ||
           zeKernelCreate(module, &kernel_desc, &kernel) ||
           zeMemAllocHost(context, &memory_desc, sizeof one, 0, (void **)&started) ||
           (*started = 0) || zeKernelSetArgumentValue(kernel, 0, sizeof started, &started) ||
           zeCommandQueueCreate(context, device, &queue_desc, &queue) ||
           zeCommandListCreate(context, device, &list_desc, &list) ||
           zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){1, 1, 1}, 0, 0, 0) ||
           zeCommandListClose(list) || zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL) ||
           // The driver's own thread needs the linker's lock to get going.
           await_start(started) || !dlopen(arguments[1], RTLD_NOW);
}
#endif
