// Launches a kernel three times on each driver. It can be a program or a plugin.
//
// Besides those of way.h, WAY may be `tables`, `old-tables` or `stub`. With EXTENSION set, the
// kernels signal an event from an extension pointer.
#include "way.h"
#include <level_zero/ze_ddi.h>

static ze_dditable_t tables;
static bool has_tables;

#define TABLES(X)                                                                                  \
    X(Global)                                                                                      \
    X(Driver) X(Device) X(Context) X(Module) X(Kernel) X(Mem) X(CommandList) X(EventPool) X(Event)

// The static stub overwrites each slot with the result of a lookup.
#define ZE(table, member, ...)                                                                     \
    do {                                                                                           \
        puts("call ze" #table #member);                                                            \
        if (!has_tables || way_is("stub"))                                                         \
            tables.table.pfn##member = SYMBOL(ze##table##member);                                  \
        CHECK(tables.table.pfn##member(__VA_ARGS__));                                              \
    } while (0)

static void fill_tables(void) {
    ze_api_version_t version = way_is("old-tables") ? ZE_API_VERSION_1_0 : ZE_API_VERSION_CURRENT;
#define FILL(table) CHECK(SYMBOL(zeGet##table##ProcAddrTable)(version, &tables.table));
    TABLES(FILL)
    has_tables = true;
}

static void initialise(void) {
    if (way_is("stub")) {
        CHECK(((ze_result_t(*)(void))look_up("zeLoaderInit"))());
        fill_tables();
    }
    CHECK(VIA(zeInit)(0));
    if (way_is("tables") || way_is("old-tables"))
        fill_tables();
}

static ze_event_handle_t make_event(ze_context_handle_t context) {
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL,
                                      ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ze_event_pool_handle_t pool;
    ZE(EventPool, Create, context, &pool_desc, 0, NULL, &pool);
    ze_event_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC};
    ze_event_handle_t event;
    ZE(Event, Create, pool, &desc, &event);
    return event;
}

// These are newer than the headers may be.
enum { IN_ORDER = 2, COUNTER_BASED_DESC = 0x3001c, IMMEDIATE_AND_HOST_VISIBLE = 5 };

static ze_event_handle_t make_counter_based_event(ze_driver_handle_t driver, void *context,
                                                  void *device) {
    ze_result_t (*create)(void *, void *, ze_event_desc_t *, ze_event_handle_t *);
    ZE(Driver, GetExtensionFunctionAddress, driver, "zexCounterBasedEventCreate2",
       (void **)&create);
    // The descriptor has its flags where this one has its index.
    ze_event_desc_t desc = {(ze_structure_type_t)COUNTER_BASED_DESC, NULL,
                            IMMEDIATE_AND_HOST_VISIBLE, 0, 0};
    ze_event_handle_t event;
    CHECK(COUNTED(zexCounterBasedEventCreate2, create)(context, device, &desc, &event));
    return event;
}

static ze_kernel_handle_t make_kernel(ze_context_handle_t context, ze_device_handle_t device) {
    static const char text[] = "increment increment\n";
    ze_module_desc_t module_desc = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                    .format = ZE_MODULE_FORMAT_NATIVE,
                                    .inputSize = sizeof text - 1,
                                    .pInputModule = (const uint8_t *)text};
    ze_module_handle_t module;
    ZE(Module, Create, context, device, &module_desc, &module, NULL);
    ze_kernel_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "increment"};
    ze_kernel_handle_t kernel;
    ZE(Kernel, Create, module, &desc, &kernel);
    return kernel;
}

static void run_on(ze_driver_handle_t driver) {
    uint32_t one = 1, *count;
    ze_device_handle_t device;
    ZE(Device, Get, driver, &one, &device);
    ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    ZE(Device, GetProperties, device, &properties);
    printf("device ");
    for (size_t i = 0; i < sizeof properties.uuid.id; i++)
        printf("%02x", properties.uuid.id[i]);
    puts("");

    ze_context_desc_t context_desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_context_handle_t context;
    ZE(Context, Create, driver, &context_desc, &context);
    ze_host_mem_alloc_desc_t memory_desc = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ZE(Mem, AllocHost, context, &memory_desc, sizeof *count, sizeof *count, (void **)&count);
    *count = 0;
    ze_kernel_handle_t kernel = make_kernel(context, device);
    ZE(Kernel, SetArgumentValue, kernel, 0, sizeof count, &count);

    bool has_extension = getenv("EXTENSION");
    ze_command_queue_desc_t queue_desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                          .flags = has_extension ? IN_ORDER : 0};
    ze_command_list_handle_t list;
    ZE(CommandList, CreateImmediate, context, device, &queue_desc, &list);
    ze_event_handle_t done =
        has_extension ? make_counter_based_event(driver, context, device) : make_event(context);
    ze_group_count_t groups = {1, 1, 1};
    for (int left = 2; left >= 0; left--)
        ZE(CommandList, AppendLaunchKernel, list, kernel, &groups, left ? NULL : done, 0, NULL);
    ZE(Event, HostSynchronize, done, UINT64_MAX);
    REQUIRE(*count == 3);
}

int main(void) {
    open_loader();
    initialise();
    ze_driver_handle_t drivers[2];
    uint32_t count = 0;
    ZE(Driver, Get, &count, NULL);
    REQUIRE(count <= COUNT(drivers));
    ZE(Driver, Get, &count, drivers);
    for (uint32_t i = 0; i < count; i++)
        run_on(drivers[i]);
    has_tables = false;
    close_loader();
    return 0;
}
