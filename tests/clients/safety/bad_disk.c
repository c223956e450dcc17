// Makes numbered calls while the trace's disk goes wrong.
#define _GNU_SOURCE
#include "disk.h"
#include "numbers.h"
#include "scenarios.h"
#include <pthread.h>
#include <sys/resource.h>
#include <time.h>

// More than a ring holds.
#ifndef MANY
#define MANY 200000
#endif

static void hangs_from_start(void) {
    disk_hangs = true;
    call_numbers(0, MANY);
}

static void *call_once(void *number) {
    call_number((size_t)number);
    return NULL;
}

// A second thread needs a new ring meanwhile.
static void hangs_for_a_while(void) {
    call_number(0);
    disk_hangs = true;
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, call_once, (void *)1) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
    call_numbers(2, MANY);
    disk_hangs = false;
    puts("recovered");
    getchar();
}

static void hangs_for_good(void) {
    call_number(0);
    disk_hangs = true;
    call_numbers(1, MANY);
}

static void hangs_at_exit(void) {
    call_numbers(0, 10);
    disk_hangs = true;
}

static void limit_file_size(rlim_t bytes) {
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}) == 0);
}

// The numbers are scattered, so that they take room.
static void call_scattered(size_t first) {
    for (size_t i = first; i < MANY; i++)
        call_number((size_t)random() << 31 | random());
}

static void fills(void) {
    call_number(0);
    disk_is_full = true;
    call_scattered(1);
}

static void is_limited_from_start(void) {
    limit_file_size(300000);
    call_scattered(0);
}

static void is_limited_later(void) {
    call_number(0);
    limit_file_size(300000);
    call_scattered(1);
}

static void goes_on_when_told(void) {
    call_number(0);
    puts("waiting");
    getchar();
    call_numbers(1, MANY);
    puts("done");
    getchar();
}

static void crashes(void) {
    call_numbers(0, MANY);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    *(volatile int *)NULL = 0;
}

static void waits_for_sync(void) {
    call_number(0);
    while (!syncing_thread)
        usleep(1000);
    REQUIRE(syncing_thread != getpid());
}

// Rust's standard library panics if this clock fails, which stands in for a bug in the tracer.
static atomic_bool clock_fails;

int clock_gettime(clockid_t clock, struct timespec *time) {
    return syscall(SYS_clock_gettime, clock_fails && clock == CLOCK_MONOTONIC ? 1000 : clock, time);
}

static void panics_at_start(void) {
    clock_fails = true;
    call_numbers(0, MANY);
}

static void panics_later(void) {
    call_numbers(0, 10);
    clock_fails = true;
    call_numbers(10, MANY);
    clock_fails = false;
}

MAIN_OF(SCENARIO(hangs_from_start), SCENARIO(hangs_for_a_while), SCENARIO(hangs_for_good),
        SCENARIO(hangs_at_exit), SCENARIO(fills), SCENARIO(is_limited_from_start),
        SCENARIO(is_limited_later), SCENARIO(goes_on_when_told), SCENARIO(crashes),
        SCENARIO(waits_for_sync), SCENARIO(panics_at_start), SCENARIO(panics_later))
