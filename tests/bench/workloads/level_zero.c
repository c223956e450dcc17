// The Level Zero loops, on the software driver.
#include <dlfcn.h>
#include <level_zero/ze_ddi.h>
#include <stdbool.h>
#include <stdio.h>

#include "arguments.h"
#include "harness.h"

static const char MODULE[] = KERNEL_NAME " nothing\n";

static const ze_command_queue_desc_t QUEUE = {
    .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
    .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
};

static ze_device_handle_t device;
static ze_context_handle_t context;
static ze_module_handle_t module;

struct launch_loop {
    ze_kernel_handle_t kernel;
    ze_command_list_handle_t list;
    // Only for a regular list.
    ze_command_queue_handle_t queue;
    // Only for an immediate list.
    ze_event_handle_t batch_done;
    // Null unless the program times itself.
    ze_event_handle_t stamps[LAUNCHES_PER_BATCH];
};

const char FIRST_CALL[] = "zeInit";

void make_first_call(void) { CALL(zeInit(0)); }

const char *open_device(void) {
    ze_driver_handle_t driver;
    uint32_t count = 1;
    CALL(zeDriverGet(&count, &driver));
    CALL(zeDeviceGet(driver, &count, &device));
    static ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    CALL(zeDeviceGetProperties(device, &properties));
    ze_context_desc_t context_desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    CALL(zeContextCreate(driver, &context_desc, &context));
    ze_module_desc_t module_desc = {
        .stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
        .format = ZE_MODULE_FORMAT_NATIVE,
        .inputSize = sizeof MODULE - 1,
        .pInputModule = (const uint8_t *)MODULE,
    };
    CALL(zeModuleCreate(context, device, &module_desc, &module, NULL));
    ze_device_mem_alloc_desc_t memory_desc = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    for (int i = 0; i < BUFFERS; i++) {
        CALL(zeMemAllocDevice(context, &memory_desc, BUFFER_BYTES, 64, device, &buffers[i]));
    }
    return properties.name;
}

static void *create_kernel(void) {
    ze_kernel_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = KERNEL_NAME};
    ze_kernel_handle_t kernel;
    CALL(zeKernelCreate(module, &desc, &kernel));
    return kernel;
}

// Null while the linked symbol is used.
static ze_pfnKernelSetArgumentValue_t found;

static inline void set_argument(void *kernel, uint32_t index, size_t size, const void *value) {
    CALL(found ? found(kernel, index, size, value)
               : zeKernelSetArgumentValue(kernel, index, size, value));
}

static void *create_by_lookup(void) {
    found = required(dlsym(dlopen("libze_loader.so.1", RTLD_LAZY), "zeKernelSetArgumentValue"));
    return create_argument_loop();
}

static void *create_by_table(void) {
    ze_kernel_dditable_t table = {0};
    zeGetKernelProcAddrTable(ZE_API_VERSION_CURRENT, &table);
    found = required(table.pfnSetArgumentValue);
    return create_argument_loop();
}

