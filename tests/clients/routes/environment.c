// Prints where Level Zero's loader and static stub are told to find their libraries.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    return !getenv("ZEL_LIBRARY_PATH") || fputs(getenv("ZEL_LIBRARY_PATH"), stdout) < 0;
}
