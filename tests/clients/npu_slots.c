// Usage: npu_slots TABLE_NAME
// Calls every slot that the driver's version has, in all NPU tables, and prints each result.
#include "npu_client.h"

static const char MODEL[] = "input x f16 1x8\noutput y f16 1x8\nlayer only Relu dpu=1000\n";
static const int SINCE[] = {0, 0, 0, 0, 0, 0, 0, 0,  0,  1,  1,  2,  3,  3,  3, 4,
                            5, 5, 5, 6, 7, 8, 8, 11, 11, 12, 12, 12, 12, 15, 16};

static Device npu;
static Slot *table;
static int version;
// Room for any struct or text that a call fills.
static uint64_t scratch[2048];
static uint64_t size;

static void *blank(void) {
    size = 4096;
    return memset(scratch, 0, sizeof scratch);
}

#define SHOW(slot, ...) printf("%s: %#x\n", #slot, INVOKE(slot, __VA_ARGS__))
#define GRAPH(number, ...)                                                                         \
    if (version >= SINCE[number])                                                                  \
    SHOW(table[number], __VA_ARGS__)

static void call_queries(GraphDesc *desc) {
    void *query = NULL, *graph = NULL, *log = NULL;
    GRAPH(8, npu.device, blank());
    GRAPH(19, npu.device, blank());
    GRAPH(18, npu.context, 1, blank());
    GRAPH(23, npu.device, 1, &size, blank());
    GRAPH(24, npu.device, 1, "PERF_COUNT", "YES");
    GRAPH(12, npu.context, npu.device, desc, &query);
    GRAPH(14, query, &size, blank());
    GRAPH(13, query);
    GRAPH(17, npu.context, npu.device, desc, &query);
    GRAPH(16, npu.context, npu.device, desc, &graph);
    GRAPH(25, npu.context, npu.device, desc, &graph, &log);
    GRAPH(27, log, &size, blank());
    GRAPH(28, log);
}

static void call_graph(GraphDesc *desc) {
    void *graph = NULL, *memory = host_words(npu);
    GRAPH(0, npu.context, npu.device, desc, &graph);
    GRAPH(2, graph, blank());
    GRAPH(21, graph, blank());
    GRAPH(26, graph, blank());
    GRAPH(3, graph, 0, blank());
    GRAPH(9, graph, 0, blank());
    GRAPH(10, graph, 0, blank());
    GRAPH(11, graph, 1, blank());
    GRAPH(15, graph, &size, blank());
    GRAPH(7, graph, &size, blank());
    GRAPH(20, graph, &size, blank());
    GRAPH(22, graph);
    GRAPH(4, graph, 0, memory);
    GRAPH(4, graph, 1, memory);
    uintptr_t strides[] = {11, 0, 8, 0, 0}, tensor[] = {10, (uintptr_t)strides, (uintptr_t)memory};
    GRAPH(29, graph, 1, tensor);
    ze_command_list_handle_t list = new_list(npu, NULL);
    GRAPH(5, list, graph);
    GRAPH(6, list, graph);
    run_list(new_queue(npu), list);
    GRAPH(30, graph);
    GRAPH(1, graph);
}

static void call_other_tables(GraphDesc desc) {
    Slot *profiling = table_of(npu, "ZE_extension_profiling_data");
    void *graph = NULL, *pool = NULL, *query = NULL;
    desc.build_flags = "--config PERF_COUNT=\"YES\"";
    GRAPH(0, npu.context, npu.device, &desc, &graph);
    SHOW(profiling[0], graph, 1, &pool);
    SHOW(profiling[2], pool, 0, &query);
    SHOW(profiling[4], query, 1, &size, blank());
    SHOW(profiling[5], npu.device, blank());
    SHOW(profiling[6], query, &size, blank());
    SHOW(profiling[3], query);
    SHOW(profiling[1], pool);
    SHOW(table_of(npu, "ZE_extension_command_queue_npu")[0], new_queue(npu), 1);
    SHOW(table_of(npu, "ZE_extension_context_npu")[0], npu.context, blank());
    SHOW(table_of(npu, "ZE_extension_context_npu")[1], npu.context);
}

#define FOUR(type) type, type, type, type
typedef uint32_t (*Invented)(uint64_t *, uint64_t, FOUR(uint64_t), FOUR(double), FOUR(double),
                             FOUR(uint64_t), FOUR(uint64_t), FOUR(uint64_t), FOUR(uint64_t));

static void call_invented(int slot) {
    Invented function = (Invented)(void (*)(void))table[slot];
    uint32_t result = function(blank(), 1, 2, 3, 4, 5, .1, .2, .3, .4, .5, .6, .7, .8, 11, 12, 13,
                               14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26);
    printf("slot %d gave %u and saw", slot, result);
    for (int i = 0; i < 29; i++) {
        printf(" %lx", scratch[i]);
    }
    puts("");
}

int main(int argc, char **argv) {
    MUST(argc != 2);
    npu = open_npu();
    version = minor_version(npu, "ZE_extension_graph");
    table = table_of(npu, argv[1]);
    // The driver refills its table here.
    printf("version 1.%d, one table: %d\n", version, table == table_of(npu, argv[1]));
    GraphDesc desc = model_desc(MODEL);
    call_queries(&desc);
    call_graph(&desc);
    call_other_tables(desc);
    if (version == 99) {
        call_invented(31);
        call_invented(33);
        call_invented(255);
        printf("slot 32 is null: %d\n", table[32] == NULL);
    }
    return 0;
}
