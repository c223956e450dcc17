// Preloaded, it gives the machine another name.
#include <stdio.h>
#include <unistd.h>

int gethostname(char *name, size_t capacity) { return snprintf(name, capacity, "elsewhere") < 0; }
