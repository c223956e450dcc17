/* xputrace.h: name parts of your program in its trace, and pause or resume the recording.
 *
 * For C and C++. There is nothing to link. Without the tracer, each function tests one word and
 * returns. A name is read during the call, and need not outlive it.
 * Define XPUTRACE_DISABLE to compile all of it away.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef XPUTRACE_H
#define XPUTRACE_H

#include <stdint.h>

#ifdef __cplusplus
#define XPUTRACE_NULL_ __null
#define XPUTRACE_CAST_(type, value) reinterpret_cast<type>(value)
extern "C" {
#else
#define XPUTRACE_NULL_ 0
#define XPUTRACE_CAST_(type, value) ((type)(value))
#endif

/* Begins a range on this thread. Ranges nest. */
static __inline void xputrace_range_begin(const char *name);
/* Ends the innermost range that this thread began with xputrace_range_begin. */
static __inline void xputrace_range_end(void);
/* Begins a range that may overlap others, and that any thread may end. */
static __inline uint64_t xputrace_range_start(const char *name);
/* Ends the range for which xputrace_range_start returned this. */
static __inline void xputrace_range_stop(uint64_t range);
/* Marks this instant. */
static __inline void xputrace_mark(const char *name);
/* Stops recording in all threads of this process. Pauses do not nest. */
static __inline void xputrace_pause(void);
static __inline void xputrace_resume(void);

/* What follows is not for direct use, except for the C++ class at the end. */

#if defined(__linux__) && defined(__x86_64__) && defined(__GNUC__) && !defined(XPUTRACE_DISABLE)

#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>

struct xputrace_functions_ {
    void (*begin)(const char *);
    void (*end)(void);
    uint64_t (*start)(const char *);
    void (*stop)(uint64_t);
    void (*mark)(const char *);
    void (*pause)(void);
    void (*resume)(void);
};

/* Weak, so that a C library which keeps these in libdl asks for no linking either. */
static void *xputrace_dlopen_(const char *, int) __attribute__((weakref("dlopen")));
static void *xputrace_dlsym_(void *, const char *) __attribute__((weakref("dlsym")));

__attribute__((noinline, cold, unused)) static void *xputrace_find_(void) {
    void *found;
    /* A weak symbol that C refers to is fixed at zero when a non-PIE program is linked. */
    __asm__(".weak xputrace_functions_1\n\t"
            "mov{q xputrace_functions_1@GOTPCREL(%%rip), %0"
            "| %0, QWORD PTR xputrace_functions_1@GOTPCREL[rip]}"
            : "=r"(found));
    /* Some linkers do that even so, and a tracer that is a loader's layer is not preloaded. */
    if (!found && xputrace_dlopen_ && xputrace_dlsym_ && getenv("XPUTRACE_OUTPUT")) {
        int saved = errno;
        const char *path = getauxval(AT_SECURE) ? XPUTRACE_NULL_ : getenv("XPUTRACE_LIBRARY");
        void *scope = path ? xputrace_dlopen_(path, 1 /* RTLD_LAZY */) : XPUTRACE_NULL_;
        found = xputrace_dlsym_(scope, "xputrace_functions_1");
        errno = saved;
    }
    return found;
}

static __inline const struct xputrace_functions_ *xputrace_tracer_(void) {
    static uintptr_t known = 1; /* until it has been looked for */
    uintptr_t found = __atomic_load_n(&known, __ATOMIC_ACQUIRE);
    if (__builtin_expect(found != 0, 0) && found == 1) {
        found = XPUTRACE_CAST_(uintptr_t, xputrace_find_());
        __atomic_store_n(&known, found, __ATOMIC_RELEASE);
    }
    return XPUTRACE_CAST_(const struct xputrace_functions_ *, found);
}

#define XPUTRACE_CALL_(call)                                                                       \
    const struct xputrace_functions_ *tracer = xputrace_tracer_();                                 \
    if (tracer)                                                                                    \
    call

#else
#define XPUTRACE_CALL_(call)
#endif

static __inline void xputrace_range_begin(const char *name) {
    XPUTRACE_CALL_(tracer->begin(name));
    (void)name;
}

static __inline void xputrace_range_end(void) { XPUTRACE_CALL_(tracer->end()); }

static __inline uint64_t xputrace_range_start(const char *name) {
    XPUTRACE_CALL_(return tracer->start(name));
    (void)name;
    return 0;
}

static __inline void xputrace_range_stop(uint64_t range) {
    XPUTRACE_CALL_(tracer->stop(range));
    (void)range;
}

static __inline void xputrace_mark(const char *name) {
    XPUTRACE_CALL_(tracer->mark(name));
    (void)name;
}

static __inline void xputrace_pause(void) { XPUTRACE_CALL_(tracer->pause()); }

static __inline void xputrace_resume(void) { XPUTRACE_CALL_(tracer->resume()); }

#undef XPUTRACE_CALL_
#undef XPUTRACE_CAST_
#undef XPUTRACE_NULL_

#ifdef __cplusplus
}

namespace xputrace {

/* A range that ends with its scope. */
class Range {
  public:
    explicit Range(const char *name) { xputrace_range_begin(name); }
    ~Range() { xputrace_range_end(); }

  private:
    Range(const Range &);
    Range &operator=(const Range &);
};

} /* namespace xputrace */
#endif

#endif
