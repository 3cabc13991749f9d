// Matches HIP's devices with GPUs, and decides when a size travels as a marker.
#include <string.h>

#include "shim/hip/hip.h"
#include "shim/log.h"

// HIP numbers its devices once. Threads that race to fill this write the same values.
static struct {
    const struct gpu *_Atomic gpu;
    _Atomic uint32_t own_lds;
} devices[MOST_CHIPS];
static _Atomic int device_count = -1;
static _Atomic uint32_t least_own_lds;

static int attribute(hipDeviceAttribute_t which, int device) {
    int value = 0;
    return HIP(hipDeviceGetAttribute)(&value, which, device) == hipSuccess ? value : 0;
}

// The partitions of one card share a bus id, and some cards have no UUID, so both count.
static const struct gpu *match(int device) {
    uint32_t domain = attribute(hipDeviceAttributePciDomainID, device);
    uint32_t slot =
        attribute(hipDeviceAttributePciBusId, device) << 5 | attribute(hipDeviceAttributePciDeviceId, device);
    hipUUID uuid = {0};
    HIP(hipDeviceGetUuid)(&uuid, device);
    const struct gpu *found = NULL;
    for (const struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++)
        if (gpu->pci_domain == domain && (gpu->pci_address & 0xffff) >> 3 == slot &&
            (!found || !strncmp(gpu->uuid + strlen("GPU-"), uuid.bytes, sizeof uuid.bytes)))
            found = gpu;
    return found;
}

static void find_devices(void) {
    int count = 0;
    if (device_count >= 0 || HIP(hipGetDeviceCount)(&count) != hipSuccess)
        return;
    if (!hsa_is_up())
        log_warn_once("HIP is running, but the HSA runtime did not load the shim; nothing is emulated. It must be in "
                      "LD_PRELOAD, and HSA_TOOLS_ROCPROFILER_V1_TOOLS must not be 0");
    uint32_t least = UINT32_MAX;
    const struct gpu *seen[MOST_CHIPS];
    count = count < MOST_CHIPS ? count : MOST_CHIPS;
    for (int device = 0; device < count; device++) {
        devices[device].gpu = seen[device] = hsa_is_up() ? match(device) : NULL;
        devices[device].own_lds = attribute(hipDeviceAttributeMaxSharedMemoryPerBlock, device);
        least = devices[device].own_lds < least ? devices[device].own_lds : least;
    }
    gpus_note_seen(seen, count);
    least_own_lds = least;
    device_count = count;
}

const struct gpu *hip_device_gpu(int device) {
    find_devices();
    return device >= 0 && device < device_count && hsa_is_up() ? devices[device].gpu : NULL;
}

const struct gpu *hip_current_gpu(void) {
    int device = 0;
    return HIP(hipGetDevice)(&device) == hipSuccess ? hip_device_gpu(device) : NULL;
}

// What a GPU reports as free depends on which others HIP lists.
HIP_HOOK(hipMemGetInfo, (size_t *available, size_t *total), (available, total)) {
    find_devices();
    return NEXT(hipMemGetInfo)(available, total);
}

// A card runs one cooperative grid at a time. So its first device may take part, if there is another card to join it.
bool hip_joins_multi_device_launches(int device) {
    const struct gpu *gpu = hip_device_gpu(device);
    bool has_partner = false;
    for (int other = 0; gpu && other < device_count; other++) {
        bool shares = devices[other].gpu && devices[other].gpu->chip == gpu->chip;
        if (shares && other < device)
            return false;
        has_partner |= !shares;
    }
    return !gpu || has_partner || device_count == 1;
}

uint32_t hip_own_lds(int device) { return hip_device_gpu(device) ? devices[device].own_lds : 0; }

// A size that is too large goes on unchanged, so that HIP gives its usual error. The packet hook checks it per GPU.
size_t hip_mark_lds(size_t size) {
    find_devices();
    if (!packet_hook_is_live() || !most_shown_lds())
        return size;
    if (size > least_own_lds && size > most_shown_lds())
        log_warn_once("a launch asks for %zu bytes of dynamic LDS, and the limit is %u; ROCSHIM_LDS sets it", size,
                      most_shown_lds());
    if (!looks_like_marker(size) && (size <= least_own_lds || size > most_shown_lds() || size > MOST_LDS))
        return size;
    // Until the hook is proven no marker is taken, so an odd size is its own.
    if (!looks_like_marker(size) && !hip_need_hook())
        return size;
    uint32_t marker = marker_for(size);
    if (marker)
        return marker;
    log_warn_once("more than %d different LDS sizes have been used; new odd ones and new ones above 64K are refused",
                  MARKER_COUNT);
    return looks_like_marker(size) ? MOST_LDS : size; // more than any HIP accepts
}
