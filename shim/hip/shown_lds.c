// Who is shown the larger LDS. Anyone may launch with it, whatever the queries said.
#include "shim/choosers.h"
#include "shim/hip/hip.h"

static uint32_t size_if_live(int device) {
    const struct gpu *gpu = hip_device_gpu(device);
    return gpu && packet_hook_is_live() ? gpu->chip->shown_lds : 0;
}

uint32_t hip_usable_lds(int device) {
    uint32_t size = size_if_live(device);
    return size > hip_own_lds(device) && !hip_prove_hook(device) ? 0 : size;
}

uint32_t hip_shown_lds(int device) {
    bool is_hidden =
        size_if_live(device) > hip_own_lds(device) && (settings()->shows_real_lds || is_in_chooser(HOOK_CALLER(hip)));
    return is_hidden ? 0 : hip_usable_lds(device);
}

// XLA asks for the size of a multiprocessor, and then twice for that of a block. By the first answer it sizes its own
// sorts and fusions. Only the second limits Triton's kernels, which have no smaller form.
//
// Either size is one that launches may use. So under another order a sort spills, or XLA refuses what it refuses
// without the shim; no result changes.
uint32_t hip_shown_lds_attribute(hipDeviceAttribute_t which, int device) {
    static THREAD_LOCAL int budget_comes_for = -1; // a device
    uint32_t shown = hip_shown_lds(device);
    if (shown <= hip_own_lds(device) || !caller_is_xla())
        return shown;
    bool is_budget = budget_comes_for == device && which == hipDeviceAttributeMaxSharedMemoryPerBlock;
    budget_comes_for = which == hipDeviceAttributeMaxSharedMemoryPerMultiprocessor ? device : -1;
    return is_budget ? 0 : shown;
}
