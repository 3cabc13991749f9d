#include "shim/mosaic/call.h"

#include <stdarg.h>
#include <stdio.h>

#include "shim/hip/launch.h"
#include "shim/ledger.h"

bool call_fail(struct call *call, const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (!*call->cause)
        vsnprintf(call->cause, sizeof call->cause, format, values);
    va_end(values);
    return false;
}

// XLA would take an error that is left on the thread for one of its own.
bool call_fail_in_hip(struct call *call, const char *what, hipError_t error) {
    hip_restore_last_error(hipSuccess);
    return call_fail(call, "cannot %s: %s", what, HIP(hipGetErrorString)(error));
}

bool call_await(struct call *call) { return call_try(call, "wait for its stream", hipStreamSynchronize(call->stream)); }

bool call_fetch(struct call *call, void *to_host, const void *from, size_t size) {
    return call_try(call, "read from its device",
                    HIP(hipMemcpyAsync)(to_host, from, size, hipMemcpyDeviceToHost, call->stream)) &&
           call_await(call);
}

// The hook on this function would hold the kernel to the LDS size that other programs have, so its work is done here.
static hipError_t launch(struct call *call) {
    size_t rows = 1 + (call->reaches_peers ? call->ranks : 0);
    size_t size = offsetof(struct kernel_argument, buffers) + rows * call->buffer_count * sizeof(void *);
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &call->argument, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    size_t lds = call->lds > most_shown_lds() && call->lds > call->card->lds && hip_need_hook()
                     ? marker_for(call->lds) ?: MOST_LDS
                     : lds_for_hip(call->lds);
    launch_in_hand.must_be_resident = call->must_be_resident;
    return LAUNCHED(FUNCTION(call->function), call->stream, lds != (size_t)call->lds,
                    HIP(hipModuleLaunchKernel)(call->function, call->grid[0], call->grid[1], call->grid[2],
                                               call->threads, 1, 1, lds, call->stream, NULL, extra));
}

bool call_launch(struct call *call) {
    HOOK_CALLER(hip) = __builtin_return_address(0);
    hipError_t result = launch(call);
    HOOK_CALLER(hip) = NULL;
    if (result == hipSuccess)
        counter_add(COUNTER_MOSAIC_LAUNCHES, 1);
    return call_try(call, "launch it (rocshim's log may say more)", result);
}
