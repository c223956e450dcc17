// Usage: PROGRAM MODE THREADS OPERATIONS MILLISECONDS
//
// Each thread runs batches until it has made OPERATIONS or MILLISECONDS have passed. The modes
// `no-call` and `one-call` run no loop. Prints what was done as one line of JSON.
#include "harness.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

_Thread_local struct tally tally;

struct loop {
    const struct mode *mode;
    uint64_t operation_limit;
    uint64_t millisecond_limit;
    pthread_barrier_t ready;
};

struct outcome {
    struct tally tally;
    uint64_t operations;
    uint64_t loop_nanos;
};

struct worker {
    pthread_t thread;
    struct loop *loop;
    struct outcome outcome;
};

void fail(const char *what, long status) {
    fprintf(stderr, "%s failed with %ld\n", what, status);
    exit(1);
}

void *allocate_zeroed(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (memory == NULL) {
        fail("calloc", 0);
    }
    return memory;
}

static uint64_t now_nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct loop *loop = worker->loop;
    void *state = loop->mode->create_state();
    // Some drivers compile a kernel at its first launch.
    loop->mode->run_batch(state);
    pthread_barrier_wait(&loop->ready);

    uint64_t operations = 0;
    uint64_t elapsed = 0;
    uint64_t start = now_nanos();
    while (operations < loop->operation_limit && elapsed / 1000000 < loop->millisecond_limit) {
        operations += loop->mode->run_batch(state);
        elapsed = now_nanos() - start;
    }
    worker->outcome = (struct outcome){tally, operations, elapsed};
    return NULL;
}

static struct outcome run_on_threads(struct loop *loop, unsigned threads) {
    struct worker *workers = allocate_zeroed(threads * sizeof *workers);
    pthread_barrier_init(&loop->ready, NULL, threads);
    for (unsigned i = 0; i < threads; i++) {
        workers[i].loop = loop;
        int status = pthread_create(&workers[i].thread, NULL, work, &workers[i]);
        if (status != 0) {
            fail("pthread_create", status);
        }
    }
    struct outcome sum = {.tally = tally};
    for (unsigned i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        const struct outcome *part = &workers[i].outcome;
        sum.tally.calls += part->tally.calls;
        sum.tally.repeated_calls += part->tally.repeated_calls;
        sum.tally.kernels += part->tally.kernels;
        sum.tally.barriers += part->tally.barriers;
        sum.operations += part->operations;
        sum.loop_nanos += part->loop_nanos;
    }
    free(workers);
    return sum;
}

static int report(const char *device, const char *repeated_call, struct outcome outcome) {
    printf("{\"device\": \"%s\", \"kernel\": \"" KERNEL_NAME "\", \"repeated_call\": \"%s\", "
           "\"calls\": %" PRIu64 ", \"repeated_calls\": %" PRIu64 ", \"kernels\": %" PRIu64
           ", \"barriers\": %" PRIu64 ", \"operations\": %" PRIu64 ", \"loop_nanos\": %" PRIu64
           "}\n",
           device, repeated_call, outcome.tally.calls, outcome.tally.repeated_calls,
           outcome.tally.kernels, outcome.tally.barriers, outcome.operations, outcome.loop_nanos);
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: %s MODE THREADS OPERATIONS MILLISECONDS\n", argv[0]);
        return 2;
    }
    if (strcmp(argv[1], "no-call") == 0) {
        return report("", FIRST_CALL, (struct outcome){0});
    }
    make_first_call();
    if (strcmp(argv[1], "one-call") == 0) {
        return report("", FIRST_CALL, (struct outcome){.tally = {.calls = 1, .repeated_calls = 1}});
    }
    for (const struct mode *mode = MODES; mode->name != NULL; mode++) {
        if (strcmp(argv[1], mode->name) == 0) {
            struct loop loop = {
                .mode = mode,
                .operation_limit = strtoull(argv[3], NULL, 10),
                .millisecond_limit = strtoull(argv[4], NULL, 10),
            };
            const char *device = open_device();
            unsigned threads = (unsigned)strtoul(argv[2], NULL, 10);
            return report(device, mode->repeated_call, run_on_threads(&loop, threads));
        }
    }
    fprintf(stderr, "%s has no mode %s\n", argv[0], argv[1]);
    return 2;
}
