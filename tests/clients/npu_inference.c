// Runs graphs in the ways that programs do. The graph copies its input to its output.
#include <dlfcn.h>
#include <pthread.h>

#include "../../include/xputrace.h"
#include "npu_client.h"
#include "scenarios.h"

static const char MODEL[] = "model copy\ninput x u32 1x8\noutput y u32 1x8\n"
                            "layer first Convolution dma=10000 dpu=30000\n"
                            "layer second Softmax sw=20000\n";

static Device npu;
static Slot *table;
static void *graph;
static uint32_t *input, *output;
static ze_command_queue_handle_t queue;

static void load(GraphDesc desc) {
    npu = open_npu();
    table = table_of(npu, "ZE_extension_graph");
    int version = minor_version(npu, "ZE_extension_graph");
    MUST(INVOKE(table[version >= 5 ? CREATE_2 : CREATE], npu.context, npu.device, &desc, &graph));
    queue = new_queue(npu);
    if (version >= 8) {
        MUST(INVOKE(table[INITIALIZE], graph));
    } else {
        ze_command_list_handle_t list = new_list(npu, NULL);
        MUST(INVOKE(table[APPEND_INITIALIZE], list, graph));
        run_list(queue, list);
        MUST(zeCommandListDestroy(list));
    }
    MUST(INVOKE(table[SET_ARGUMENT], graph, 0, input = host_words(npu)));
    MUST(INVOKE(table[SET_ARGUMENT], graph, 1, output = host_words(npu)));
}

static void unload(ze_command_list_handle_t list) {
    MUST(zeCommandListDestroy(list));
    MUST(INVOKE(table[DESTROY], graph));
    MUST(zeCommandQueueDestroy(queue));
    MUST(zeMemFree(npu.context, input));
    MUST(zeMemFree(npu.context, output));
    MUST(zeContextDestroy(npu.context));
}

static ze_command_list_handle_t run_times(uint32_t count, void *query) {
    ze_command_list_handle_t list = new_list(npu, NULL);
    MUST(INVOKE(table[APPEND_EXECUTE], list, graph, query));
    for (uint32_t i = 1; i <= count; i++) {
        *input = i;
        run_list(queue, list);
        MUST(*output != i);
    }
    return list;
}

static ze_event_handle_t new_event(void) {
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, 1, 1};
    ze_event_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC};
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;
    MUST(zeEventPoolCreate(npu.context, &pool_desc, 1, &npu.device, &pool));
    MUST(zeEventCreate(pool, &desc, &event));
    return event;
}

// Also leaves the blob in a file, as a program's own cache would.
static void compiled(void) {
    load(model_desc(MODEL));
    ze_command_list_handle_t list = run_times(5, NULL);
    char blob[4096];
    size_t size = sizeof blob;
    MUST(INVOKE(table[GET_BLOB], graph, &size, blob));
    FILE *file = fopen("blob", "w");
    MUST(fwrite(blob, 1, size, file) != size || fclose(file));
    unload(list);
}

// All is made and run five times before recording is resumed.
static void resumed(void) {
    load(model_desc(MODEL));
    ze_command_list_handle_t list = run_times(5, NULL);
    xputrace_resume();
    for (int i = 0; i < 42; i++)
        run_list(queue, list);
    unload(list);
}

static void from_blob(void) {
    char blob[4096];
    size_t size = fread(blob, 1, sizeof blob, fopen("blob", "r"));
    load((GraphDesc){14, NULL, FORMAT_BLOB, size, blob, NULL, 0});
    unload(run_times(5, NULL));
}

static void profiled(void) {
    GraphDesc desc = model_desc(MODEL);
    desc.flags = WITH_PROFILING;
    load(desc);
    Slot *profiling = table_of(npu, "ZE_extension_profiling_data");
    void *pool, *query;
    MUST(INVOKE(profiling[POOL_CREATE], graph, 1, &pool));
    MUST(INVOKE(profiling[QUERY_CREATE], pool, 0, &query));
    ze_command_list_handle_t list = run_times(5, query);
    uint32_t runs = 0, size = sizeof runs;
    MUST(INVOKE(profiling[QUERY_GET_DATA], query, 4, &size, &runs));
    printf("the query saw %u runs\n", runs);
    MUST(INVOKE(profiling[QUERY_DESTROY], query));
    MUST(INVOKE(profiling[POOL_DESTROY], pool));
    unload(list);
}

