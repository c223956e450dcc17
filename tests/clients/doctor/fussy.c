// Preloaded, it makes the software driver fail to start while the variable CULPRIT is set.
#include <stdlib.h>

__attribute__((constructor)) static void plant(void) {
    if (getenv(CULPRIT))
        setenv("ZE_SOFTWARE_FAIL", "zeInit=0x78000001", 1);
    else
        unsetenv("ZE_SOFTWARE_FAIL");
}
