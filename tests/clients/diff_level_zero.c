// diff_level_zero: rounds of work on several lists, each ending in a copy to the host.
// Variables that begin with PLANT_ change one thing each, as a new driver or program might.
#include <level_zero/ze_api.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) ((call) ? (fprintf(stderr, "failed: %s\n", #call), exit(1)) : (void)0)

enum { LISTS = 8, ROUNDS = 24, ITEMS = 64, LEAK_BYTES = 2 << 20 };
static const char SOURCE[] = "spin busy\nstep increment\n";

static ze_context_handle_t context;
static ze_device_handle_t device;

static int planted(const char *name, int otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static ze_kernel_handle_t make_kernel(ze_module_handle_t module, const char *name, uint32_t group,
                                      size_t size, const void *argument) {
    ze_kernel_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
    ze_kernel_handle_t kernel;
    CHECK(zeKernelCreate(module, &desc, &kernel));
    CHECK(zeKernelSetGroupSize(kernel, group, 1, 1));
    CHECK(zeKernelSetArgumentValue(kernel, 0, size, argument));
    return kernel;
}

static void *allocate(size_t size) {
    ze_device_mem_alloc_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *memory;
    CHECK(zeMemAllocDevice(context, &desc, size, 0, device, &memory));
    return memory;
}

static void wait_for(ze_event_handle_t event) {
    if (planted("PLANT_POLLS", 0))
        while (zeEventQueryStatus(event) == ZE_RESULT_NOT_READY)
            usleep(20);
    CHECK(zeEventHostSynchronize(event, UINT64_MAX));
    CHECK(zeEventHostReset(event));
}

int main(void) {
    ze_driver_handle_t driver;
    uint32_t one = 1;
    ze_context_desc_t context_desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    CHECK(zeInit(0));
    CHECK(zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &context_desc, &context));

    ze_module_desc_t source = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                               .format = ZE_MODULE_FORMAT_IL_SPIRV,
                               .inputSize = strlen(SOURCE),
                               .pInputModule = (const uint8_t *)SOURCE,
                               .pBuildFlags = getenv("PLANT_OPTIONS")};
    ze_module_handle_t module;
    if (zeModuleCreate(context, device, &source, &module, NULL))
        return 0;

    ze_event_pool_desc_t pool_desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                      .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                      .count = LISTS};
    ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                     .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_event_pool_handle_t pool;
    ze_event_handle_t events[LISTS];
    ze_command_list_handle_t lists[LISTS];
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    for (uint32_t i = 0; i < LISTS; i++) {
        ze_event_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = i};
        CHECK(zeEventCreate(pool, &desc, &events[i]));
        CHECK(zeCommandListCreateImmediate(context, device, &queue, &lists[i]));
    }

    uint32_t group = planted("PLANT_GROUP", 16), results[ITEMS] = {0};
    uint64_t nanos = planted("PLANT_MICROS", 4000) * 1000ull;
    void *counts = allocate(sizeof results);
    ze_kernel_handle_t spin = make_kernel(module, "spin", group, sizeof nanos, &nanos);
    ze_kernel_handle_t step = make_kernel(module, "step", group, sizeof counts, &counts);
    ze_group_count_t groups = {ITEMS / group, 1, 1}, fewer = {1, 1, 1};
    CHECK(zeCommandListAppendMemoryCopy(lists[0], counts, results, sizeof results, events[0], 0,
                                        NULL));
    wait_for(events[0]);

    for (int round = 1; round <= planted("PLANT_ROUNDS", ROUNDS); round++) {
        int waits_at_once = planted("PLANT_WAITS", 0);
        for (int i = 0; i < LISTS; i++) {
            CHECK(zeCommandListAppendLaunchKernel(lists[i], spin, &groups, events[i], 0, NULL));
            if (waits_at_once)
                wait_for(events[i]);
        }
        for (int i = 0; i < LISTS && !waits_at_once; i++)
            wait_for(events[i]);

        const ze_group_count_t *extent = round == planted("PLANT_WRONG", 0) ? &fewer : &groups;
        CHECK(zeCommandListAppendLaunchKernel(lists[0], step, extent, events[0], 0, NULL));
        CHECK(zeCommandListAppendMemoryCopy(lists[0], results, counts, sizeof results, events[1], 1,
                                            events));
        wait_for(events[1]);
        // Whoever reads the results any later than this sees other bytes in each run.
        results[0] = getpid();
        wait_for(events[0]);

        if (planted("PLANT_DEVICE_LEAK", 0))
            allocate(LEAK_BYTES / 64);
        if (planted("PLANT_HOST_LEAK", 0)) {
            static void *volatile leaked;
            leaked = malloc(LEAK_BYTES);
            memset(leaked, 1, LEAK_BYTES);
        }
        if (round == planted("PLANT_CRASH", 0))
            raise(SIGKILL);
    }
    CHECK(zeMemFree(context, counts));
}
