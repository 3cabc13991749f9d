// Every launch entry point: the LDS size goes in as a marker, and a refusal comes out as an error.
#include "shim/hip/grids.h"
#include "shim/hip/launch.h"
#include "shim/log.h"

static bool is_written_in_the_call(hipStream_t stream) {
    hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
    return !streams_have_threads() && (!stream || HIP(hipStreamIsCapturing)(stream, &capture) == hipSuccess) &&
           capture == hipStreamCaptureStatusNone;
}

static hipError_t unless_still_in_hand(hipError_t result) {
    if (result != hipSuccess || !launch_in_hand.dynamic_lds || hip_errors.refusal)
        return result;
    log_warn_once("a cooperative launch has the wrong LDS size, since this HIP did not submit it within the call");
    return hip_fail(hipErrorNotSupported);
}

// HIP rejects a cooperative grid whose static and dynamic LDS together exceed the chip's, so that must be disguised
// too, by a number that fits beside the static part. Few markers do, so they are kept for launches that outlast the
// call. HIP then sizes the grid by that number, and the packet hook must hold it to what the true size allows.
static size_t cooperative_lds_for_hip(struct function function, size_t size, hipStream_t stream) {
    hip_note_cooperative_launch();
    struct function_lds lds;
    if (size > MOST_LDS || !hip_function_lds(function, &lds) || lds.fixed + size <= lds.real ||
        !may_launch_with(&lds, size))
        return lds_for_hip(size);
    launch_in_hand.cooperative_limit = hip_resident_workgroups(function, size);
    if (size > LDS_IN_HAND && is_written_in_the_call(stream)) {
        launch_in_hand.static_lds = lds.fixed;
        launch_in_hand.dynamic_lds = size;
        return LDS_IN_HAND;
    }
    return size && marker_for(size) ? marker_for(size) : lds_for_hip(size);
}

#define LAUNCH_WITH(mark, check, name, symbol, grid_fits, parameters, arguments)                                       \
    HIP_HOOK_SYMBOL(name, symbol, parameters, arguments) {                                                             \
        if (!(grid_fits))                                                                                              \
            return hip_fail(hipErrorInvalidConfiguration);                                                             \
        size_t given = lds;                                                                                            \
        lds = mark;                                                                                                    \
        return LAUNCHED(FUNCTION(function), stream, lds != given, check(NEXT(name) arguments));                        \
    }
