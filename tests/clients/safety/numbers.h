// A call that carries a number into the trace. The loader refuses it without loading any driver.
#pragma once

#include "opencl_client.h"
#include <errno.h>

static inline void call_number(size_t number) {
    errno = EDOM;
    REQUIRE(clGetContextInfo(NULL, 0, number, NULL, NULL) == CL_INVALID_CONTEXT && errno == EDOM);
}

static inline void call_numbers(size_t first, size_t end) {
    for (size_t number = first; number < end; number++)
        call_number(number);
}
