// An OpenCL layer that changes the driver below it, as variables say.
//   PCI_DOMAIN: its device is at that domain, in hexadecimal, and 03:00.0.
//   DEFERS: as with NVIDIA's, a command has times of zero until it has ended, and is queued only
//           once the user event before it is complete.
//   VARIES: each query of a command's end gives a later time.
#include "opencl_client.h"
#include <CL/cl_ext.h>
#include <CL/cl_layer.h>
#include <stdatomic.h>

static const cl_icd_dispatch *below;
static atomic_int has_opened_gate, queries;

static cl_int answer(const void *from, size_t bytes, void *value, size_t *size) {
    if (value)
        memcpy(value, from, bytes);
    if (size)
        *size = bytes;
    return CL_SUCCESS;
}

static cl_int device_info(cl_device_id device, cl_device_info query, size_t capacity, void *value,
                          size_t *size) {
    static const char EXTENSIONS[] = "cl_khr_pci_bus_info";
    const char *domain = getenv("PCI_DOMAIN");
    if (domain && query == CL_DEVICE_EXTENSIONS)
        return answer(EXTENSIONS, sizeof EXTENSIONS, value, size);
    if (domain && query == CL_DEVICE_PCI_BUS_INFO_KHR) {
        cl_uint address[] = {strtoul(domain, NULL, 16), 3, 0, 0};
        return answer(address, sizeof address, value, size);
    }
    return below->clGetDeviceInfo(device, query, capacity, value, size);
}

static cl_int open_gate(cl_event event, cl_int status) {
    has_opened_gate = 1;
    return below->clSetUserEventStatus(event, status);
}

static cl_int profiling_info(cl_event event, cl_profiling_info query, size_t capacity, void *value,
                             size_t *size) {
    int is_late = getenv("DEFERS") && has_opened_gate && query == CL_PROFILING_COMMAND_QUEUED;
    query = is_late ? CL_PROFILING_COMMAND_SUBMIT : query;
    cl_int status = below->clGetEventProfilingInfo(event, query, capacity, value, size);
    if (status != CL_SUCCESS && getenv("DEFERS"))
        return answer(&(cl_ulong){0}, sizeof(cl_ulong), value, size);
    if (status == CL_SUCCESS && getenv("VARIES") && query == CL_PROFILING_COMMAND_END)
        *(cl_ulong *)value += 10 * ++queries;
    return status;
}

static void fill(const cl_icd_dispatch *next, cl_icd_dispatch *ours) {
    below = next;
    ours->clGetDeviceInfo = device_info;
    ours->clSetUserEventStatus = open_gate;
    ours->clGetEventProfilingInfo = profiling_info;
}

#include "routes/layer.h"