static void create_events(ze_event_pool_flags_t flags, uint32_t count, ze_event_handle_t *events) {
    ze_event_pool_desc_t pool_desc = {
        .stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
        .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | flags,
        .count = count,
    };
    ze_event_pool_handle_t pool;
    CALL(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    for (uint32_t i = 0; i < count; i++) {
        ze_event_desc_t desc = {
            .stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
            .index = i,
            .signal = ZE_EVENT_SCOPE_FLAG_HOST,
        };
        CALL(zeEventCreate(pool, &desc, &events[i]));
    }
}

static struct launch_loop *create_launch_loop(bool self_timed) {
    struct launch_loop *loop = allocate_zeroed(sizeof *loop);
    loop->kernel = create_kernel();
    CALL(zeKernelSetGroupSize(loop->kernel, 1, 1, 1));
    set_arguments(loop->kernel, 0);
    if (self_timed) {
        create_events(ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, LAUNCHES_PER_BATCH, loop->stamps);
    }
    return loop;
}

static void append_launches(const struct launch_loop *loop) {
    const ze_group_count_t groups = {1, 1, 1};
    for (int i = 0; i < LAUNCHES_PER_BATCH; i++) {
        CALL(zeCommandListAppendLaunchKernel(loop->list, loop->kernel, &groups, loop->stamps[i], 0,
                                             NULL));
    }
}

// Unlike OpenCL's, one query gives both the start and the end.
static void read_any_stamps(const struct launch_loop *loop) {
    for (int i = 0; i < LAUNCHES_PER_BATCH && loop->stamps[i] != NULL; i++) {
        ze_kernel_timestamp_result_t times;
        CALL(zeEventQueryKernelTimestamp(loop->stamps[i], &times));
        CALL(zeEventHostReset(loop->stamps[i]));
    }
}

static void *with_immediate_list(struct launch_loop *loop) {
    CALL(zeCommandListCreateImmediate(context, device, &QUEUE, &loop->list));
    create_events(0, 1, &loop->batch_done);
    return loop;
}

static uint64_t launch_immediately(void *state) {
    const struct launch_loop *loop = state;
    append_launches(loop);
    // Older loaders have no zeCommandListHostSynchronize.
    CALL(zeCommandListAppendBarrier(loop->list, loop->batch_done, 0, NULL));
    tally.barriers++;
    CALL(zeEventHostSynchronize(loop->batch_done, UINT64_MAX));
    CALL(zeEventHostReset(loop->batch_done));
    read_any_stamps(loop);
    return count_batch_of_launches(LAUNCHES_PER_BATCH);
}

static void *with_regular_list(struct launch_loop *loop) {
    ze_command_list_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
    CALL(zeCommandQueueCreate(context, device, &QUEUE, &loop->queue));
    CALL(zeCommandListCreate(context, device, &desc, &loop->list));
    append_launches(loop);
    CALL(zeCommandListClose(loop->list));
    return loop;
}

static uint64_t replay(void *state) {
    struct launch_loop *loop = state;
    CALL(zeCommandQueueExecuteCommandLists(loop->queue, 1, &loop->list, NULL));
    CALL(zeCommandQueueSynchronize(loop->queue, UINT64_MAX));
    read_any_stamps(loop);
    return count_batch_of_launches(1);
}

static void *create_properties(void) {
    ze_device_properties_t *properties = allocate_zeroed(sizeof *properties);
    properties->stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
    // The call that opened the device counts too.
    tally.repeated_calls++;
    return properties;
}

// The answer is a struct of 368 bytes, all of which a trace keeps.
static uint64_t ask_properties(void *properties) {
    for (int i = 0; i < STEPS_PER_BATCH; i++) {
        CALL(zeDeviceGetProperties(device, properties));
    }
    tally.repeated_calls += STEPS_PER_BATCH;
    return STEPS_PER_BATCH;
}

enum { MIXED_KERNELS = 300, MIXED_LAUNCHES = 32 };

struct mixed_loop {
    struct launch_loop *launches;
    ze_kernel_handle_t kernels[MIXED_KERNELS];
    uint64_t step;
};

static void *create_mixed(void) {
    struct mixed_loop *loop = allocate_zeroed(sizeof *loop);
    loop->launches = with_immediate_list(create_launch_loop(false));
    return loop;
}

static ze_kernel_handle_t build_kernel(unsigned number) {
    char name[32], text[64];
    snprintf(name, sizeof name, "layer_%u", number);
    ze_module_desc_t module_desc = {
        .stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
        .format = ZE_MODULE_FORMAT_NATIVE,
        .inputSize = snprintf(text, sizeof text, "%s nothing\n", name),
        .pInputModule = (const uint8_t *)text,
    };
    ze_module_handle_t built;
    CALL(zeModuleCreate(context, device, &module_desc, &built, NULL));
    ze_kernel_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
    ze_kernel_handle_t kernel;
    CALL(zeKernelCreate(built, &desc, &kernel));
    return kernel;
}

// What the readers are timed on: kernels built at first use, in several shapes, with their
// arguments, and now and then an allocation, a copy and a wait. Each call is an operation.
static uint64_t run_mixed(void *state) {
    struct mixed_loop *loop = state;
    ze_command_list_handle_t list = loop->launches->list;
    uint64_t calls_before = tally.calls;
    for (int i = 0; i < MIXED_LAUNCHES; i++, loop->step++) {
        unsigned number = loop->step % MIXED_KERNELS;
        if (loop->kernels[number] == NULL) {
            loop->kernels[number] = build_kernel(number);
        }
        set_arguments(loop->kernels[number], loop->step);
        const ze_group_count_t groups = {1 + arguments_for(loop->step).rows % 3, 1, 1};
        CALL(zeCommandListAppendLaunchKernel(list, loop->kernels[number], &groups, NULL, 0, NULL));
    }
    ze_host_mem_alloc_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *results;
    CALL(zeMemAllocHost(context, &desc, BUFFER_BYTES, 64, &results));
    CALL(zeCommandListAppendMemoryCopy(list, results, buffers[0], BUFFER_BYTES,
                                       loop->launches->batch_done, 0, NULL));
    CALL(zeEventHostSynchronize(loop->launches->batch_done, UINT64_MAX));
    CALL(zeEventHostReset(loop->launches->batch_done));
    CALL(zeMemFree(context, results));
    tally.repeated_calls += MIXED_LAUNCHES;
    tally.kernels += MIXED_LAUNCHES + 1;
    return tally.calls - calls_before;
}

static void *create_immediate(void) { return with_immediate_list(create_launch_loop(false)); }
static void *create_timed_immediate(void) { return with_immediate_list(create_launch_loop(true)); }
static void *create_regular(void) { return with_regular_list(create_launch_loop(false)); }
static void *create_timed_regular(void) { return with_regular_list(create_launch_loop(true)); }

const struct mode MODES[] = {
    {"arguments", "zeKernelSetArgumentValue", create_argument_loop, run_argument_batch},
    {"arguments-by-lookup", "zeKernelSetArgumentValue", create_by_lookup, run_argument_batch},
    {"arguments-by-table", "zeKernelSetArgumentValue", create_by_table, run_argument_batch},
    {"large-answer", "zeDeviceGetProperties", create_properties, ask_properties},
    {"mixed", "zeCommandListAppendLaunchKernel", create_mixed, run_mixed},
    {"launch", "zeCommandListAppendLaunchKernel", create_immediate, launch_immediately},
    {"launch-self-timed", "zeCommandListAppendLaunchKernel", create_timed_immediate,
     launch_immediately},
    {"replay", "zeCommandQueueExecuteCommandLists", create_regular, replay},
    {"replay-self-timed", "zeCommandQueueExecuteCommandLists", create_timed_regular, replay},
    {0},
};
