// Work whose counters are known, and ways in which a program could notice that they are taken.
#include <errno.h>
#include <level_zero/zes_api.h>
#include <level_zero/zet_api.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../include/xputrace.h"
#include "npu_client.h"
#include "scenarios.h"

static const char SOURCE[] = "triad nothing ns=1000000 fp32=2 read=8 write=4\n"
                             "fma nothing ns=1000000 fp32=512 write=4\n"
                             "gate hold\n";
enum { ITEMS = 1000 };

static Device gpu;
static ze_module_handle_t module;
static ze_command_list_handle_t immediate;
static ze_event_pool_handle_t pool;
static ze_event_handle_t events[2];
static volatile sig_atomic_t child_signals;

static void count_child(int number) { child_signals += number == SIGCHLD; }

static void open_gpu(void) {
    signal(SIGCHLD, count_child);
    MUST(zeInit(0));
    MUST(!open_device_of_type(ZE_DEVICE_TYPE_GPU, &gpu));
    ze_module_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                             .inputSize = strlen(SOURCE),
                             .pInputModule = (const uint8_t *)SOURCE};
    MUST(zeModuleCreate(gpu.context, gpu.device, &desc, &module, NULL));
    MUST(zeCommandListCreateImmediate(gpu.context, gpu.device, &ASYNCHRONOUS, &immediate));
    // The validation layer takes a new immediate list for a closed one.
    MUST(zeCommandListReset(immediate));
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, 1, 2};
    MUST(zeEventPoolCreate(gpu.context, &pool_desc, 0, NULL, &pool));
    for (uint32_t i = 0; i < 2; i++) {
        ze_event_desc_t event_desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = i};
        MUST(zeEventCreate(pool, &event_desc, &events[i]));
    }
}

static void close_gpu(void) {
    MUST(zeCommandListDestroy(immediate));
    MUST(zeEventDestroy(events[0]) || zeEventDestroy(events[1]) || zeEventPoolDestroy(pool));
    MUST(zeModuleDestroy(module));
    MUST(zeContextDestroy(gpu.context));
}

static void launch(ze_command_list_handle_t list, const char *name, void *argument,
                   ze_event_handle_t signal, ze_event_handle_t wait) {
    ze_kernel_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
    ze_kernel_handle_t kernel;
    ze_group_count_t groups = {ITEMS, 1, 1};
    MUST(zeKernelCreate(module, &desc, &kernel));
    MUST(zeKernelSetArgumentValue(kernel, 0, sizeof argument, &argument));
    MUST(zeCommandListAppendLaunchKernel(list, kernel, &groups, signal, wait != NULL, &wait));
    MUST(zeKernelDestroy(kernel));
}

static void await(ze_event_handle_t event) {
    MUST(zeEventHostSynchronize(event, UINT64_MAX));
    MUST(zeEventHostReset(event));
}

// Launches each kernel ten times on an immediate list, and five times by replaying a list.
static void do_work(void) {
    for (int i = 0; i < 10; i++) {
        launch(immediate, "triad", NULL, events[0], NULL);
        launch(immediate, "fma", NULL, events[1], i % 2 ? events[0] : NULL);
        MUST(zeEventHostSynchronize(events[1], UINT64_MAX));
        await(events[0]);
        await(events[1]);
    }
    ze_command_queue_handle_t queue = new_queue(gpu);
    ze_command_list_handle_t list = new_list(gpu, NULL);
    launch(list, "triad", NULL, events[0], NULL);
    launch(list, "fma", NULL, events[1], events[0]);
    MUST(zeCommandListClose(list));
    for (int i = 0; i < 5; i++) {
        MUST(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
        await(events[1]);
        await(events[0]);
    }
    MUST(zeCommandListDestroy(list));
    MUST(zeCommandQueueDestroy(queue));
}

static void work(void) {
    open_gpu();
    usleep(30000);
    do_work();
    usleep(250000);
    uint32_t count = 0;
    printf("sysman: %#x\n", zesDeviceEnumPowerDomains(gpu.device, &count, NULL));
    printf("variables: %d\n", getenv("ZET_ENABLE_METRICS") || getenv("ZES_ENABLE_SYSMAN"));
    printf("children: %d, signals: %d\n", wait(NULL) != -1 || errno != ECHILD, child_signals);
    close_gpu();
}

// As process 1 of a container does. It also waits for the end of a pipe that it has closed.
static void adopts_orphans(void) {
    int ends[2];
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1) || pipe(ends));
    alarm(60);
    open_gpu();
    MUST(close(ends[1]) || read(ends[0], &(char){0}, 1));
    do_work();
    int found = waitpid(-1, NULL, WNOHANG);
    printf("children: %d, signals: %d\n", found != -1 || errno != ECHILD, child_signals);
}

