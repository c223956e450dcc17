// Calls from many threads, from odd places, and in great numbers.
#define _GNU_SOURCE
#include "marks.h"
#include "scenarios.h"
#include "thread_states.h"
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 8, WAVES = 3, MARKS = 1000, LAUNCHES = 200 };

static cl_platform_id platform;

static void run_threads(void *(*body)(void *), size_t first) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, body, (void *)(first + i)) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static pthread_key_t key;

static void mark_last(void *number) { mark(platform, (size_t)number); }

static void *mark_own_range(void *index) {
    size_t first = (size_t)index * MARKS;
    printf("%d %zu\n", thread_id(), first);
    mark_range(platform, first, MARKS - 1);
    pthread_setspecific(key, (void *)(first + MARKS - 1));
    return NULL;
}

// Later waves get the rings of earlier ones. Each thread's last call is from a key's destructor.
static void waves(void) {
    platform = first_platform();
    pthread_key_create(&key, mark_last);
    for (size_t wave = 0; wave < WAVES; wave++)
        run_threads(mark_own_range, wave * THREADS);
}

static cl_command_queue queue;
static cl_kernel kernels[THREADS];

static void *launch_many(void *index) {
    for (int i = 0; i < LAUNCHES; i++) {
        cl_event event = NULL;
        launch(queue, kernels[(size_t)index], NULL, i % 2 ? &event : NULL);
        if (event)
            CHECK(clReleaseEvent(event));
    }
    return NULL;
}

static void shared_queue(void) {
    Device device = open_device();
    queue = make_queue(device, 0);
    cl_program program = build(device, "kernel void idle() {}");
    for (size_t i = 0; i < THREADS; i++)
        kernels[i] = MAKE(clCreateKernel, program, "idle");
    run_threads(launch_many, 0);
    CHECK(clFinish(queue));
}

static void CL_CALLBACK mark_on_destruction(cl_mem buffer, void *unused) {
    (void)buffer, (void)unused;
    mark_range(platform, 0, 2);
}

static void nested(void) {
    Device device = open_device();
    platform = device.platform;
    cl_mem buffer = MAKE(clCreateBuffer, device.context, 0, 4, NULL);
    CHECK(clSetMemObjectDestructorCallback(buffer, mark_on_destruction, NULL));
    CHECK(clReleaseMemObject(buffer));
}

static void *outlive_main(void *unused) {
    while (thread_state(getpid()) != 'Z')
        usleep(1000);
    mark_range(platform, 10, 10);
    return unused;
}

static void main_exits_first(void) {
    platform = first_platform();
    mark_range(platform, 0, 10);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, outlive_main, NULL) == 0);
    pthread_exit(NULL);
}

static void mark_in_exit(void) {
    platform = first_platform();
    mark_range(platform, 0, 10);
    // A second `exit`, on another thread, would not wait for this.
    usleep(300000);
    puts("handled");
}

static void first_calls_after_main_ended(void) {
    atexit(mark_in_exit);
    pthread_exit(NULL);
}

static atomic_size_t marked;

static void *mark_forever(void *unused) {
    for (;;) {
        mark(platform, marked);
        marked++;
    }
    return unused;
}

static void busy_at_exit(void) {
    platform = first_platform();
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, mark_forever, NULL) == 0);
    while (marked < MARKS)
        usleep(100);
}

static void million_polls(void) {
    cl_event event = MAKE(clCreateUserEvent, open_device().context);
    for (int i = 0; i < 1000000 + 2; i++) {
        if (i == 1000000)
            CHECK(clSetUserEventStatus(event, CL_COMPLETE));
        cl_int status;
        CHECK(
            clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    }
}

static atomic_bool is_disk_slow;

// Stands in for the C library's. Once, it holds a writer until the main thread has had to stop.
ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    if (thread_id() != getpid() && atomic_exchange(&is_disk_slow, false)) {
        for (int asleep = 0; asleep < 20; usleep(1000))
            asleep = thread_state(getpid()) == 'S' ? asleep + 1 : 0;
    }
    return syscall(SYS_pwrite64, file, bytes, size, offset);
}

static void flood_slow_disk(void) {
    platform = first_platform();
    is_disk_slow = true;
    mark_range(platform, 0, 200000);
    is_disk_slow = false;
}

MAIN_OF(SCENARIO(waves), SCENARIO(shared_queue), SCENARIO(nested), SCENARIO(main_exits_first),
        SCENARIO(busy_at_exit), SCENARIO(million_polls), SCENARIO(flood_slow_disk),
        SCENARIO(first_calls_after_main_ended))
