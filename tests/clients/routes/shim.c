// With SHIM defined, a library that exports OpenCL's names and passes them to a loader that it
// opens. Without, a program that opens that library and has it make two calls.
#include <dlfcn.h>
#include <stddef.h>

#ifdef SHIM
static void *find(const char *name) { return dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name); }

int clGetPlatformIDs(unsigned capacity, void **platforms, unsigned *count) {
    return ((__typeof__(&clGetPlatformIDs))find(__func__))(capacity, platforms, count);
}

int clGetPlatformInfo(void *platform, unsigned query, size_t capacity, void *value, size_t *size) {
    return ((__typeof__(&clGetPlatformInfo))find(__func__))(platform, query, capacity, value, size);
}

int run(void) {
    enum { CL_PLATFORM_NAME = 0x902 };
    void *platform;
    size_t size;
    return clGetPlatformIDs(1, &platform, NULL) ||
           clGetPlatformInfo(platform, CL_PLATFORM_NAME, 0, NULL, &size);
}
#else
int main(int count, char **arguments) {
    return count != 2 || ((int (*)(void))dlsym(dlopen(arguments[1], RTLD_NOW), "run"))();
}
#endif
