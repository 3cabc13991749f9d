// What every call that launches kernels does around HIP's own.
#pragma once

#include "shim/hip/hip.h"
#include "shim/hsa/dispatch.h"

// HIP's launch configurations and hipLaunchAttribute, which ROCm 6's headers lack.
struct launch_attribute {
    int id, padding, value, rest[15];
};

#define LAUNCH_CONFIG(size_type)                                                                                       \
    {                                                                                                                  \
        dim3 grid, block;                                                                                              \
        size_type lds;                                                                                                 \
        hipStream_t stream;                                                                                            \
        const struct launch_attribute *attributes;                                                                     \
        unsigned attribute_count;                                                                                      \
    }
struct stub_config LAUNCH_CONFIG(size_t);
struct module_config LAUNCH_CONFIG(unsigned);

static inline bool hip_begin_launch(struct function function, hipStream_t stream, bool marked) {
    if (UNLIKELY(!hip_errors.late_refusals))
        hip_watch_late_refusals();
    if (!hip_may_launch(function, stream))
        return false;
    if (UNLIKELY(marked))
        launch_in_hand.disguised = true;
    return true;
}

static inline hipError_t hip_end_launch(hipError_t result) {
    launch_in_hand = (struct launch_in_hand){0};
    return hip_unless_refused(result);
}

// Wraps a call that may write dispatch packets, and gives a refusal among them as its result.
#define LAUNCHED(function, stream, marked, call)                                                                       \
    hip_end_launch(hip_begin_launch(function, stream, marked) ? (call) : hip_fail(hipErrorNotSupported))

// The same, where the kernels and their sizes were given to HIP earlier.
#define LAUNCHED_STORED(call)                                                                                          \
    LAUNCHED((struct function){0}, NULL, any_size_is_marked() || any_static_lds_is_hidden(), call)
