// A kernel's LDS attributes.
#include "shim/hip/hip.h"

// Some calls take either kind where they declare a stub, so a failure here must not become the program's last error.
static bool static_lds_in_hip(struct function function, uint32_t *size) {
    hipFuncAttributes attributes = {0};
    int value = 0;
    hipError_t earlier = HIP(hipPeekAtLastError)();
    hipError_t result = function.is_stub ? HIP(hipFuncGetAttributes)(&attributes, function.handle)
                                         : HIP(hipFuncGetAttribute)(&value, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                                                    (hipFunction_t)function.handle);
    if (result != hipSuccess && earlier == hipSuccess)
        HIP(hipGetLastError)();
    *size = attributes.sharedSizeBytes + value;
    return result == hipSuccess;
}

static uint32_t hidden_size(struct function function) {
    if (!any_static_lds_is_hidden())
        return 0;
    const char *name = function.is_stub ? HIP(hipKernelNameRefByPtr)(function.handle, NULL)
                                        : HIP(hipKernelNameRef)((hipFunction_t)function.handle);
    return name ? hidden_static_lds(function.handle, name) : 0;
}

bool hip_function_lds(struct function function, struct function_lds *lds) {
    int device = 0;
    if (!function.handle || HIP(hipGetDevice)(&device) != hipSuccess || !(lds->shown = hip_shown_lds(device)) ||
        !static_lds_in_hip(function, &lds->fixed_in_hip))
        return false;
    lds->fixed = lds->fixed_in_hip ? lds->fixed_in_hip : hidden_size(function);
    lds->real = hip_device_gpu(device)->chip->lds;
    lds->own = hip_own_lds(device);
    return true;
}

static uint32_t room(uint32_t limit, uint32_t used) { return limit > used ? limit - used : 0; }

// HIP answers with all that its own limit leaves, or with what hipFuncSetAttribute passed on.
static int most_dynamic_lds(const struct function_lds *lds, int answer) {
    return (uint32_t)answer == room(lds->own, lds->fixed_in_hip) ? room(lds->shown, lds->fixed) : marker_size(answer);
}

HIP_HOOK(hipFuncGetAttributes, (hipFuncAttributes * attributes, const void *function), (attributes, function)) {
    struct function_lds lds;
    hipError_t result = NEXT(hipFuncGetAttributes)(attributes, function);
    if (result == hipSuccess && hip_function_lds(FUNCTION(function), &lds)) {
        attributes->sharedSizeBytes = lds.fixed;
        attributes->maxDynamicSharedSizeBytes = most_dynamic_lds(&lds, attributes->maxDynamicSharedSizeBytes);
    }
    return result;
}

HIP_HOOK(hipFuncGetAttribute, (int *value, hipFunction_attribute which, hipFunction_t function),
         (value, which, function)) {
    struct function_lds lds;
    bool fixed = which == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
    hipError_t result = NEXT(hipFuncGetAttribute)(value, which, function);
    if (result == hipSuccess && (fixed || which == HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) &&
        hip_function_lds(FUNCTION(function), &lds))
        *value = fixed ? (int)lds.fixed : most_dynamic_lds(&lds, *value);
    return result;
}

HIP_HOOK(hipFuncSetAttribute, (const void *function, hipFuncAttribute which, int value), (function, which, value)) {
    struct function_lds lds;
    if (which != hipFuncAttributeMaxDynamicSharedMemorySize || value <= 0)
        return NEXT(hipFuncSetAttribute)(function, which, value);
    // Setting an attribute that HIP ignores lets it reject a bad handle before anything else looks inside.
    // HIP 7 accepts a hipFunction_t here, and XLA passes one.
    hipError_t result = HIP(hipFuncSetAttribute)(function, hipFuncAttributePreferredSharedMemoryCarveout, -1);
    if (result != hipSuccess ||
        (!hip_function_lds(FUNCTION(function), &lds) && !hip_function_lds(FUNCTION((hipFunction_t)function), &lds)))
        return NEXT(hipFuncSetAttribute)(function, which, value);
    if ((uint32_t)value > room(lds.shown, lds.fixed))
        return hip_fail(hipErrorInvalidValue);
    uint32_t accepted = room(lds.own, lds.fixed_in_hip);
    uint32_t passed = (uint32_t)value >= accepted || looks_like_marker(value) ? marker_for(value) : (uint32_t)value;
    return NEXT(hipFuncSetAttribute)(function, which, (int)(passed && passed < accepted ? passed : accepted));
}
