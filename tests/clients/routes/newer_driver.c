// An OpenCL layer that gives the driver below it Intel's USM copy, and command buffers 0.9.5.
#include "way.h"
#include <CL/cl_layer.h>

enum { CURRENT = CL_MAKE_VERSION(0, 9, 5) };

static const cl_icd_dispatch *below;
static cl_int (*real_copy)();
static bool is_draft;

static cl_int copy_memory(cl_command_queue queue, cl_bool blocks, void *to, const void *from,
                          size_t size, cl_uint count, const cl_event *waits, cl_event *event) {
    return below->clEnqueueSVMMemcpy(queue, blocks, to, from, size, count, waits, event);
}

static cl_int record_copy(void *commands, void *queue, void *properties, cl_mem from, cl_mem to,
                          size_t from_offset, size_t to_offset, size_t size, cl_uint count,
                          void *waits, void *point, void *handle) {
    REQUIRE(properties == NULL);
    return real_copy(commands, queue, from, to, from_offset, to_offset, size, count, waits, point,
                     handle);
}

static cl_int device_info(cl_device_id device, cl_device_info query, size_t capacity, void *value,
                          size_t *size) {
    cl_int status = below->clGetDeviceInfo(device, query, capacity, value, size);
    cl_name_version *extensions = query == CL_DEVICE_EXTENSIONS_WITH_VERSION ? value : NULL;
    for (size_t i = 0; extensions && i < capacity / sizeof *extensions; i++) {
        if (strcmp(extensions[i].name, "cl_khr_command_buffer") == 0 &&
            extensions[i].version < CURRENT) {
            extensions[i].version = CURRENT;
            is_draft = true;
        }
    }
    return status;
}

static void *find(cl_platform_id platform, const char *name) {
    void *real = below->clGetExtensionFunctionAddressForPlatform(platform, name);
    if (strcmp(name, "clCommandCopyBufferKHR") == 0) {
        cl_device_id device;
        cl_name_version extensions[100] = {0};
        CHECK(below->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
        CHECK(device_info(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof extensions, extensions,
                          NULL));
        real_copy = real;
        return is_draft ? record_copy : real;
    }
    return strcmp(name, "clEnqueueMemcpyINTEL") == 0 ? copy_memory : real;
}

static void fill(const cl_icd_dispatch *next, cl_icd_dispatch *ours) {
    below = next;
    ours->clGetDeviceInfo = device_info;
    ours->clGetExtensionFunctionAddressForPlatform = find;
}

#include "layer.h"
