// The NPU loops, on the software driver's NPU personality.
#include <stdbool.h>

#include "harness.h"
#include "npu_client.h"

enum { CALLS_PER_BATCH = 4096 };

#define MODEL "input x u8 8\noutput y u8 8\n"
static const char BLOB_TEXT[] = "software NPU blob\n" MODEL;
static const size_t BLOB_BYTES = (size_t)1 << 30;

static Device npu;
static Slot *table;

struct graph_loop {
    void *graph;
    char *buffer;
    uint64_t step;
    ze_command_queue_handle_t queue;
    ze_command_list_handle_t lists[LAUNCHES_PER_BATCH];
};

const char FIRST_CALL[] = "zeInit";

void make_first_call(void) { CALL(zeInit(0)); }

const char *open_device(void) {
    uint32_t count = 1;
    ze_context_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    CALL(zeDriverGet(&count, &npu.driver));
    CALL(zeDeviceGet(npu.driver, &count, &npu.device));
    CALL(zeContextCreate(npu.driver, &desc, &npu.context));
    CALL(zeDriverGetExtensionFunctionAddress(npu.driver, "ZE_extension_graph", (void **)&table));
    return "the software NPU";
}

static void *create_graph(void) {
    struct graph_loop *loop = allocate_zeroed(sizeof *loop);
    GraphDesc desc = model_desc(MODEL);
    CALL(INVOKE(table[CREATE_2], npu.context, npu.device, &desc, &loop->graph));
    loop->buffer = (char *)host_words(npu);
    tally.calls++;
    return loop;
}

static uint64_t set_arguments(void *state) {
    struct graph_loop *loop = state;
    for (int i = 0; i < CALLS_PER_BATCH; i++) {
        char *value = loop->buffer + loop->step++ % 13 * 64;
        CALL(INVOKE(table[SET_ARGUMENT], loop->graph, i % 2, value));
    }
    tally.repeated_calls += CALLS_PER_BATCH;
    return CALLS_PER_BATCH;
}

static void append_any_stamp(ze_command_list_handle_t list, uint64_t *stamp) {
    if (stamp != NULL) {
        CALL(zeCommandListAppendBarrier(list, NULL, 0, NULL));
        CALL(zeCommandListAppendWriteGlobalTimestamp(list, stamp, NULL, 0, NULL));
    }
}

static void *create_lists(bool self_timed) {
    struct graph_loop *loop = create_graph();
    CALL(INVOKE(table[SET_ARGUMENT], loop->graph, 0, loop->buffer));
    CALL(INVOKE(table[SET_ARGUMENT], loop->graph, 1, loop->buffer + 64));
    CALL(zeCommandQueueCreate(npu.context, npu.device, &ASYNCHRONOUS, &loop->queue));
    uint64_t *stamp = self_timed ? (uint64_t *)(loop->buffer + 128) : NULL;
    for (int i = 0; i < LAUNCHES_PER_BATCH; i++) {
        ze_command_list_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
        CALL(zeCommandListCreate(npu.context, npu.device, &desc, &loop->lists[i]));
        append_any_stamp(loop->lists[i], stamp);
        CALL(INVOKE(table[APPEND_EXECUTE], loop->lists[i], loop->graph));
        append_any_stamp(loop->lists[i], stamp);
        CALL(zeCommandListClose(loop->lists[i]));
    }
    return loop;
}

static uint64_t infer(void *state) {
    struct graph_loop *loop = state;
    for (int i = 0; i < LAUNCHES_PER_BATCH; i++) {
        CALL(zeCommandQueueExecuteCommandLists(loop->queue, 1, &loop->lists[i], NULL));
    }
    CALL(zeCommandQueueSynchronize(loop->queue, UINT64_MAX));
    return count_batch_of_launches(LAUNCHES_PER_BATCH);
}

static void *create_blob(void) {
    char *blob = memset(allocate_zeroed(BLOB_BYTES), 1, BLOB_BYTES);
    return memcpy(blob, BLOB_TEXT, sizeof BLOB_TEXT);
}

static uint64_t load(void *blob) {
    GraphDesc desc = {14, NULL, FORMAT_BLOB, BLOB_BYTES, blob, NULL, 0};
    void *graph;
    CALL(INVOKE(table[CREATE_2], npu.context, npu.device, &desc, &graph));
    tally.repeated_calls++;
    return 1;
}

static void *create_plain_lists(void) { return create_lists(false); }
static void *create_timed_lists(void) { return create_lists(true); }

const struct mode MODES[] = {
    {"arguments", "zeGraphSetArgumentValue", create_graph, set_arguments},
    {"infer", "zeCommandQueueExecuteCommandLists", create_plain_lists, infer},
    {"infer-self-timed", "zeCommandQueueExecuteCommandLists", create_timed_lists, infer},
    {"load", "zeGraphCreate2", create_blob, load},
    {0},
};
