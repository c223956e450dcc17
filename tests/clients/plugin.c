// A library that makes calls as it is loaded, when asked, and as late as it can.
#include "marks.h"

int __cxa_atexit(void (*handler)(void *), void *argument, void *library);

static cl_platform_id platform;
static size_t next;

static void mark_next(void *when) {
    printf("%s\n", (char *)when);
    mark(platform, next++);
}

__attribute__((constructor)) static void on_load(void) {
#ifdef LATE_HANDLER
    // Tied to no library, and older than the tracer's handler.
    __cxa_atexit(mark_next, "late handler", NULL);
#endif
    platform = first_platform();
    mark_next("constructor");
}

void plugin_run(void) { mark_next("run"); }

__attribute__((destructor)) static void on_unload(void) { mark_next("destructor"); }
