// Brings refusals to the program.
//
// HIP usually writes a packet inside the launch call, which then returns the error. A refusal on one of HIP's own
// threads is late: nobody knows whose launch it was, so each thread that has launched gets it from its next wait.
#include "shim/blas/rounding.h"
#include "shim/hip/hip.h"

THREAD_LOCAL struct hip_thread_errors hip_errors;
static _Atomic unsigned late_refusals;
static _Atomic hipError_t late_error;
static atomic_bool late_error_unreported;

void hip_note_refusal(enum refusal_kind kind) {
    static const hipError_t errors[] = {
        [REFUSED_SIZE] = hipErrorInvalidValue,
        [REFUSED_CODE] = hipErrorNotSupported,
        [REFUSED_MEMORY] = hipErrorOutOfMemory,
        [REFUSED_COOPERATIVE_GRID] = hipErrorCooperativeLaunchTooLarge,
    };
    if (HOOK_CALLER(hip))
        hip_errors.refusal = errors[kind];
    else
        hip_note_late_error(errors[kind]);
}

void hip_note_late_error(hipError_t error) {
    late_error = error;
    late_refusals++;
    late_error_unreported = true;
}

void hip_watch_late_refusals(void) { hip_errors.late_refusals = 1 + late_refusals; }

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

HIP_HOOK(hipGetLastError, (void), ()) { return last_error(NEXT(hipGetLastError)(), true); }
HIP_HOOK(hipExtGetLastError, (void), ()) { return last_error(NEXT(hipExtGetLastError)(), true); }
HIP_HOOK(hipPeekAtLastError, (void), ()) { return last_error(NEXT(hipPeekAtLastError)(), false); }

static hipError_t waited(hipError_t result) {
    if (result != hipSuccess || hip_errors.refusal)
        return hip_unless_refused(result);
    bool since_launch = hip_errors.late_refusals && hip_errors.late_refusals != 1 + late_refusals;
    if (!since_launch && !late_error_unreported)
        return hipSuccess;
    late_error_unreported = false;
    hip_watch_late_refusals();
    return hip_fail(late_error);
}

#define WAIT(name, parameters, arguments)                                                                              \
    HIP_HOOK(name, parameters, arguments) { return waited(NEXT(name) arguments); }

#define COPY void *to, const void *from, size_t size
#define COPY_2D void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height

HIP_HOOK(hipMemcpy, (COPY, hipMemcpyKind kind), (to, from, size, kind)) {
    return rounding_serves_copy(to, from, size, kind) ? hipSuccess : waited(NEXT(hipMemcpy)(to, from, size, kind));
}

WAIT(hipDeviceSynchronize, (void), ())
WAIT(hipCtxSynchronize, (void), ())
WAIT(hipExecutionCtxSynchronize, (void *context), (context))
WAIT(hipStreamSynchronize, (hipStream_t stream), (stream))
WAIT(hipStreamSynchronize_spt, (hipStream_t stream), (stream))
WAIT(hipStreamQuery, (hipStream_t stream), (stream))
WAIT(hipStreamQuery_spt, (hipStream_t stream), (stream))
WAIT(hipEventSynchronize, (hipEvent_t event), (event))
WAIT(hipEventQuery, (hipEvent_t event), (event))
WAIT(hipMemcpy_spt, (COPY, hipMemcpyKind kind), (to, from, size, kind))
WAIT(hipMemcpyWithStream, (COPY, hipMemcpyKind kind, hipStream_t stream), (to, from, size, kind, stream))
WAIT(hipMemcpyDtoH, (COPY), (to, from, size))
WAIT(hipMemcpyFromSymbol, (COPY, size_t offset, hipMemcpyKind kind), (to, from, size, offset, kind))
WAIT(hipMemcpyFromSymbol_spt, (COPY, size_t offset, hipMemcpyKind kind), (to, from, size, offset, kind))
WAIT(hipMemcpy2D, (COPY_2D, hipMemcpyKind kind), (to, to_pitch, from, from_pitch, width, height, kind))
WAIT(hipMemcpy2D_spt, (COPY_2D, hipMemcpyKind kind), (to, to_pitch, from, from_pitch, width, height, kind))
