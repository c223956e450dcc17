// idle SECONDS: sleeps with a queue, and prints the percentage of one core that was used meanwhile,
// by this process and by the tracer's helper.
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "npu_client.h"

static double seconds_of(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    MUST(clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time));
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double cpu_seconds(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    FILE *children = fopen(path, "r");
    MUST(children == NULL);
    double seconds = seconds_of(0);
    for (pid_t child; fscanf(children, "%d", &child) == 1;) {
        seconds += seconds_of(child);
    }
    fclose(children);
    return seconds;
}

int main(int argc, char **argv) {
    // The helper is an orphan, which this makes our child.
    MUST(argc != 2 || prctl(PR_SET_CHILD_SUBREAPER, 1));
    Device gpu;
    MUST(zeInit(0));
    MUST(!open_device_of_type(ZE_DEVICE_TYPE_GPU, &gpu));
    new_queue(gpu);
    usleep(200000);
    double before = cpu_seconds();
    sleep(atoi(argv[1]));
    printf("%f\n", 100 * (cpu_seconds() - before) / atoi(argv[1]));
}
