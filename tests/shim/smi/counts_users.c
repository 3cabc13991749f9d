// Stands in for rocm-smi, and counts the questions that come while nobody has it started. In the real one, those race
// with another thread's shut-down.
#include <stdint.h>

int questions[2]; // without a user, and with one
static int users;

int rsmi_init(uint64_t flags) {
    (void)flags;
    users++;
    return 0;
}

int rsmi_shut_down(void) {
    users--;
    return 0;
}

int rsmi_num_monitor_devices(uint32_t *count) {
    questions[users > 0]++;
    *count = 0;
    return 0;
}
