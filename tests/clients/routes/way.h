// Makes each call by the way that WAY names, and counts it, for comparison with a trace.
// Built with -DLINKED, it calls the symbols. LOADER names the library to open.
#pragma once

#define _GNU_SOURCE
#include "opencl_client.h"
#include <dlfcn.h>
#include <stdbool.h>

#ifndef SYMBOL_VERSION
#define SYMBOL_VERSION "OPENCL_1.0"
#endif

static void *loader;

static inline bool way_is(const char *way) {
    return getenv("WAY") && strcmp(getenv("WAY"), way) == 0;
}

static inline void open_loader(void) {
#ifndef LINKED
    bool is_global = way_is("default") || way_is("next") || way_is("versioned-next");
    int flags = is_global ? RTLD_GLOBAL : way_is("deep") ? RTLD_DEEPBIND : RTLD_LOCAL;
    loader = dlopen(getenv("LOADER"), RTLD_LAZY | flags);
    REQUIRE(loader);
#endif
}

static inline void close_loader(void) { REQUIRE(!loader || dlclose(loader) == 0); }

static inline void *look_up(const char *name) {
    void *scope = way_is("default")                            ? RTLD_DEFAULT
                  : way_is("next") || way_is("versioned-next") ? RTLD_NEXT
                                                               : loader;
    bool is_versioned = way_is("dlvsym") || way_is("versioned-next");
    void *function = is_versioned ? dlvsym(scope, name, SYMBOL_VERSION) : dlsym(scope, name);
    REQUIRE(function && dlerror() == NULL);
    return function;
}

#ifdef LINKED
#define SYMBOL(name) name
#else
#define SYMBOL(name) ((__typeof__(&name))look_up(#name))
#endif

#define COUNTED(name, function) (puts("call " #name), function)
#define VIA(name) COUNTED(name, SYMBOL(name))
