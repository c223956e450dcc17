// Preloaded, it makes the software driver fail to start under the old switch for tracing.
#include <stdlib.h>

__attribute__((constructor)) static void plant(void) {
    if (getenv("ZET_ENABLE_API_TRACING_EXP"))
        setenv("ZE_SOFTWARE_FAIL", "zeInit=0x78000001", 1);
    else
        unsetenv("ZE_SOFTWARE_FAIL");
}
