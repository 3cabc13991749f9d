// Raises an OpenCL device's limits on local memory.
//
// The runtime checks a launch against two fields of its device object. One comes from a table that is built into it, so
// no answer of ROCr's changes it. Nor can it be given a smaller size, as HIP is: it lays out the `__local` arguments by
// their sizes. So the fields themselves are changed. Each is found as a run of neighbours that equal what
// clGetDeviceInfo answers for them, and is put back unless clGetDeviceInfo then gives the new value.
#include <pthread.h>
#include <string.h>

#include "shim/hsa/sight.h"
#include "shim/log.h"
#include "shim/opencl/opencl.h"

enum { CL_DEVICE_NAME = 0x102b };
enum { SEARCHED_BYTES = 1024, NEIGHBOURS = 2 }; // a device object is several times as large

// What comes before the field in the object. Each is 32 bits, and so is the part of the field that changes.
static const struct limit {
    uint32_t neighbours[NEIGHBOURS], field;
} limits[] = {
    // The banks of a memory channel, and their width. Launches are accepted by the last row, so that must be the last.
    {{0x4045, 0x4046}, CL_DEVICE_LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD},
    // The most constant arguments, and the type of local memory.
    {{0x1021, 0x1022}, CL_DEVICE_LOCAL_MEM_SIZE},
};

const struct chip *opencl_chip(opencl_getter *ask, void *device) {
    char name[128] = "";
    ask(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    name[strcspn(name, ":")] = '\0'; // as in gfx942:sramecc+:xnack-
    for (unsigned index = 0; index < chip_count; index++)
        if (!strcmp(chips[index].name, name))
            return &chips[index];
    return NULL;
}

static uint32_t number(opencl_getter *ask, void *device, uint32_t which) {
    uint64_t value = 0;
    ask(device, which, sizeof value, &value, NULL);
    return value;
}

static bool raise_to(opencl_getter *ask, void *device, const struct limit *limit, uint32_t size) {
    uint32_t before = number(ask, device, limit->field);
    if (before >= size)
        return true;
    uint32_t run[] = {number(ask, device, limit->neighbours[0]), number(ask, device, limit->neighbours[1]), before};
    uint32_t *found = before ? memmem(device, SEARCHED_BYTES, run, sizeof run) : NULL;
    if (!found || (uintptr_t)found % sizeof *found)
        return false;
    __atomic_store_n(&found[NEIGHBOURS], size, __ATOMIC_RELEASE);
    if (number(ask, device, limit->field) == size)
        return true;
    __atomic_store_n(&found[NEIGHBOURS], before, __ATOMIC_RELEASE);
    return false;
}

uint32_t opencl_raise_limit(opencl_getter *ask, void *device, const struct chip *chip) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    uint32_t size = packet_hook_is_live() ? chip->shown_lds : 0;
    if (!size)
        return 0;
    pthread_mutex_lock(&lock);
    bool raised = raise_to(ask, device, &limits[0], size) && raise_to(ask, device, &limits[1], size);
    pthread_mutex_unlock(&lock);
    if (!raised)
        log_warn_once("this OpenCL keeps its limits where the shim does not find them; programs see the real size of "
                      "local memory");
    return raised ? size : 0;
}
