// What the timing loop in harness.c shares with each API's workloads.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define KERNEL_NAME "scale_rows"

enum { LAUNCHES_PER_BATCH = 256 };

// One kind of loop. Each thread makes its own state, and then runs batches on it.
struct mode {
    const char *name;
    const char *repeated_call;
    void *(*create_state)(void);
    // Returns how many operations, calls or launches, it made.
    uint64_t (*run_batch)(void *state);
};

// Each API defines these. The list of modes ends with an empty one.
extern const struct mode MODES[];
extern const char FIRST_CALL[];
void make_first_call(void);
// Returns the device's name.
const char *open_device(void);

// What a thread did, warm-up included, for comparison with a trace.
struct tally {
    uint64_t calls;
    uint64_t repeated_calls;
    uint64_t kernels;
    uint64_t barriers;
};
extern _Thread_local struct tally tally;

_Noreturn void fail(const char *what, long status);
void *allocate_zeroed(size_t bytes);

static inline void *required(void *found) {
    if (found == NULL) {
        fail("a lookup", 0);
    }
    return found;
}

// Counts an API call, and ends the program if it failed. Success is zero in both APIs.
static inline void count_call(const char *what, long status) {
    tally.calls++;
    if (status != 0) {
        fail(what, status);
    }
}
#define CALL(call) count_call(#call, (call))

static inline uint64_t count_batch_of_launches(uint64_t repeated_calls) {
    tally.repeated_calls += repeated_calls;
    tally.kernels += LAUNCHES_PER_BATCH;
    return LAUNCHES_PER_BATCH;
}
