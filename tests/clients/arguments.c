// Makes calls with arguments of every kind.
#include "opencl_client.h"
#include "scenarios.h"
#include <sys/mman.h>

#pragma GCC diagnostic ignored "-Wformat"

static const char source[] = "kernel void scale(global int *x, int by, local int *scratch, "
                             "int16 table) { /* SECRET_SOURCE */ }";

// After each call it prints the line that `xputrace print` must show. A star stands for any text.
static void decoded(void) {
    cl_platform_id platform;
    cl_uint count;
    CHECK(clGetPlatformIDs(1, &platform, &count));
    printf("clGetPlatformIDs(num_entries=1, platforms=>[%p], num_platforms=>1) = CL_SUCCESS\n",
           platform);
    cl_device_id device;
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
    printf("clGetDeviceIDs(platform=%p, device_type=CL_DEVICE_TYPE_CPU, num_entries=1, "
           "devices=>[%p], num_devices=*NULL) = CL_SUCCESS\n",
           platform, device);
    char name[256];
    size_t size;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, &size));
    printf("clGetDeviceInfo(device=%p, param_name=CL_DEVICE_NAME, param_value_size=256, "
           "param_value=>\"%s\", param_value_size_ret=>%zu) = CL_SUCCESS\n",
           device, name, size);
    CHECK(clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof count, &count, NULL));
    printf("clGetDeviceInfo(*CL_DEVICE_MAX_COMPUTE_UNITS, param_value_size=4, param_value=>%u, *\n",
           count);

    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_context context = clCreateContext(properties, 1, &device, NULL, NULL, NULL);
    printf("clCreateContext(properties={CL_CONTEXT_PLATFORM=%p}, num_devices=1, devices=[%p], "
           "pfn_notify=NULL, user_data=NULL) = %p (CL_SUCCESS)\n",
           platform, device, context);
    cl_command_queue queue =
        make_queue((Device){platform, device, context}, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    printf("clCreateCommandQueueWithProperties(context=%p, device=%p, "
           "properties={CL_QUEUE_PROPERTIES=0x1}) = %p (CL_SUCCESS)\n",
           context, device, queue);

    char contents[64] = "SECRET_CONTENTS";
    cl_mem buffer = MAKE(clCreateBuffer, context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                         sizeof contents, contents);
    printf("clCreateBuffer(context=%p, flags=CL_MEM_READ_WRITE|CL_MEM_COPY_HOST_PTR, size=64, "
           "host_ptr=%p) = %p (CL_SUCCESS)\n",
           context, contents, buffer);
    cl_buffer_region region = {0, 48};
    cl_mem part = MAKE(clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    printf("clCreateSubBuffer(buffer=%p, flags=0, buffer_create_type=CL_BUFFER_CREATE_TYPE_REGION, "
           "buffer_create_info={origin=0, size=48}) = %p (CL_SUCCESS)\n",
           buffer, part);
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 7, .image_height = 5};
    cl_mem image = MAKE(clCreateImage, context, CL_MEM_READ_ONLY, &format, &shape, NULL);
    printf("clCreateImage(*image_format={image_channel_order=CL_RGBA, "
           "image_channel_data_type=CL_FLOAT}, image_desc={image_type=CL_MEM_OBJECT_IMAGE2D, "
           "image_width=7, image_height=5, image_depth=0, *) = %p (CL_SUCCESS)\n",
           image);

    const char *text = source;
    cl_program program = MAKE(clCreateProgramWithSource, context, 1, &text, NULL);
    printf("clCreateProgramWithSource(context=%p, count=1, strings=*<%zu bytes, hash *>*, "
           "lengths=NULL) = %p (CL_SUCCESS)\n",
           context, strlen(source), program);
    CHECK(clBuildProgram(program, 1, &device, "-DPUBLIC_OPTION=1", NULL, NULL));
    printf("clBuildProgram(program=%p, num_devices=1, device_list=[%p], "
           "options=\"-DPUBLIC_OPTION=1\", pfn_notify=NULL, user_data=NULL) = CL_SUCCESS\n",
           program, device);
    char copy[sizeof source];
    CHECK(clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof copy, copy, NULL));
    printf("clGetProgramInfo(program=%p, param_name=CL_PROGRAM_SOURCE, *\n", program);
    cl_kernel kernel = MAKE(clCreateKernel, program, "scale");
    printf("clCreateKernel(program=%p, kernel_name=\"scale\") = %p (CL_SUCCESS)\n", program,
           kernel);

    cl_int by = 0x1234abcd;
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    printf("clSetKernelArg(kernel=%p, arg_index=0, arg_size=8, arg_value=0x%016lx) = CL_SUCCESS\n",
           kernel, buffer);
    CHECK(clSetKernelArg(kernel, 1, sizeof by, &by));
    puts("clSetKernelArg(*, arg_index=1, arg_size=4, arg_value=0x1234abcd) = CL_SUCCESS");
    CHECK(clSetKernelArg(kernel, 2, 128, NULL));
    puts("clSetKernelArg(*, arg_index=2, arg_size=128, arg_value=NULL) = CL_SUCCESS");
    CHECK(clSetKernelArg(kernel, 3, sizeof contents, contents));
    puts("clSetKernelArg(*, arg_index=3, arg_size=64, *) = CL_SUCCESS");

    size_t offset[] = {1, 2, 3}, global[] = {8, 6, 4}, group[] = {4, 3, 2};
    cl_event events[2];
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 3, offset, global, group, 0, NULL, &events[0]));
    printf("clEnqueueNDRangeKernel(command_queue=%p, kernel=%p, work_dim=3, "
           "global_work_offset=[1, 2, 3], global_work_size=[8, 6, 4], local_work_size=[4, 3, 2], "
           "num_events_in_wait_list=0, event_wait_list=NULL, event=>%p) = CL_SUCCESS\n",
           queue, kernel, events[0]);
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 8, 16, contents, 1, events, &events[1]));
    printf("clEnqueueWriteBuffer(command_queue=%p, buffer=%p, blocking_write=true, offset=8, "
           "size=16, ptr=%p, num_events_in_wait_list=1, event_wait_list=[%p], event=>%p) = "
           "CL_SUCCESS\n",
           queue, buffer, contents, events[0], events[1]);
    cl_event event = events[1];
    CHECK(clEnqueueFillBuffer(queue, buffer, contents, 16, 0, 64, 1, &event, &event));
    printf("clEnqueueFillBuffer(*, event_wait_list=[%p], event=>%p) = CL_SUCCESS\n", events[1],
           event);
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 64, contents, 1, &event, NULL));
    printf("clEnqueueReadBuffer(*, event_wait_list=[%p], event=*NULL) = CL_SUCCESS\n", event);
    CHECK(clWaitForEvents(2, events));
    printf("clWaitForEvents(num_events=2, event_list=[%p, %p]) = CL_SUCCESS\n", events[0],
           events[1]);
}

