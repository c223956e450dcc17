// What a program needs to drive an NPU. No package has the extension's headers, so slots are
// called by number, and the few structs are declared here.
#pragma once

#include <level_zero/ze_api.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CREATE = 0, DESTROY = 1, SET_ARGUMENT = 4, APPEND_INITIALIZE = 5, APPEND_EXECUTE = 6 };
enum { GET_BLOB = 7, GET_LOG = 15, CREATE_2 = 16, INITIALIZE = 22 };
enum { POOL_CREATE, POOL_DESTROY, QUERY_CREATE, QUERY_DESTROY, QUERY_GET_DATA };
enum { FORMAT_BLOB = 1, FORMAT_MODEL = 2, WITH_PROFILING = 2 };

typedef uint32_t (*Slot)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

#define SIX_WORDS(a, b, c, d, e, f, ...)                                                           \
    (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d), (uintptr_t)(e), (uintptr_t)(f)
#define INVOKE(slot, ...) (slot)(SIX_WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0))

typedef struct {
    uint32_t stype;
    const void *next;
    uint32_t format;
    size_t size;
    const void *input;
    const char *build_flags;
    uint32_t flags;
} GraphDesc;

typedef struct {
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context;
} Device;

// Takes the first device of that type. Returns false if there is none.
static inline int open_device_of_type(ze_device_type_t type, Device *found) {
    ze_driver_handle_t drivers[4];
    uint32_t count = 4;
    if (zeDriverGet(&count, drivers) != 0) {
        return 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t one = 1;
        ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
        ze_context_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
        if (zeDeviceGet(drivers[i], &one, &found->device) == 0 &&
            zeDeviceGetProperties(found->device, &properties) == 0 && properties.type == type) {
            found->driver = drivers[i];
            return zeContextCreate(drivers[i], &desc, &found->context) == 0;
        }
    }
    return 0;
}

#define MUST(call)                                                                                 \
    do {                                                                                           \
        uint32_t status = (call);                                                                  \
        if (status != 0) {                                                                         \
            fprintf(stderr, "%s:%d: %s gave %#x\n", __FILE__, __LINE__, #call, status);            \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static inline Device open_npu(void) {
    Device npu = {0};
    MUST(zeInit(0));
    MUST(!open_device_of_type(ZE_DEVICE_TYPE_VPU, &npu));
    return npu;
}

// -1 if the driver does not list it.
static inline int minor_version(Device npu, const char *name) {
    ze_driver_extension_properties_t all[32];
    uint32_t count = 32;
    MUST(zeDriverGetExtensionProperties(npu.driver, &count, all));
    for (uint32_t i = 0; i < count; i++) {
        if (strcmp(all[i].name, name) == 0) {
            return ZE_MINOR_VERSION(all[i].version);
        }
    }
    return -1;
}

// As OpenVINO does, this prefers the driver extension.
static inline Slot *table_of(Device npu, const char *name) {
    void *table = NULL;
    if (minor_version(npu, "ZE_extension_driver_npu") < 0) {
        MUST(zeDriverGetExtensionFunctionAddress(npu.driver, name, &table));
        return table;
    }
    Slot *driver_table;
    MUST(zeDriverGetExtensionFunctionAddress(npu.driver, "ZE_extension_driver_npu",
                                             (void **)&driver_table));
    struct {
        uint32_t stype;
        const void *next;
        const char *name;
        uint32_t version;
        void **table;
    } request = {1, NULL, name, ZE_MAKE_VERSION(1, minor_version(npu, name)), &table};
    MUST(INVOKE(driver_table[0], npu.driver, &request));
    return table;
}

static inline GraphDesc model_desc(const char *model) {
    return (GraphDesc){14, NULL, FORMAT_MODEL, strlen(model), model, "--config A=\"1\"", 0};
}

static inline uint32_t *host_words(Device device) {
    ze_host_mem_alloc_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *memory;
    MUST(zeMemAllocHost(device.context, &desc, 4096, 64, &memory));
    return memory;
}

static const ze_command_queue_desc_t ASYNCHRONOUS = {
    .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
    .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
};

static inline ze_command_queue_handle_t new_queue(Device device) {
    ze_command_queue_handle_t queue;
    MUST(zeCommandQueueCreate(device.context, device.device, &ASYNCHRONOUS, &queue));
    return queue;
}

static inline ze_command_list_handle_t new_list(Device device, const void *extension) {
    ze_command_list_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, extension, 0, 0};
    ze_command_list_handle_t list;
    MUST(zeCommandListCreate(device.context, device.device, &desc, &list));
    return list;
}

static inline void run_list(ze_command_queue_handle_t queue, ze_command_list_handle_t list) {
    MUST(zeCommandListClose(list));
    MUST(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
    MUST(zeCommandQueueSynchronize(queue, UINT64_MAX));
}
