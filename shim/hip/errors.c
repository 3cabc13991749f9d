// Brings refusals to the program.
#include "shim/hip/hip.h"
#include "shim/hsa/guards.h"
#include "shim/hsa/hostcalls.h"
#include "shim/hsa/under_way.h"
#include "shim/hsa/variants.h"

// HIP knows when its last error is cleared or replaced, and that differs by version. So it is made to record an
// error of its own, which the hooks below exchange for ours.
hipError_t hip_fail(hipError_t error) {
    HIP(hipGetDeviceCount)(NULL);
    hip_errors.refusal = hipSuccess;
    return hip_errors.last = error;
}

static hipError_t last_error(hipError_t recorded, bool clears) {
    hipError_t ours = hip_errors.last;
    if (!ours)
        return recorded;
    if (clears || recorded != hipErrorInvalidValue)
        hip_errors.last = hipSuccess;
    return recorded == hipErrorInvalidValue ? ours : recorded;
}

hipError_t hip_last_error(void) { return last_error(HIP(hipPeekAtLastError)(), false); }

void hip_restore_last_error(hipError_t earlier) {
    last_error(HIP(hipGetLastError)(), true);
    if (earlier != hipSuccess)
        hip_fail(earlier);
}

HIP_HOOK(hipGetLastError, (void), ()) { return last_error(NEXT(hipGetLastError)(), true); }
HIP_HOOK(hipExtGetLastError, (void), ()) { return last_error(NEXT(hipExtGetLastError)(), true); }
HIP_HOOK(hipPeekAtLastError, (void), ()) { return last_error(NEXT(hipPeekAtLastError)(), false); }

void settle_finished_launches(void) {
    variants_reclaim();
    guards_collect();
    hostcalls_collect();
    under_way_judge();
}

hipError_t hip_waited(hipError_t result, struct waited waited) {
    settle_finished_launches();
    if (result != hipSuccess || hip_errors.refusal)
        return hip_unless_refused(result);
    hipError_t late = hip_take_late_error();
    if (!late && hip_take_failure(waited))
        late = hipErrorLaunchFailure;
    return late ? hip_fail(late) : hipSuccess;
}

#define WAIT(name, parameters, arguments, ...)                                                                         \
    HIP_HOOK(name, parameters, arguments) { return hip_waited(NEXT(name) arguments, (struct waited){__VA_ARGS__}); }

#define COPY void *to, const void *from, size_t size
#define COPY_2D void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height

// hipMemcpy is one too, in shim/blas/rounding.c.
WAIT(hipDeviceSynchronize, (void), ())
WAIT(hipCtxSynchronize, (void), ())
WAIT(hipExecutionCtxSynchronize, (void *context), (context))
WAIT(hipStreamSynchronize, (hipStream_t stream), (stream), .stream = stream)
WAIT(hipStreamSynchronize_spt, (hipStream_t stream), (stream), .stream = stream)
WAIT(hipStreamQuery, (hipStream_t stream), (stream), .stream = stream)
WAIT(hipStreamQuery_spt, (hipStream_t stream), (stream), .stream = stream)
WAIT(hipEventSynchronize, (hipEvent_t event), (event), .for_event = true)
WAIT(hipEventQuery, (hipEvent_t event), (event), .for_event = true)
WAIT(hipMemcpy_spt, (COPY, hipMemcpyKind kind), (to, from, size, kind), .source = from)
WAIT(hipMemcpyWithStream, (COPY, hipMemcpyKind kind, hipStream_t stream), (to, from, size, kind, stream),
     .stream = stream, .source = from)
WAIT(hipMemcpyDtoH, (COPY), (to, from, size), .source = from)
WAIT(hipMemcpyFromSymbol, (COPY, size_t offset, hipMemcpyKind kind), (to, from, size, offset, kind))
WAIT(hipMemcpyFromSymbol_spt, (COPY, size_t offset, hipMemcpyKind kind), (to, from, size, offset, kind))
WAIT(hipMemcpy2D, (COPY_2D, hipMemcpyKind kind), (to, to_pitch, from, from_pitch, width, height, kind), .source = from)
WAIT(hipMemcpy2D_spt, (COPY_2D, hipMemcpyKind kind), (to, to_pitch, from, from_pitch, width, height, kind),
     .source = from)