// The system's headers and loader are too old for this, so the program links the driver.
static void mutate(uint32_t count, int initializes_after_id) {
    load(model_desc(MODEL));
    Slot next_id = (Slot)dlsym(RTLD_DEFAULT, "zeCommandListGetNextCommandIdExp");
    Slot update = (Slot)dlsym(RTLD_DEFAULT, "zeCommandListUpdateMutableCommandsExp");
    uintptr_t is_mutable[] = {0x20016, 0, 0}, id_desc[] = {0x20017, 0, 1 << 7}, ids[2];
    ze_command_list_handle_t list = new_list(npu, is_mutable);
    for (int i = 0; i < 2; i++) {
        MUST(INVOKE(next_id, list, id_desc, &ids[i]));
        if (initializes_after_id) {
            MUST(INVOKE(table[APPEND_INITIALIZE], list, graph));
        }
        MUST(INVOKE(table[APPEND_EXECUTE], list, graph));
    }
    for (uint32_t i = 1; i <= count; i++) {
        uint32_t *to[] = {output + 8 * (i % 4), output + 8 * (4 + i % 4)};
        uintptr_t second[] = {7, 0, ids[1], 1, (uintptr_t)to[1]};
        uintptr_t first[] = {0x20020, (uintptr_t)second, ids[0], 1, (uintptr_t)to[0]};
        uintptr_t changes[] = {0x20018, (uintptr_t)first, 0};
        MUST(INVOKE(update, list, changes));
        *input = i;
        run_list(queue, list);
        MUST(*to[0] != i || *to[1] != i);
    }
    unload(list);
}

static void mutated(void) { mutate(1000, 0); }
static void mutated_once(void) { mutate(1, 0); }
static void initialized_after_id(void) { mutate(1, 1); }

// The list is destroyed as soon as its event is set.
static void with_events(void) {
    load(model_desc(MODEL));
    ze_event_handle_t go = new_event(), done = new_event();
    ze_command_list_handle_t list = new_list(npu, NULL);
    MUST(INVOKE(table[APPEND_EXECUTE], list, graph, NULL, done, 1, &go));
    MUST(zeCommandListClose(list));
    MUST(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
    MUST(zeEventHostSynchronize(done, 20000000) != ZE_RESULT_NOT_READY);
    MUST(zeEventHostSignal(go));
    MUST(zeEventHostSynchronize(done, UINT64_MAX));
    MUST(zeCommandListDestroy(list));
}

// An append that blocked would never return, since its graph waits for the host.
static void immediate(void) {
    load(model_desc(MODEL));
    ze_command_list_handle_t list;
    MUST(zeCommandListCreateImmediate(npu.context, npu.device, &ASYNCHRONOUS, &list));
    ze_event_handle_t go = new_event(), done = new_event();
    MUST(INVOKE(table[APPEND_EXECUTE], list, graph, NULL, NULL, 1, &go));
    MUST(zeEventHostSignal(go));
    MUST(INVOKE(table[APPEND_EXECUTE], list, graph));
    MUST(INVOKE(table[APPEND_EXECUTE], list, graph, NULL, done));
    MUST(zeEventHostSynchronize(done, UINT64_MAX));
}

// Each append returns once its graph has run, so the program never waits.
static void synchronous(void) {
    load(model_desc(MODEL));
    ze_command_queue_desc_t desc = ASYNCHRONOUS;
    desc.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
    ze_command_list_handle_t list;
    MUST(zeCommandListCreateImmediate(npu.context, npu.device, &desc, &list));
    for (uint32_t i = 1; i <= 3; i++) {
        *input = i;
        MUST(INVOKE(table[APPEND_EXECUTE], list, graph));
        MUST(*output != i);
    }
    unload(list);
}

static void with_other_options(void) {
    GraphDesc desc = model_desc(MODEL);
    load(desc);
    run_times(2, NULL);
    desc.build_flags = "--config A=\"2\"";
    load(desc);
    run_times(3, NULL);
}

// Twenty executions are in flight at once. The one after them runs alone.
static void overlapping(void) {
    load(model_desc(MODEL));
    ze_event_handle_t go = new_event();
    ze_command_list_handle_t list = new_list(npu, NULL);
    MUST(INVOKE(table[APPEND_EXECUTE], list, graph, NULL, NULL, 1, &go));
    MUST(zeCommandListClose(list));
    for (int i = 0; i < 20; i++) {
        MUST(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
    }
    MUST(zeEventHostSignal(go));
    MUST(zeCommandQueueSynchronize(queue, UINT64_MAX));
    run_list(queue, list);
}

static void beside_gpu(void) {
    load(model_desc(MODEL));
    Device gpu = {0};
    MUST(!open_device_of_type(ZE_DEVICE_TYPE_GPU, &gpu));
    ze_command_list_handle_t list = new_list(gpu, NULL);
    MUST(zeCommandListAppendMemoryCopy(list, host_words(gpu), host_words(gpu), 64, NULL, 0, NULL));
    run_list(new_queue(gpu), list);
    unload(run_times(5, NULL));
}

// Version 1.99 has new slots that set an argument and make a graph.
static void by_new_slots(void) {
    GraphDesc desc = model_desc(MODEL);
    load(desc);
    MUST(INVOKE(table[35], graph, 1, output += 8));
    run_times(5, NULL);
    MUST(INVOKE(table[34], npu.context, npu.device, &desc, &graph));
    MUST(INVOKE(table[SET_ARGUMENT], graph, 0, input));
    MUST(INVOKE(table[SET_ARGUMENT], graph, 1, output));
    run_times(3, NULL);
}

// As a language model does, this makes all its graphs before it runs any.
static void two_graphs(void) {
    GraphDesc desc = model_desc(MODEL);
    load(desc);
    char log[256] = "";
    uint32_t size = 0;
    MUST(INVOKE(table[GET_LOG], graph, &size, NULL));
    MUST(size > sizeof log || INVOKE(table[GET_LOG], graph, &size, log));
    printf("%u %s", size, log);
    void *second;
    MUST(INVOKE(table[CREATE_2], npu.context, npu.device, &desc, &second));
    ze_command_list_handle_t list = run_times(5, NULL);
    MUST(INVOKE(table[DESTROY], second));
    unload(list);
}

// One thread waits for each of a queue, a fence and the events of both kinds of list.
static void *wait_for_queue(void *unused) { return zeCommandQueueSynchronize(queue, -1), unused; }
static void *wait_for_fence(void *fence) { return zeFenceHostSynchronize(fence, -1), NULL; }
static void *wait_for_event(void *event) { return zeEventHostSynchronize(event, -1), NULL; }

static void hangs(void) {
    load(model_desc(MODEL));
    ze_event_handle_t never = new_event(), done = new_event(), done_at_once = new_event();
    ze_command_list_handle_t list = new_list(npu, NULL), at_once;
    ze_fence_handle_t fence;
    MUST(zeFenceCreate(queue, &(ze_fence_desc_t){.stype = ZE_STRUCTURE_TYPE_FENCE_DESC}, &fence));
    MUST(INVOKE(table[APPEND_EXECUTE], list, graph, NULL, done, 1, &never));
    MUST(zeCommandListClose(list));
    for (int i = 0; i < 3; i++) {
        MUST(zeCommandQueueExecuteCommandLists(queue, 1, &list, i == 1 ? fence : NULL));
    }
    MUST(zeCommandListCreateImmediate(npu.context, npu.device, &ASYNCHRONOUS, &at_once));
    MUST(INVOKE(table[APPEND_EXECUTE], at_once, graph, NULL, done_at_once, 1, &never));
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, wait_for_queue, NULL));
    MUST(pthread_create(&thread, NULL, wait_for_fence, fence));
    MUST(pthread_create(&thread, NULL, wait_for_event, done));
    wait_for_event(done_at_once);
}

