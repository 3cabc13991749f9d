// Lies in front of the driver. It starts a child at ROCr's first call, and keeps the last mask of compute units.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

enum { KFD = 'K', SET_CU_MASK = 0x1a };

struct mask_request {
    uint32_t queue, bits;
    const uint32_t *mask;
};

unsigned masked_units;

int ioctl(int file, unsigned long request, void *argument) {
    static bool has_started;
    bool is_kfd = (request >> 8 & 0xff) == KFD;
    const char *command = getenv("SPY_COMMAND");
    if (is_kfd && command && !has_started) {
        has_started = true;
        if (system(command)) // NOLINT(bugprone-command-processor): a child is the point
            abort();
    }
    if (is_kfd && (request & 0xff) == SET_CU_MASK) {
        const struct mask_request *asked = argument;
        masked_units = 0;
        for (uint32_t word = 0; word < asked->bits / 32; word++)
            masked_units += __builtin_popcount(asked->mask[word]);
    }
    return ((__typeof__(ioctl) *)dlsym(RTLD_NEXT, "ioctl"))(file, request, argument);
}
