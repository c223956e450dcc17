// plugin_host PLUGIN: links no loader. Opens the plugin privately, runs it and closes it, twice.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int round = 0; round < 2 && argc == 2; round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        if (!plugin) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        ((void (*)(void))dlsym(plugin, "plugin_run"))();
        dlclose(plugin);
    }
}
