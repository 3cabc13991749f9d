// Keeps HIP from refusing kernels with `printf` or `assert`: see shim/hsa/hostcalls.h.
//
// In the copy of the metadata that HIP reads, the argument for its buffer gets a kind of the same length, for which HIP
// always passes 0.
#include "shim/hsa/hostcalls.h"

#include <stdlib.h>
#include <string.h>

#include "shim/hip/hip.h"

// In MessagePack: the key and its value, as short strings.
static const char kind[] = "\xab.value_kind\xb6hidden_hostcall_buffer";
static const char stand_in[] = "\xab.value_kind\xb6hidden_global_offset_x";
_Static_assert(sizeof kind == sizeof stand_in, "the metadata must keep its size");

static unsigned chips_without_atomics(void) {
    unsigned count = 0;
    for (const struct chip *chip = chips; chip < chips + chip_count; chip++)
        count += chip->lacks_pcie_atomics;
    return count;
}

// HIP reads an object once for each device, and does not tell comgr which. It is the current one, unless HIP loads
// everything as it starts; then it must not be called either.
static bool is_for_chip_without_atomics(void) {
    if (chips_without_atomics() == chip_count)
        return true;
    const char *defers = getenv("HIP_ENABLE_DEFERRED_LOADING");
    const struct gpu *gpu = loading_module || !defers || strtol(defers, NULL, 10) ? hip_current_gpu() : NULL;
    return gpu && gpu->chip->lacks_pcie_atomics;
}

// The packet hook must be able to find the argument.
static bool is_readable(const void *image, size_t size) {
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(image, size, &refusal);
    if (object)
        emu_object_close(object);
    return object;
}

char *hide_hostcalls(const char *image, size_t size) {
    if (!image || !packet_hook_is_live() || !settings()->hostcalls || !chips_without_atomics() ||
        !comgr_caller_is_hip() || !is_readable(image, size) || !memmem(image, size, kind, strlen(kind)) ||
        !is_for_chip_without_atomics())
        return NULL;
    char *copy = malloc(size);
    if (!copy)
        return NULL;
    memcpy(copy, image, size);
    for (char *at = copy; (at = memmem(at, copy + size - at, kind, strlen(kind)));)
        memcpy(at, stand_in, sizeof stand_in - 1);
    hostcalls_are_hidden = true;
    return copy;
}