#define LAUNCH_SYMBOL(...) LAUNCH_WITH(lds_for_hip(lds), , __VA_ARGS__)
#define LAUNCH(name, ...) LAUNCH_SYMBOL(name, #name, __VA_ARGS__)
#define COOPERATIVE(name, null_stream, ...)                                                                            \
    LAUNCH_WITH(cooperative_lds_for_hip(FUNCTION(function), lds, stream ? stream : (null_stream)),                     \
                unless_still_in_hand, name, #name, __VA_ARGS__)

#define STUB const void *function, dim3 grid, dim3 block, void **values
#define STUB_NAMES function, grid, block, values
#define STUB_FITS hip_grid_fits(FUNCTION(function), grid, block)
#define MODULE hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned u, unsigned v, unsigned w
#define MODULE_NAMES function, x, y, z, u, v, w
#define MODULE_FITS hip_grid_fits(FUNCTION(function), (dim3){x, y, z}, (dim3){u, v, w})
#define TIMED MODULE, size_t lds, hipStream_t stream, void **values, void **extra, hipEvent_t start, hipEvent_t stop
#define TIMED_NAMES MODULE_NAMES, lds, stream, values, extra, start, stop
#define TIMED_FITS true // these count work-items, in 32 bits

LAUNCH(hipLaunchKernel, STUB_FITS, (STUB, size_t lds, hipStream_t stream), (STUB_NAMES, lds, stream))
LAUNCH(hipLaunchKernel_spt, STUB_FITS, (STUB, size_t lds, hipStream_t stream), (STUB_NAMES, lds, stream))
LAUNCH(hipExtLaunchKernel, STUB_FITS,
       (STUB, size_t lds, hipStream_t stream, hipEvent_t start, hipEvent_t stop, int flags),
       (STUB_NAMES, lds, stream, start, stop, flags))
LAUNCH(hipModuleLaunchKernel, MODULE_FITS, (MODULE, unsigned lds, hipStream_t stream, void **values, void **extra),
       (MODULE_NAMES, lds, stream, values, extra))
LAUNCH(hipHccModuleLaunchKernel, TIMED_FITS, (TIMED), (TIMED_NAMES))
LAUNCH(hipExtModuleLaunchKernel, TIMED_FITS, (TIMED, unsigned flags), (TIMED_NAMES, flags))
LAUNCH_SYMBOL(mangled_hcc,
              "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_",
              TIMED_FITS, (TIMED), (TIMED_NAMES))
LAUNCH_SYMBOL(mangled_ext,
              "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
              TIMED_FITS, (TIMED, unsigned flags), (TIMED_NAMES, flags))
COOPERATIVE(hipLaunchCooperativeKernel, NULL, STUB_FITS, (STUB, unsigned lds, hipStream_t stream),
            (STUB_NAMES, lds, stream))
COOPERATIVE(hipLaunchCooperativeKernel_spt, hipStreamPerThread, STUB_FITS, (STUB, unsigned lds, hipStream_t stream),
            (STUB_NAMES, lds, stream))
COOPERATIVE(hipModuleLaunchCooperativeKernel, NULL, MODULE_FITS,
            (MODULE, unsigned lds, hipStream_t stream, void **values), (MODULE_NAMES, lds, stream, values))

// The kernel is named only later, so a grid that is too long waits here. HIP gets an empty one, which it never
// launches.
static THREAD_LOCAL struct long_grid {
    dim3 grid, block;
    bool is_waiting;
} long_grid;

static inline dim3 grid_for_stack(dim3 grid, dim3 block) {
    if (!grid_is_too_long(grid, block))
        return grid;
    long_grid = (struct long_grid){grid, block, true};
    return (dim3){0};
}

// HIP keeps a stack of configurations, on which every size is marked. hipLaunchByPtr launches straight from there;
// where it does so through hipModuleLaunchKernel, that is a call from inside a hook, and is not marked again.
#define CONFIGURE(name, symbol)                                                                                        \
    HIP_HOOK_SYMBOL(name, symbol, (dim3 grid, dim3 block, size_t lds, hipStream_t stream),                             \
                    (grid, block, lds, stream)) {                                                                      \
        return NEXT(name)(grid_for_stack(grid, block), block, lds_for_hip(lds), stream);                               \
    }
CONFIGURE(hipConfigureCall, "hipConfigureCall")
CONFIGURE(push_configuration, "__hipPushCallConfiguration")

HIP_HOOK_SYMBOL(pop_configuration, "__hipPopCallConfiguration",
                (dim3 * grid, dim3 *block, size_t *lds, hipStream_t *stream), (grid, block, lds, stream)) {
    hipError_t result = NEXT(pop_configuration)(grid, block, lds, stream);
    if (result == hipSuccess && UNLIKELY(looks_like_marker(*lds)))
        *lds = marker_size(*lds);
    if (result == hipSuccess && UNLIKELY(!grid->x) && long_grid.is_waiting) {
        long_grid.is_waiting = false;
        *grid = long_grid.grid;
    }
    return result;
}

HIP_HOOK(hipLaunchByPtr, (const void *function), (function)) {
    hipError_t result = LAUNCHED(FUNCTION(function), NULL, any_size_is_marked(), NEXT(hipLaunchByPtr)(function));
    if (result == hipSuccess || !long_grid.is_waiting)
        return result;
    long_grid.is_waiting = false;
    hip_refuse_grid(FUNCTION(function), long_grid.grid, long_grid.block);
    return hip_fail(hipErrorInvalidConfiguration);
}

static size_t configured_lds(struct function function, size_t size, hipStream_t stream,
                             const struct launch_attribute *attributes, unsigned count) {
    enum { COOPERATIVE_ATTRIBUTE = 2 };
    for (unsigned index = 0; attributes && index < count; index++)
        if (attributes[index].id == COOPERATIVE_ATTRIBUTE && attributes[index].value)
            return cooperative_lds_for_hip(function, size, stream);
    return lds_for_hip(size);
}

#define CONFIGURED(name, parameters, arguments)                                                                        \
    HIP_HOOK(name, parameters, arguments) {                                                                            \
        if (!config)                                                                                                   \
            return NEXT(name) arguments;                                                                               \
        if (!hip_grid_fits(FUNCTION(function), config->grid, config->block))                                           \
            return hip_fail(hipErrorInvalidConfiguration);                                                             \
        __typeof__((void)0, *config) marked = *config;                                                                 \
        marked.lds =                                                                                                   \
            configured_lds(FUNCTION(function), marked.lds, marked.stream, marked.attributes, marked.attribute_count);  \
        bool differs = marked.lds != config->lds;                                                                      \
        config = &marked;                                                                                              \
        return LAUNCHED(FUNCTION(function), marked.stream, differs, unless_still_in_hand(NEXT(name) arguments));       \
    }

CONFIGURED(hipLaunchKernelExC, (const struct stub_config *config, const void *function, void **values),
           (config, function, values))
CONFIGURED(hipDrvLaunchKernelEx,
           (const struct module_config *config, hipFunction_t function, void **values, void **extra),
           (config, function, values, extra))

// The grids of one such launch wait for each other, but a real GPU runs one cooperative grid at a time.
static bool share_a_chip(const hipStream_t *streams, size_t count) {
    const struct gpu *used[MOST_CHIPS] = {0};
    for (size_t index = 0; index < count && gpu_count > chip_count; index++) {
        const struct gpu *gpu = hip_device_gpu(HIP(hipGetStreamDeviceId)(streams[index]));
        if (gpu && used[gpu->chip->index] && used[gpu->chip->index] != gpu) {
            log_warn("refused a cooperative launch on several devices: GPUs %u and %u are one real GPU. "
                     "ROCSHIM_GPUS=off shows only the real ones",
                     used[gpu->chip->index]->index, gpu->index);
            return true;
        }
        if (gpu)
            used[gpu->chip->index] = gpu;
    }
    return false;
}

static bool hipLaunchParams_fit(const hipLaunchParams *launch) {
    return hip_grid_fits(FUNCTION(launch->func), launch->gridDim, launch->blockDim);
}

static bool hipFunctionLaunchParams_fit(const hipFunctionLaunchParams *launch) {
    return hip_grid_fits(FUNCTION(launch->function), (dim3){launch->gridDimX, launch->gridDimY, launch->gridDimZ},
                         (dim3){launch->blockDimX, launch->blockDimY, launch->blockDimZ});
}

// A longer list names some device twice, and HIP rejects it.
#define MULTI_DEVICE(name, entry, count_type, function_field, size_field, stream_field, cooperative)                   \
    HIP_HOOK(name, (entry * list, count_type count, unsigned flags), (list, count, flags)) {                           \
        if (!list || count < 1 || count > MOST_CHIPS)                                                                  \
            return NEXT(name)(list, count, flags);                                                                     \
        hip_prove_hook(0); /* these load their kernels on each device as they launch them */                           \
        entry marked[MOST_CHIPS];                                                                                      \
        hipStream_t streams[MOST_CHIPS];                                                                               \
        for (count_type index = 0; index < count; index++) {                                                           \
            marked[index] = list[index];                                                                               \
            marked[index].size_field = lds_for_hip(list[index].size_field);                                            \
            streams[index] = list[index].stream_field;                                                                 \
            if (!entry##_fit(&list[index]))                                                                            \
                return hip_fail(hipErrorInvalidConfiguration);                                                         \
            if (!hip_may_launch(FUNCTION(list[index].function_field), list[index].stream_field))                       \
                return hip_fail(hipErrorNotSupported);                                                                 \
        }                                                                                                              \
        if (cooperative && share_a_chip(streams, count))                                                               \
            return hip_fail(hipErrorNotSupported);                                                                     \
        return LAUNCHED_STORED(NEXT(name)(marked, count, flags));                                                      \
    }

MULTI_DEVICE(hipExtLaunchMultiKernelMultiDevice, hipLaunchParams, int, func, sharedMem, stream, false)
MULTI_DEVICE(hipLaunchCooperativeKernelMultiDevice, hipLaunchParams, int, func, sharedMem, stream, true)
MULTI_DEVICE(hipModuleLaunchCooperativeKernelMultiDevice, hipFunctionLaunchParams, unsigned, function, sharedMemBytes,
             hStream, true)