static void sources(void) {
    cl_context context = open_device().context;
    const char *texts[] = {"kernel void a() {}", "kernel void b() {}", "kernel void a() {}!"};
    size_t length = strlen(texts[0]);
    for (size_t i = 0; i < COUNT(texts); i++)
        MAKE(clCreateProgramWithSource, context, 1, &texts[i], i == 2 ? &length : NULL);
}

#define REFUSED(call) printf("%s %d\n", #call, call)
#define NOT_MADE(function, ...)                                                                    \
    do {                                                                                           \
        cl_int status = 0;                                                                         \
        REQUIRE(!function(__VA_ARGS__, NULL) && !function(__VA_ARGS__, &status));                  \
        printf("%s( %d\n%s( %d\n", #function, status, #function, status);                          \
    } while (0)

// Prints each call and its status. The driver refuses before it follows the pointers.
static void refused(void) {
    Device device = open_device();
    cl_command_queue queue = make_queue(device, 0);
    Increment increment = make_increment(device);
    cl_kernel kernel = increment.kernel;
    void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t one = 1;
    cl_event event = unreadable, none = NULL;

    REFUSED(clGetPlatformIDs(0, NULL, NULL));
    REFUSED(clGetDeviceIDs(device.platform, CL_DEVICE_TYPE_ALL, 0, unreadable, unreadable));
    REFUSED(clGetDeviceInfo(NULL, CL_DEVICE_NAME, 256, unreadable, unreadable));
    REFUSED(clGetDeviceInfo(device.device, 0x7fff, 256, unreadable, NULL));
    NOT_MADE(clCreateContext, NULL, 0, NULL, NULL, NULL);
    NOT_MADE(clCreateCommandQueue, NULL, NULL, 0);
    NOT_MADE(clCreateCommandQueueWithProperties, NULL, NULL, unreadable);
    NOT_MADE(clCreateBuffer, device.context, 0, 0, NULL);
    NOT_MADE(clCreateImage, NULL, 0, unreadable, unreadable, NULL);
    NOT_MADE(clCreateProgramWithSource, device.context, 0, NULL, NULL);
    NOT_MADE(clCreateProgramWithSource, NULL, 3, unreadable, unreadable);
    NOT_MADE(clCreateKernel, increment.program, NULL);
    NOT_MADE(clCreateKernel, increment.program, "absent");
    NOT_MADE(clCreateKernel, NULL, unreadable);
    REFUSED(clBuildProgram(NULL, 5, unreadable, unreadable, NULL, NULL));
    REFUSED(clSetKernelArg(NULL, 0, 8, unreadable));
    REFUSED(clSetKernelArg(kernel, 99, (size_t)-1, unreadable));
    REFUSED(clEnqueueNDRangeKernel(NULL, NULL, 3, unreadable, unreadable, NULL, 0, NULL, &event));
    REFUSED(clEnqueueNDRangeKernel(queue, kernel, -1, NULL, &one, NULL, 0, NULL, &event));
    REFUSED(clEnqueueFillBuffer(queue, increment.buffer, &one, 4, 0, 4, 2, NULL, &event));
    REFUSED(clEnqueueMarkerWithWaitList(queue, 1, &none, &event));
    REFUSED(clEnqueueMarkerWithWaitList(NULL, -1, unreadable, unreadable));
    REFUSED(clEnqueueMarker(queue, NULL));
    REFUSED(clEnqueueReadBuffer(queue, increment.buffer, CL_TRUE, 0, 99, &one, 0, NULL, &event));
    REFUSED(clWaitForEvents(1, NULL));
    REFUSED(clGetEventInfo(NULL, CL_EVENT_REFERENCE_COUNT, 4, unreadable, NULL));
    REFUSED(clGetEventProfilingInfo(NULL, CL_PROFILING_COMMAND_END, 8, unreadable, NULL));
    REFUSED(clGetCommandQueueInfo(NULL, CL_QUEUE_PROPERTIES, 8, unreadable, NULL));
    REFUSED(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, 1, &one, NULL));
    REFUSED(clFinish(NULL));
    REFUSED(clReleaseEvent(NULL));
    REQUIRE(event == unreadable && one == 1);
}

MAIN_OF(SCENARIO(decoded), SCENARIO(sources), SCENARIO(refused))
