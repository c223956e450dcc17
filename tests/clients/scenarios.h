// Gives a client a `main` that runs the function that its first argument names.
#pragma once

#include <stdio.h>
#include <string.h>

typedef struct {
    const char *name;
    void (*run)(void);
} Scenario;

#define SCENARIO(function)                                                                         \
    { #function, function }

#define MAIN_OF(...)                                                                               \
    int main(int argc, char **argv) {                                                              \
        setvbuf(stdout, NULL, _IOLBF, 0);                                                          \
        const Scenario scenarios[] = {__VA_ARGS__};                                                \
        for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {            \
            if (strcmp(argv[1], scenarios[i].name) == 0) {                                         \
                scenarios[i].run();                                                                \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        fputs("name a scenario\n", stderr);                                                        \
        return 2;                                                                                  \
    }
