// An OpenCL layer that sets the slot SLOT of the driver's own table to null, before the program
// gets the platform.
#include "opencl_client.h"
#include <CL/cl_layer.h>
#include <stdint.h>
#include <sys/mman.h>

static const cl_icd_dispatch *below;

static cl_int get_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    CHECK(below->clGetPlatformIDs(room, platforms, count));
    cl_icd_dispatch *table = *(cl_icd_dispatch **)platforms[0];
    uintptr_t page = (uintptr_t)&table->SLOT & -getpagesize();
    CHECK(mprotect((void *)page, getpagesize(), PROT_READ | PROT_WRITE));
    table->SLOT = NULL;
    return CL_SUCCESS;
}

static void fill(const cl_icd_dispatch *next, cl_icd_dispatch *ours) {
    below = next;
    ours->clGetPlatformIDs = get_platforms;
}

#include "routes/layer.h"
