// Counts each device's failures, and how many of them each thread has heard of.
#include "shim/hip/failures.h"

#include "shim/hsa/chips.h"

static struct {
    atomic_uint count, lasting;
    atomic_bool unreported;
} failures[MOST_CHIPS];
static atomic_bool any;

// A wait for an event may have been for another device, so it does not use up what that device's own waits report.
static __thread struct {
    unsigned for_sure, at_all;
} heard[MOST_CHIPS];

void hip_note_failure(int device, bool lasts) {
    failures[device].lasting += lasts;
    failures[device].count++;
    failures[device].unreported = true;
    any = true;
}

void hip_failure_is_over(int device) { failures[device].lasting--; }

static bool take(int device, bool for_sure) {
    if (device < 0 || device >= MOST_CHIPS || (!failures[device].lasting && !failures[device].unreported))
        return false;
    unsigned count = failures[device].count;
    if (count == (for_sure ? heard[device].for_sure : heard[device].at_all))
        return false;
    heard[device].at_all = count;
    if (for_sure) {
        heard[device].for_sure = count;
        failures[device].unreported = false;
    }
    return true;
}

static int device_of(const void *memory) {
    hipPointerAttribute_t attributes;
    bool known = memory && HIP(hipPointerGetAttributes)(&attributes, memory) == hipSuccess;
    return known && attributes.type == hipMemoryTypeDevice ? attributes.device : -1;
}

bool hip_take_failure(struct waited waited) {
    if (!UNLIKELY(any))
        return false;
    int device = -1;
    if (waited.stream && waited.stream != hipStreamLegacy && waited.stream != hipStreamPerThread)
        HIP(hipStreamGetDevice)(waited.stream, &device);
    else
        HIP(hipGetDevice)(&device);
    bool failed = take(device, true);
    failed |= take(device_of(waited.source), true);
    for (device = 0; waited.for_event && device < MOST_CHIPS; device++)
        failed |= take(device, false);
    return failed;
}