static void long_immediate(void) {
    load(model_desc(getenv("MODEL")));
    ze_command_list_handle_t list;
    MUST(zeCommandListCreateImmediate(npu.context, npu.device, &ASYNCHRONOUS, &list));
    ze_event_handle_t done = new_event();
    for (int i = 0; i < 8; i++) {
        MUST(INVOKE(table[APPEND_EXECUTE], list, graph, NULL, done));
        MUST(zeEventHostSynchronize(done, UINT64_MAX));
        MUST(zeEventHostReset(done));
    }
}

static void refused(void) {
    load(model_desc(MODEL));
    GraphDesc broken = model_desc("no such thing"), wild = broken;
    void *other, *log;
    wild.build_flags = (const char *)8;
    wild.format = 9;
    printf("%#x\n", INVOKE(table[CREATE_2], npu.context, npu.device, &broken, &other));
    printf("%#x\n", INVOKE(table[25], npu.context, npu.device, &broken, &other, &log));
    printf("%#x\n", INVOKE(table[CREATE_2], npu.context, npu.device, &wild, &other));
    printf("%#x\n", INVOKE(table[CREATE_2], npu.context, npu.device, NULL, &other));
    ze_command_list_handle_t list = new_list(npu, NULL);
    printf("%#x\n", INVOKE(table[APPEND_EXECUTE], NULL, graph));
    printf("%#x\n", INVOKE(table[APPEND_EXECUTE], list, NULL));
    printf("%#x\n", INVOKE(table[APPEND_EXECUTE], list, graph, NULL, NULL, 1, NULL));
    run_list(queue, list);
}

MAIN_OF(SCENARIO(compiled), SCENARIO(from_blob), SCENARIO(profiled), SCENARIO(mutated),
        SCENARIO(with_events), SCENARIO(immediate), SCENARIO(overlapping), SCENARIO(beside_gpu),
        SCENARIO(by_new_slots), SCENARIO(refused), SCENARIO(mutated_once),
        SCENARIO(initialized_after_id), SCENARIO(synchronous), SCENARIO(with_other_options),
        SCENARIO(two_graphs), SCENARIO(hangs), SCENARIO(long_immediate), SCENARIO(resumed))
