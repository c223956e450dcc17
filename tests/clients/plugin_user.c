// Is linked to the plugin, which therefore starts before the tracer and ends after it.
#include <stdlib.h>

void plugin_run(void);

__attribute__((destructor)) static void on_unload(void) { plugin_run(); }

int main(void) {
    atexit(plugin_run);
    plugin_run();
}