// It starts Level Zero before its worker does, and works after it.
static void launches_worker(void) {
    MUST(zeInit(0));
    MUST(system("exec /proc/$PPID/exe overlapping"));
    usleep(200000);
    open_gpu();
    do_work();
}

// Three runs of one list are submitted before the first can end.
static void overlapping(void) {
    open_gpu();
    uint32_t *flag = host_words(gpu);
    *flag = 0;
    ze_command_queue_handle_t queue = new_queue(gpu);
    ze_command_list_handle_t list = new_list(gpu, NULL);
    launch(list, "gate", flag, NULL, NULL);
    launch(list, "triad", NULL, NULL, NULL);
    MUST(zeCommandListClose(list));
    for (int i = 0; i < 3; i++) {
        MUST(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
    }
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    MUST(zeCommandQueueSynchronize(queue, UINT64_MAX));
}

static zet_metric_streamer_handle_t open_own_streamer(void) {
    zet_metric_group_handle_t groups[2];
    zet_metric_streamer_handle_t streamer;
    zet_metric_streamer_desc_t desc = {ZET_STRUCTURE_TYPE_METRIC_STREAMER_DESC, NULL, 1, 1000000};
    uint32_t count = 2;
    MUST(zetMetricGroupGet(gpu.device, &count, groups));
    MUST(zetContextActivateMetricGroups(gpu.context, gpu.device, 1, &groups[1]));
    MUST(zetMetricStreamerOpen(gpu.context, gpu.device, groups[1], &desc, NULL, &streamer));
    return streamer;
}

static void own_group(void) {
    open_gpu();
    do_work();
    ze_command_list_handle_t recorded = new_list(gpu, NULL);
    launch(recorded, "fma", NULL, NULL, NULL);
    zet_metric_streamer_handle_t streamer = open_own_streamer();
    MUST(zeCommandListDestroy(recorded));
    do_work();
    usleep(150000);
    uint8_t data[640];
    size_t size = sizeof data;
    MUST(zetMetricStreamerReadData(streamer, 10, &size, data));
    printf("%zu bytes\n", size);
    MUST(zetMetricStreamerClose(streamer));
    close_gpu();
}

// For a tracer that starts paused. It pauses again before any sample of the work is due.
static void between_pauses(void) {
    open_gpu();
    do_work();
    usleep(500000);
    xputrace_resume();
    do_work();
    usleep(20000);
    xputrace_pause();
    usleep(500000);
    do_work();
}

static void finds_devices(void) {
    MUST(zeInit(0));
    Device found;
    printf("GPU %d", open_device_of_type(ZE_DEVICE_TYPE_GPU, &found));
    printf(", NPU %d\n", open_device_of_type(ZE_DEVICE_TYPE_VPU, &found));
}

static void ends_by_thread(void) {
    open_gpu();
    close_gpu();
    pthread_exit(NULL);
}

static void closes_descriptors(void) {
    open_gpu();
    for (int descriptor = 3; descriptor < 1024; descriptor++) {
        close(descriptor);
    }
    do_work();
}

MAIN_OF(SCENARIO(work), SCENARIO(overlapping), SCENARIO(own_group), SCENARIO(between_pauses),
        SCENARIO(finds_devices), SCENARIO(ends_by_thread), SCENARIO(closes_descriptors),
        SCENARIO(adopts_orphans), SCENARIO(launches_worker))
