// For LD_AUDIT: the dynamic linker does not find the library that HIDDEN names.
#define _GNU_SOURCE
#include <link.h>
#include <string.h>

unsigned la_version(unsigned version) { return version; }

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage) {
    (void)cookie;
    return stage != LA_SER_ORIG && strstr(name, HIDDEN) ? "/nonexistent" : (char *)name;
}
