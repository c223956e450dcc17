// Prints what each lookup of the names in NAMES finds. It can be a program or a plugin.
#include "way.h"

// A plugin's own symbol is found only if the lookup knows its caller.
int probe_marker;

static void report(const char *how, const char *name, void *found) {
    const char *error = dlerror();
    // For a name that only the tracer exports, the message starts with the tracer's path.
    if (error && strcmp(how, "handle") != 0)
        error = strstr(error, "undefined symbol");
    printf("%s %s: %s, %s\n", how, name, found ? "found" : "absent", error ? error : "no error");
}

int main(void) {
    void *program = dlopen(NULL, RTLD_LAZY);
    void *opened = getenv("LOADER") ? dlopen(getenv("LOADER"), RTLD_LAZY) : NULL;
    for (char *name = strtok(strdup(getenv("NAMES")), " "); name; name = strtok(NULL, " ")) {
        report("default", name, dlsym(RTLD_DEFAULT, name));
        report("next", name, dlsym(RTLD_NEXT, name));
        report("program", name, dlsym(program, name));
        report("versioned", name, dlvsym(RTLD_DEFAULT, name, "OPENCL_1.0"));
        report("versioned next", name, dlvsym(RTLD_NEXT, name, "OPENCL_1.0"));
        if (opened) {
            report("handle", name, dlsym(opened, name));
            report("handle", name, dlvsym(opened, name, "NO_SUCH_VERSION"));
        }
    }
    // This is found by the caller's own search path.
    printf("neighbour: %s\n", dlopen("libneighbour.so", RTLD_LAZY) ? "found" : "absent");
    return 0;
}
