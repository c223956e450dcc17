// The loop that sets a kernel's arguments. It is a header so that each API's function is called
// directly, as a program would call it.
#pragma once

#include "harness.h"

enum { BUFFERS = 16, BUFFER_BYTES = 4096, ARGUMENTS = 6, STEPS_PER_BATCH = 1024 };

// The file that includes this one fills the buffers and defines these functions.
static void *buffers[BUFFERS];
static void *create_kernel(void);
static inline void set_argument(void *kernel, uint32_t index, size_t size, const void *value);

// The values that one launch of a layered computation would get.
struct arguments {
    void *input;
    void *weights;
    void *output;
    uint64_t offset;
    uint32_t rows;
    float scale;
};

// Buffers rotate, the offset advances, the scale drifts and the row count is unpredictable, so
// that a trace compresses about as well as a real program's, and no better.
static inline struct arguments arguments_for(uint64_t step) {
    uint64_t mixed = step * 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93u;
    return (struct arguments){
        .input = buffers[step % 3],
        .weights = buffers[3 + step % (BUFFERS - 3)],
        .output = buffers[(step + 1) % 3],
        .offset = step * 256,
        .rows = 1 + (uint32_t)(mixed >> 56),
        .scale = 1.0f + (float)(int64_t)(step / 64 % 4096) / 4096.0f,
    };
}

static inline void set_arguments(void *kernel, uint64_t step) {
    struct arguments values = arguments_for(step);
    set_argument(kernel, 0, sizeof values.input, &values.input);
    set_argument(kernel, 1, sizeof values.weights, &values.weights);
    set_argument(kernel, 2, sizeof values.output, &values.output);
    set_argument(kernel, 3, sizeof values.offset, &values.offset);
    set_argument(kernel, 4, sizeof values.rows, &values.rows);
    set_argument(kernel, 5, sizeof values.scale, &values.scale);
}

struct argument_loop {
    void *kernel;
    uint64_t step;
};

static void *create_argument_loop(void) {
    struct argument_loop *loop = allocate_zeroed(sizeof *loop);
    loop->kernel = create_kernel();
    return loop;
}

static uint64_t run_argument_batch(void *state) {
    struct argument_loop *loop = state;
    for (int i = 0; i < STEPS_PER_BATCH; i++) {
        set_arguments(loop->kernel, loop->step + i);
    }
    loop->step += STEPS_PER_BATCH;
    tally.repeated_calls += ARGUMENTS * STEPS_PER_BATCH;
    return ARGUMENTS * STEPS_PER_BATCH;
}
