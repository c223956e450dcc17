// An OpenCL driver that does FAULT when the loader asks it for a function.
#include <signal.h>
#include <unistd.h>

void *clGetExtensionFunctionAddress(const char *name) {
    (void)name;
    FAULT;
    return NULL;
}
