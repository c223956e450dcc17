// With `direct`, calls functions that no loader in the process has. Otherwise prints which slots
// the Level Zero loader fills, and which it leaves alone, at two versions.
#include "way.h"
#include <level_zero/ze_ddi.h>

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "direct") == 0) {
#pragma weak zeInit
#pragma weak clFinish
#pragma weak clCreateUserEvent
        cl_int status = 0;
        REQUIRE(zeInit(0) == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
        REQUIRE(clFinish(NULL) == CL_INVALID_OPERATION);
        REQUIRE(clCreateUserEvent(NULL, &status) == NULL && status == CL_INVALID_OPERATION);
        return 0;
    }
    open_loader();
    CHECK(SYMBOL(zeInit)(0));
    const ze_api_version_t versions[] = {ZE_API_VERSION_1_0, ZE_API_VERSION_CURRENT};
    for (size_t i = 0; i < COUNT(versions); i++) {
        void *slots[80];
        for (size_t slot = 0; slot < COUNT(slots); slot++)
            slots[slot] = slots;
        CHECK(SYMBOL(zeGetCommandListProcAddrTable)(versions[i], (void *)slots));
        for (size_t slot = 0; slot < COUNT(slots); slot++)
            putchar(slots[slot] == slots ? '.' : slots[slot] ? 'f' : '0');
        puts("");
    }
}
