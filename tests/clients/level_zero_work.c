// Runs launches, copies, fills and barriers on an immediate and on a regular Level Zero list.
//   level_zero_work           waits for its work, and destroys everything
//   level_zero_work unwaited  watches memory, and exits with one kernel running and one behind it
#include <level_zero/ze_api.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) check(call, #call)

enum { ITEMS = 96, BYTES = ITEMS * sizeof(uint32_t), ROUNDS = 5 };

static const char MODULE[] = "increment increment ns=30000\nendless increment ns=1000000000000\n";

static ze_device_handle_t device;
static ze_context_handle_t context;
static ze_module_handle_t module;

static void check(ze_result_t result, const char *call) {
    if (result != ZE_RESULT_SUCCESS) {
        fprintf(stderr, "error %#x from %s\n", result, call);
        _exit(1);
    }
}

static void open_device(void) {
    ze_driver_handle_t driver;
    uint32_t count = 1;
    CHECK(zeInit(0));
    CHECK(zeDriverGet(&count, &driver));
    CHECK(zeDeviceGet(driver, &count, &device));
    ze_context_desc_t context_desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    CHECK(zeContextCreate(driver, &context_desc, &context));
    ze_module_desc_t module_desc = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                    .format = ZE_MODULE_FORMAT_NATIVE,
                                    .inputSize = sizeof MODULE - 1,
                                    .pInputModule = (const uint8_t *)MODULE};
    CHECK(zeModuleCreate(context, device, &module_desc, &module, NULL));
}

static void show_device(void) {
    ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    ze_pci_ext_properties_t pci = {.stype = ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES};
    CHECK(zeDeviceGetProperties(device, &properties));
    CHECK(zeDevicePciGetPropertiesExt(device, &pci));
    printf("name %s\nuuid ", properties.name);
    for (int i = 0; i < ZE_MAX_DEVICE_UUID_SIZE; i++) {
        printf("%02x", properties.uuid.id[i]);
    }
    printf("\npci %04x:%02x:%02x.%x\n", pci.address.domain, pci.address.bus, pci.address.device,
           pci.address.function);
}

static uint32_t *allocate(void) {
    ze_host_mem_alloc_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *memory;
    CHECK(zeMemAllocHost(context, &desc, BYTES, 64, &memory));
    return memset(memory, 0, BYTES);
}

static ze_kernel_handle_t make_kernel(const char *name, uint32_t *memory) {
    ze_kernel_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
    ze_kernel_handle_t kernel;
    CHECK(zeKernelCreate(module, &desc, &kernel));
    CHECK(zeKernelSetGroupSize(kernel, 8, 2, 1));
    CHECK(zeKernelSetArgumentValue(kernel, 0, sizeof memory, &memory));
    return kernel;
}

static void launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                   ze_event_handle_t signal) {
    ze_group_count_t groups = {3, 1, 2};
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &groups, signal, 0, NULL));
}

// Leaves `seed` + 1 in each item of `result`.
static void append_round(ze_command_list_handle_t list, ze_kernel_handle_t increment,
                         uint32_t *items, uint32_t *result, uint32_t seed,
                         ze_event_handle_t event) {
    CHECK(zeCommandListAppendMemoryFill(list, items, &seed, sizeof seed, BYTES, NULL, 0, NULL));
    CHECK(zeCommandListAppendBarrier(list, NULL, 0, NULL));
    launch(list, increment, event);
    CHECK(zeCommandListAppendMemoryCopy(list, result, items, BYTES, NULL, 1, &event));
}

static void leave_unwaited(ze_command_list_handle_t list, ze_kernel_handle_t increment,
                           uint32_t *items) {
    uint32_t *started = allocate();
    launch(list, increment, NULL);
    launch(list, increment, NULL);
    launch(list, make_kernel("endless", started), NULL);
    launch(list, increment, NULL);
    while (atomic_load((_Atomic uint32_t *)started) == 0) {
        usleep(100);
    }
    printf("items %u\n", items[0]);
    exit(0);
}

int main(int count, char **arguments) {
    open_device();
    show_device();
    uint32_t *items = allocate(), *result = allocate();
    ze_kernel_handle_t increment = make_kernel("increment", items);
    ze_command_queue_desc_t queue_desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                          .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
                                          .priority = ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH};
    ze_command_list_handle_t immediate, regular;
    CHECK(zeCommandListCreateImmediate(context, device, &queue_desc, &immediate));
    // The validation layer's check of lifetimes takes a new immediate list for a closed one.
    CHECK(zeCommandListReset(immediate));
    if (count > 1 && strcmp(arguments[1], "unwaited") == 0) {
        leave_unwaited(immediate, increment, items);
    }

    ze_event_pool_desc_t pool_desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                      .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                      .count = 2};
    ze_event_pool_handle_t pool;
    ze_event_handle_t events[2];
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    for (uint32_t i = 0; i < 2; i++) {
        ze_event_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = i};
        CHECK(zeEventCreate(pool, &desc, &events[i]));
    }
    for (uint32_t round = 0; round < ROUNDS; round++) {
        append_round(immediate, increment, items, result, round, events[0]);
        CHECK(zeCommandListAppendBarrier(immediate, events[1], 0, NULL));
        CHECK(zeEventHostSynchronize(events[1], UINT64_MAX));
        printf("immediate %u %u\n", result[0], result[ITEMS - 1]);
        CHECK(zeEventHostReset(events[0]));
        CHECK(zeEventHostReset(events[1]));
    }

    ze_command_list_desc_t list_desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
    ze_command_queue_handle_t queue;
    CHECK(zeCommandQueueCreate(context, device, &queue_desc, &queue));
    CHECK(zeCommandListCreate(context, device, &list_desc, &regular));
    CHECK(zeCommandListAppendEventReset(regular, events[0]));
    append_round(regular, increment, items, result, 41, events[0]);
    CHECK(zeCommandListClose(regular));
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &regular, NULL));
    }
    CHECK(zeCommandQueueSynchronize(queue, UINT64_MAX));
    printf("regular %u %u\n", result[0], result[ITEMS - 1]);

    CHECK(zeCommandListDestroy(regular));
    CHECK(zeCommandListDestroy(immediate));
    CHECK(zeCommandQueueDestroy(queue));
    CHECK(zeEventDestroy(events[0]));
    CHECK(zeEventDestroy(events[1]));
    CHECK(zeEventPoolDestroy(pool));
    CHECK(zeKernelDestroy(increment));
    CHECK(zeModuleDestroy(module));
    CHECK(zeMemFree(context, items));
    CHECK(zeMemFree(context, result));
    CHECK(zeContextDestroy(context));
    return 0;
}
