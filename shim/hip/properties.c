// Device properties and attributes that hold an LDS size, or that offer what GPUs on one card cannot do.
#include "shim/hip/hip.h"

#include <hip/hip_deprecated.h>

// Some HIP versions give the sum over several compute units here.
static size_t per_multiprocessor(size_t answer, uint32_t shown) { return answer > shown ? answer : shown; }

#define MULTI_DEVICE_OFFERS(X) X(Launch) X(UnmatchedFunc) X(UnmatchedGridDim) X(UnmatchedBlockDim) X(UnmatchedSharedMem)
#define IS_OFFER(name) || which == hipDeviceAttributeCooperativeMultiDevice##name
#define WITHDRAW(name) properties->cooperativeMultiDevice##name = 0;

HIP_HOOK(hipDeviceGetAttribute, (int *value, hipDeviceAttribute_t which, int device), (value, which, device)) {
    hipError_t result = NEXT(hipDeviceGetAttribute)(value, which, device);
    bool per_block =
        which == hipDeviceAttributeMaxSharedMemoryPerBlock || which == hipDeviceAttributeSharedMemPerBlockOptin;
    bool is_lds = per_block || which == hipDeviceAttributeMaxSharedMemoryPerMultiprocessor ||
                  which == hipDeviceAttributeSharedMemPerMultiprocessor;
    uint32_t shown = result == hipSuccess && is_lds ? hip_shown_lds_attribute(which, device) : 0;
    if (shown)
        *value = (int)(per_block ? shown : per_multiprocessor(*value, shown));
    if (result == hipSuccess && (false MULTI_DEVICE_OFFERS(IS_OFFER)) && !hip_joins_multi_device_launches(device))
        *value = 0;
    return result;
}

HIP_HOOK(hipGetDevicePropertiesR0600, (hipDeviceProp_tR0600 * properties, int device), (properties, device)) {
    hipError_t result = NEXT(hipGetDevicePropertiesR0600)(properties, device);
    uint32_t shown = result == hipSuccess ? hip_shown_lds(device) : 0;
    if (shown) {
        properties->sharedMemPerBlock = properties->sharedMemPerBlockOptin = shown;
        properties->sharedMemPerMultiprocessor = per_multiprocessor(properties->sharedMemPerMultiprocessor, shown);
        properties->maxSharedMemoryPerMultiProcessor =
            per_multiprocessor(properties->maxSharedMemoryPerMultiProcessor, shown);
    }
    if (result == hipSuccess && !hip_joins_multi_device_launches(device)) {
        MULTI_DEVICE_OFFERS(WITHDRAW)
    }
    if (result == hipSuccess)
        hip_show_name(device, properties->gcnArchName);
    return result;
}

static hipError_t show_in_old_layout(hipError_t result, hipDeviceProp_tR0000 *properties, int device) {
    uint32_t shown = result == hipSuccess ? hip_shown_lds(device) : 0;
    if (shown) {
        properties->sharedMemPerBlock = shown;
        properties->maxSharedMemoryPerMultiProcessor =
            per_multiprocessor(properties->maxSharedMemoryPerMultiProcessor, shown);
    }
    if (result == hipSuccess && !hip_joins_multi_device_launches(device)) {
        MULTI_DEVICE_OFFERS(WITHDRAW)
    }
    if (result == hipSuccess)
        hip_show_name(device, properties->gcnArchName);
    return result;
}

HIP_HOOK(hipGetDevicePropertiesR0000, (hipDeviceProp_tR0000 * properties, int device), (properties, device)) {
    return show_in_old_layout(NEXT(hipGetDevicePropertiesR0000)(properties, device), properties, device);
}

HIP_HOOK_SYMBOL(plain_properties, "hipGetDeviceProperties", (hipDeviceProp_tR0000 * properties, int device),
                (properties, device)) {
    return show_in_old_layout(NEXT(plain_properties)(properties, device), properties, device);
}

// A wish that only a spill can meet becomes one for the most LDS that such a device really has.
static size_t wish_for_hip(size_t wanted) {
    size_t best = 0;
    for (int device = 0; hip_device_gpu(device); device++)
        if (wanted <= hip_shown_lds(device) && hip_own_lds(device) > best)
            best = hip_own_lds(device);
    return best && best < wanted ? best : wanted;
}

#define CHOOSE_DEVICE(name, symbol, layout)                                                                            \
    HIP_HOOK_SYMBOL(name, symbol, (int *device, const layout *wanted), (device, wanted)) {                             \
        if (!wanted)                                                                                                   \
            return NEXT(name)(device, wanted);                                                                         \
        layout asked = *wanted;                                                                                        \
        asked.sharedMemPerBlock = wish_for_hip(asked.sharedMemPerBlock);                                               \
        asked.maxSharedMemoryPerMultiProcessor = wish_for_hip(asked.maxSharedMemoryPerMultiProcessor);                 \
        return NEXT(name)(device, &asked);                                                                             \
    }

CHOOSE_DEVICE(choose, "hipChooseDeviceR0600", hipDeviceProp_tR0600)
CHOOSE_DEVICE(choose_old, "hipChooseDeviceR0000", hipDeviceProp_tR0000)
CHOOSE_DEVICE(choose_plain, "hipChooseDevice", hipDeviceProp_tR0000)
