// What programs do that a tracer's own state could trip over.
#define _GNU_SOURCE
#include "disk.h"
#include "numbers.h"
#include "scenarios.h"
#include "thread_states.h"
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/wait.h>

static void *finish(void *queue) {
    clFinish(queue);
    return NULL;
}

// One thread waits for a queue, and another for the second of its three launches.
static void hangs(void) {
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0), other = make_queue(device, 0);
    Increment increment = make_increment(device);
    cl_event gate = MAKE(clCreateUserEvent, device.context), second;
    launch(queue, increment.kernel, gate, NULL);
    launch(queue, increment.kernel, NULL, &second);
    launch(queue, increment.kernel, NULL, NULL);
    CHECK(clEnqueueMarkerWithWaitList(other, 1, &gate, NULL));
    printf("%p %p %p\n", (void *)queue, (void *)other, (void *)second);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, finish, queue) == 0);
    clWaitForEvents(1, &second);
}

static void *call_once(void *number) {
    call_number((size_t)number);
    return NULL;
}

static void has_short_threads(void) {
    for (size_t number = 0; number < 10000; number++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, call_once, (void *)number) == 0);
        REQUIRE(pthread_join(thread, NULL) == 0);
    }
    char line[4096];
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (strstr(line, ".rings"))
            fputs(line, stdout);
}

static jmp_buf way_out;

static void CL_CALLBACK jump_out(cl_program program, void *unused) {
    (void)program, (void)unused;
    longjmp(way_out, 1);
}

static void CL_CALLBACK build_and_jump(cl_mem buffer, void *program) {
    (void)buffer;
    if (setjmp(way_out) == 0)
        clBuildProgram(program, 0, NULL, NULL, jump_out, NULL);
}

static void jumps_out_of_a_call(void) {
    Device device = open_device();
    const char *source = "kernel void idle(void) {}";
    cl_program program = MAKE(clCreateProgramWithSource, device.context, 1, &source, NULL);
    cl_mem buffer = MAKE(clCreateBuffer, device.context, 0, 4, NULL);
    CHECK(clSetMemObjectDestructorCallback(buffer, build_and_jump, program));
    CHECK(clReleaseMemObject(buffer));
}

static void queries_in_a_child(void) {
    cl_command_queue queue = make_queue(open_device(), 0);
    let_other_threads_settle();
    if (fork() == 0) {
        cl_command_queue_properties bits;
        CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof bits, &bits, NULL));
        printf("properties %d\n", (int)bits);
        _exit(0);
    }
    wait(NULL);
}

static void *look_for_devices(void *platform) {
    for (cl_uint count;;) {
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &count);
        REQUIRE(dlsym(RTLD_DEFAULT, "clFinish") != NULL);
    }
    return NULL;
}

// The tracer walks the list of libraries for the other thread, under a lock that a child needs.
static void forks_beside_lookups(void) {
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, look_for_devices, platform) == 0);
    for (int child = 0, status; child < 100; child++) {
        if (fork() == 0) {
            alarm(30);
            _exit(dlopen("libresolv.so.2", RTLD_LAZY) == NULL);
        }
        REQUIRE(wait(&status) > 0 && status == 0);
    }
    _exit(0);
}

// Enough calls to start the recording and to wake its threads.
static void *call_until_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    for (size_t number = 0; number < 300000; number++)
        call_number(number);
    pthread_testcancel();
    return unused;
}

static void cancels_a_thread(void) {
    pthread_t thread;
    void *result;
    REQUIRE(pthread_create(&thread, NULL, call_until_cancelled, NULL) == 0);
    REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static void *wait_until_cancelled(void *event) {
    pthread_cancel(pthread_self());
    clWaitForEvents(1, event);
    return NULL;
}

static void cancels_a_wait(void) {
    Device device = open_device();
    cl_event gate = MAKE(clCreateUserEvent, device.context), launched;
    launch(make_queue(device, 0), make_increment(device).kernel, gate, &launched);
    pthread_t thread;
    void *result;
    REQUIRE(pthread_create(&thread, NULL, wait_until_cancelled, &launched) == 0);
    REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int is_forking;

static void take_fork_lock(void) {
    is_forking = 1;
    pthread_mutex_lock(&fork_lock);
}

static void release_fork_lock(void) { pthread_mutex_unlock(&fork_lock); }

// Before the tracer's, as in a library, so that this handler runs after the tracer's.
static void register_handlers(void) {
    pthread_atfork(take_fork_lock, release_fork_lock, release_fork_lock);
}
__attribute__((section(".preinit_array"), used)) static void (*early)(void) = register_handlers;

static void *fork_once(void *unused) {
    if (fork() == 0)
        _exit(0);
    wait(NULL);
    return unused;
}

static void looks_up_while_a_fork_waits(void) {
    pthread_t thread;
    pthread_mutex_lock(&fork_lock);
    REQUIRE(pthread_create(&thread, NULL, fork_once, NULL) == 0);
    while (!is_forking)
        usleep(100);
    // With a wait for each, these would outlast the test.
    for (int round = 0; round < 1000; round++)
        REQUIRE(dlsym(RTLD_DEFAULT, "clFinish") != NULL);
    release_fork_lock();
    REQUIRE(pthread_join(thread, NULL) == 0);
    call_number(0);
}

MAIN_OF(SCENARIO(hangs), SCENARIO(has_short_threads), SCENARIO(jumps_out_of_a_call),
        SCENARIO(queries_in_a_child), SCENARIO(forks_beside_lookups), SCENARIO(cancels_a_thread),
        SCENARIO(cancels_a_wait), SCENARIO(looks_up_while_a_fork_waits))
