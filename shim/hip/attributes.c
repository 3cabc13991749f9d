// A kernel's LDS attributes.
//
// HIP rejects a largest dynamic size that the chip cannot hold. The shim keeps such a size itself, and gives HIP one
// byte less than it accepts: HIP's own arithmetic stays right, and a new kernel with a reused handle is told apart.
#include <pthread.h>

#include "shim/hip/hip.h"

enum { MOST_ROUNDING = 2047 }; // hipKernelGetAttribute rounds down to the chip's LDS granule

// NOLINTNEXTLINE(readability-redundant-declaration): headers before ROCm 6.2 lack it
hipError_t hipGetFuncBySymbol(hipFunction_t *function, const void *stub);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct address_map kept_sizes; // by hipFunction_t

static uint32_t room(uint32_t limit, uint32_t used) { return limit > used ? limit - used : 0; }
static uint32_t accepted(const struct function_lds *lds) { return room(lds->own, lds->fixed_in_hip); }

static uint32_t size_for_hip(const struct function_lds *lds, uint32_t size) {
    return size <= accepted(lds) ? size : room(accepted(lds), 1);
}

static uint64_t key_of(struct function function) {
    hipFunction_t on_device = NULL;
    if (function.is_stub)
        HIP(hipGetFuncBySymbol)(&on_device, function.handle);
    return (uintptr_t)(on_device ? on_device : function.handle);
}

// HIP answers with what was set, or with all that its own limit leaves.
static int most_dynamic_lds(struct function function, const struct function_lds *lds, uint32_t answer,
                            uint32_t rounding) {
    uint32_t kept = (uintptr_t)address_map_get(&kept_sizes, key_of(function));
    if (kept && size_for_hip(lds, kept) - answer <= rounding)
        return (int)kept;
    return (int)(accepted(lds) - answer <= rounding ? room(lds->shown, lds->fixed) : answer);
}

HIP_HOOK(hipFuncGetAttributes, (hipFuncAttributes * attributes, const void *function), (attributes, function)) {
    struct function_lds lds;
    hipError_t result = NEXT(hipFuncGetAttributes)(attributes, function);
    if (result == hipSuccess && hip_function_lds(FUNCTION(function), &lds)) {
        attributes->sharedSizeBytes = lds.fixed;
        attributes->maxDynamicSharedSizeBytes =
            most_dynamic_lds(FUNCTION(function), &lds, attributes->maxDynamicSharedSizeBytes, 0);
    }
    return result;
}

static bool concerns_lds(hipFunction_attribute which) {
    return which == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES || which == HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
}

static int shown_attribute(int answer, hipFunction_attribute which, hipFunction_t function,
                           const struct function_lds *lds, uint32_t rounding) {
    return which == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? (int)lds->fixed
                                                         : most_dynamic_lds(FUNCTION(function), lds, answer, rounding);
}

HIP_HOOK(hipFuncGetAttribute, (int *value, hipFunction_attribute which, hipFunction_t function),
         (value, which, function)) {
    struct function_lds lds;
    hipError_t result = NEXT(hipFuncGetAttribute)(value, which, function);
    if (result == hipSuccess && concerns_lds(which) && hip_function_lds(FUNCTION(function), &lds))
        *value = shown_attribute(*value, which, function, &lds, 0);
    return result;
}

// A hipKernel_t is a hipFunction_t by another name.
HIP_HOOK(hipKernelGetAttribute, (int *value, hipFunction_attribute which, hipFunction_t kernel, int device),
         (value, which, kernel, device)) {
    struct function_lds lds;
    hipError_t result = NEXT(hipKernelGetAttribute)(value, which, kernel, device);
    if (result == hipSuccess && concerns_lds(which) && hip_kernel_lds(kernel, device, &lds))
        *value = shown_attribute(*value, which, kernel, &lds, MOST_ROUNDING);
    return result;
}

// Every size that HIP's rounded answer could confuse with its own limit is kept too.
static hipError_t keep(hipError_t result, struct function function, const struct function_lds *lds, uint32_t size) {
    if (result != hipSuccess)
        return result;
    uint64_t key = key_of(function);
    pthread_mutex_lock(&lock);
    address_map_remove(&kept_sizes, key);
    bool kept = size + MOST_ROUNDING < accepted(lds) || address_map_put(&kept_sizes, key, (void *)(uintptr_t)size);
    pthread_mutex_unlock(&lock);
    return kept ? hipSuccess : hip_fail(hipErrorOutOfMemory);
}

// `call` passes `value` on to HIP.
#define SET_MOST_DYNAMIC_LDS(function, lds, call)                                                                      \
    ({                                                                                                                 \
        uint32_t size = value;                                                                                         \
        value = (int)size_for_hip(lds, size);                                                                          \
        may_launch_with(lds, size) ? keep(call, function, lds, size) : hip_fail(hipErrorInvalidValue);                 \
    })

// HIP 7 accepts a hipFunction_t here too, and XLA passes one. Setting an attribute that does not exist lets HIP reject
// a bad handle before anything else looks inside.
static bool either_kind_lds(struct function *function, struct function_lds *lds) {
    if (HIP(hipFuncSetAttribute)(function->handle, (hipFuncAttribute)0, 0) != hipSuccess)
        return false;
    return hip_function_lds(*function, lds) || (function->is_stub = false, hip_function_lds(*function, lds));
}

static bool exceeds_own_lds(int size) {
    int device = 0;
    return size > MARKER_END && HIP(hipGetDevice)(&device) == hipSuccess && (uint32_t)size > hip_own_lds(device);
}

HIP_HOOK(hipFuncSetAttribute, (const void *handle, hipFuncAttribute which, int value), (handle, which, value)) {
    struct function function = FUNCTION(handle);
    struct function_lds lds;
    if (which == hipFuncAttributeMaxDynamicSharedMemorySize && exceeds_own_lds(value))
        hip_need_hook();
    if (which != hipFuncAttributeMaxDynamicSharedMemorySize || value < 0 || !either_kind_lds(&function, &lds))
        return NEXT(hipFuncSetAttribute)(handle, which, value);
    return SET_MOST_DYNAMIC_LDS(function, &lds, NEXT(hipFuncSetAttribute)(handle, which, value));
}

#define SET_FOR_KERNEL(name, attribute, parameters, arguments)                                                         \
    HIP_HOOK(name, parameters, arguments) {                                                                            \
        struct function_lds lds;                                                                                       \
        if (which != (attribute) || value < 0 || !hip_kernel_lds(kernel, device, &lds))                                \
            return NEXT(name) arguments;                                                                               \
        return SET_MOST_DYNAMIC_LDS(FUNCTION(kernel), &lds, NEXT(name) arguments);                                     \
    }
SET_FOR_KERNEL(hipKernelSetAttribute, HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               (hipFunction_attribute which, int value, hipFunction_t kernel, int device),
               (which, value, kernel, device))
SET_FOR_KERNEL(hipKernelSetAttributeForDevice, hipFuncAttributeMaxDynamicSharedMemorySize,
               (hipFunction_t kernel, hipFuncAttribute which, int value, int device), (kernel, which, value, device))
