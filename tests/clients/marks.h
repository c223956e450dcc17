// A cheap call that carries a number into the trace, and starts no thread in the driver.
#pragma once

#include "opencl_client.h"

static inline cl_platform_id first_platform(void) {
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    return platform;
}

static inline void mark(cl_platform_id platform, size_t number) {
    CHECK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, number, NULL, NULL));
}

static inline void mark_range(cl_platform_id platform, size_t first, size_t count) {
    for (size_t i = 0; i < count; i++)
        mark(platform, first + i);
}
