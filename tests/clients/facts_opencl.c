// facts_opencl SCENARIO: builds, copies or allocates in each of the ways that facts come from.
#include "opencl_client.h"
#include "thread_states.h"
#include <semaphore.h>

static Device device;
static cl_command_queue queue;

static const char *const TILE = "kernel void tile(global int *x, local int *extra) {\n"
                                "    local volatile int own[WORDS];\n"
                                "    own[get_local_id(0)] = extra[0] = x[0];\n"
                                "    x[0] = own[x[1]];\n"
                                "}\n";

static cl_program from_source(const char *source) {
    return MAKE(clCreateProgramWithSource, device.context, 1, &source, NULL);
}

static cl_mem make_buffer(cl_mem_flags flags, size_t size) {
    return MAKE(clCreateBuffer, device.context, flags, size, NULL);
}

static void run_tile(cl_program program, int times) {
    int zeros[2] = {0};
    cl_mem buffer = MAKE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros);
    for (int i = 0; i < times; i++) {
        cl_kernel kernel = MAKE(clCreateKernel, program, "tile");
        CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        CHECK(clSetKernelArg(kernel, 1, 4096, NULL));
        launch(queue, kernel, NULL, NULL);
        CHECK(clFinish(queue));
        CHECK(clReleaseKernel(kernel));
    }
}

static void rebuild(void) {
    cl_program program = from_source(TILE);
    CHECK(clBuildProgram(program, 0, NULL, "-DWORDS=16", NULL, NULL));
    run_tile(program, 2);
    // A program cannot be built again while the driver's thread still holds one of its kernels.
    let_other_threads_settle();
    CHECK(clBuildProgram(program, 1, &device.device, "-DWORDS=64", NULL, NULL));
    run_tile(program, 3);
}

static sem_t ended;
// In facts_other_driver.c.
void let_build_begin(void) __attribute__((weak));

static void run_when_built(cl_program program, void *times) {
    printf("called back with %d\n", *(int *)times);
    if (*(int *)times > 0)
        run_tile(program, *(int *)times);
    sem_post(&ended);
}

static void call_back(void) {
    int two = 2, zero = 0;
    sem_init(&ended, 0, 0);
    cl_program program = from_source(TILE);
    CHECK(clBuildProgram(program, 0, NULL, "-DWORDS=16", run_when_built, &two));
    if (let_build_begin)
        let_build_begin();
    sem_wait(&ended);
    // A program that has a kernel cannot be built again.
    MAKE(clCreateKernel, program, "tile");
    printf("%d\n", clBuildProgram(program, 0, NULL, "-DWORDS=64", run_when_built, &zero));
    run_tile(program, 1);
}

static void fail(void) {
    cl_program program = from_source("kernel void f(global int *x) { x[0] = missing * 271828; }\n");
    printf("%d\n", clBuildProgram(program, 0, NULL, "-DBROKEN", NULL, NULL));
    printf("%d\n", clBuildProgram(NULL, 0, NULL, NULL, NULL, NULL));
}

static void compile_and_link(void) {
    const char *name = "words.h", *pieces[] = {"#include \"words.h\"\nnot read", TILE};
    size_t lengths[] = {strlen(pieces[0]) - strlen("not read"), 0};
    cl_program header = from_source("#define WORDS 32\n");
    cl_program object = MAKE(clCreateProgramWithSource, device.context, 2, pieces, lengths);
    CHECK(clCompileProgram(object, 0, NULL, "-DPART", 1, &header, &name, NULL, NULL));
    run_tile(MAKE(clLinkProgram, device.context, 0, NULL, "", 1, &object, NULL, NULL), 1);
}

static void copy(void) {
    static char plain[4096];
    cl_mem buffer = make_buffer(0, 4096), pinned = make_buffer(CL_MEM_ALLOC_HOST_PTR, 4096);
    char *mapped =
        MAKE(clEnqueueMapBuffer, queue, pinned, CL_TRUE, CL_MAP_WRITE, 0, 4096, 0, NULL, NULL);
    char *shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE, 4096, 0);
    REQUIRE(shared);
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, 1, plain, 0, NULL, NULL));
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, 2, mapped + 4000, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 3, shared + 100, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, plain, shared, 4, 0, NULL, NULL));
    CHECK(clEnqueueUnmapMemObject(queue, pinned, mapped, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(queue, buffer, pinned, 0, 0, 5, 0, NULL, NULL));
    CHECK(clFinish(queue));
}

static void allocate(void) {
    cl_buffer_region region = {0, 100};
    cl_mem parent = make_buffer(0, 1000), retained = make_buffer(0, 200);
    cl_mem part = MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    CHECK(clRetainMemObject(retained));
    CHECK(clReleaseMemObject(retained));
    CHECK(clReleaseMemObject(parent));
    CHECK(clReleaseMemObject(make_buffer(0, 30)));
    CHECK(clReleaseMemObject(part));
    CHECK(clReleaseMemObject(make_buffer(0, 500)));
    REQUIRE(!clCreateBuffer(device.context, 0, 0, NULL, NULL));
    make_buffer(CL_MEM_ALLOC_HOST_PTR, 7);
    clSVMFree(device.context, clSVMAlloc(device.context, CL_MEM_READ_WRITE, 64, 0));
    void *shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE, 128, 0);
    CHECK(clEnqueueSVMFree(queue, 1, &shared, NULL, NULL, 0, NULL, NULL));
    CHECK(clFinish(queue));
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"rebuild", rebuild},       {"callback", call_back}, {"fail", fail},
                     {"link", compile_and_link}, {"copy", copy},          {"allocate", allocate}};
    device = open_device();
    queue = make_queue(device, 0);
    for (int given = 1; given < argc; given++)
        for (size_t i = 0; i < COUNT(scenarios); i++)
            if (!strcmp(argv[given], scenarios[i].name))
                scenarios[i].run();
}
