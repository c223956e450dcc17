// host STEP...: runs plugins. A step is NAME=VALUE to set a variable, or one of these and a path:
// `run` opens the plugin and calls its `main`, `deep` does so with RTLD_DEEPBIND, `load` only opens
// it that way, and `once` runs it and closes it again.
#include "way.h"

int main(int argc, char **argv) {
    for (char **step = argv + 1; step < argv + argc; step++) {
        if (strchr(*step, '=')) {
            putenv(*step);
            continue;
        }
        const char *verb = *step++;
        bool only_loads = strcmp(verb, "load") == 0;
        bool is_deep = only_loads || strcmp(verb, "deep") == 0;
        void *plugin = dlopen(*step, RTLD_LAZY | (is_deep ? RTLD_DEEPBIND : 0));
        REQUIRE(plugin);
        REQUIRE(only_loads || ((int (*)(void))dlsym(plugin, "main"))() == 0);
        REQUIRE(strcmp(verb, "once") != 0 || dlclose(plugin) == 0);
    }
}
