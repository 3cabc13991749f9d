// Proves that HIP's launches pass the packet hook, before anything is promised that depends on it.
//
// The program's own first launch is proof, and costs nothing. Where a promise comes earlier, the shim launches an empty
// kernel on a stream of its own, and looks whether the packet arrives. No lock is held meanwhile: constructors call
// HIP, so the loader's could deadlock with it. Threads that race each make a probe.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/hip/own_kernels.h"
#include "shim/loader.h"
#include "shim/log.h"

enum { PAUSE_US = 100, PAUSES_FOR_PACKET = 50 * 1000, PAUSES_FOR_STREAM = 5 * 1000 };
enum { LOW_PRIORITY = 1 };

static atomic_bool given_up;

// Destroying a stream waits for the thread that runs the program's callbacks, and one of those may wait for the
// program.
static atomic_bool may_have_callbacks;

#define CALLBACK(name, parameters, arguments)                                                                          \
    HIP_HOOK(name, parameters, arguments) {                                                                            \
        may_have_callbacks = true;                                                                                     \
        return NEXT(name) arguments;                                                                                   \
    }
#define HOST_FUNCTION(name) CALLBACK(name, (hipStream_t stream, hipHostFn_t call, void *data), (stream, call, data))
#define STREAM_CALLBACK(name)                                                                                          \
    CALLBACK(name, (hipStream_t stream, hipStreamCallback_t call, void *data, unsigned flags),                         \
             (stream, call, data, flags))

HOST_FUNCTION(hipLaunchHostFunc)
HOST_FUNCTION(hipLaunchHostFunc_spt)
STREAM_CALLBACK(hipStreamAddCallback)
STREAM_CALLBACK(hipStreamAddCallback_spt)

static bool is_idle(hipStream_t stream) { return HIP(hipStreamQuery)(stream) != hipErrorNotReady; }

static hipError_t await_verdict(hipStream_t stream) {
    for (unsigned pause = 0; sight == SIGHT_LIVE; pause++) {
        if (is_idle(stream))
            sight_lose("a trial launch through HIP did not reach the shim's packet hook");
        else if (pause == PAUSES_FOR_PACKET)
            return hipErrorLaunchTimeOut;
        else
            usleep(PAUSE_US);
    }
    return hipSuccess;
}

// The stream may share its hardware queue with one that waits for the program.
static void destroy_once_idle(hipStream_t stream) {
    for (unsigned pause = 0; pause < PAUSES_FOR_STREAM; pause++, usleep(PAUSE_US))
        if (is_idle(stream))
            return (void)HIP(hipStreamDestroy)(stream);
}

// A stream that is kept has a low priority, so that it takes none of the hardware queues that the program's will share.
static hipError_t launch_probe(bool keeps_stream) {
    hipFunction_t kernel;
    hipStream_t stream;
    hipError_t error = find_own_kernel(KERNEL_PROBE, &kernel);
    if (error == hipSuccess)
        error = HIP(hipStreamCreateWithPriority)(&stream, hipStreamNonBlocking, keeps_stream ? LOW_PRIORITY : 0);
    if (error != hipSuccess)
        return error;
    probes_under_way++;
    error = HIP(hipModuleLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
    if (error == hipSuccess)
        error = await_verdict(stream);
    if (!keeps_stream)
        destroy_once_idle(stream);
    probes_under_way--;
    return error;
}

// The program's device, capture and last error stay as they were.
static void probe_on(int device, int current, bool keeps_stream) {
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    hipError_t earlier = HIP(hipPeekAtLastError)();
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    hipError_t error = device == current ? hipSuccess : HIP(hipSetDevice)(device);
    if (error == hipSuccess)
        error = launch_probe(keeps_stream);
    if (device != current)
        HIP(hipSetDevice)(current);
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    if (earlier == hipSuccess)
        HIP(hipGetLastError)();
    if (error != hipSuccess && !atomic_exchange(&given_up, true))
        log_warn("a trial launch failed with %s; programs see the real LDS size until one of their own has run",
                 HIP(hipGetErrorName)(error));
}

static bool is_supported(int device) {
    const struct gpu *gpu = hip_device_gpu(device);
    return gpu && gpu->chip->supported;
}

// A stream costs memory on its device, so the choice is the one that the program is likeliest to use.
static int choose_device(int concerned, int current) {
    if (current && is_supported(current))
        return current;
    if (is_supported(concerned))
        return concerned;
    for (int device = 0; hip_device_gpu(device); device++)
        if (is_supported(device))
            return device;
    return -1;
}

// The runtime and its threads take the loader's lock, so work on a GPU under that lock can deadlock. Only a program
// that fails without the shim is put at that risk, and even then nothing waits for another thread: destroying a stream
// would, and so would any launch where streams have threads of their own.
static bool prove(int concerned, bool is_needed) {
    if (sight != SIGHT_LIVE || given_up || sight_is_inherited())
        return packet_hook_is_proven();
    int saved_errno = errno, current = 0;
    int device = HIP(hipGetDevice)(&current) == hipSuccess ? choose_device(concerned, current) : -1;
    bool is_held = loader_is_held();
    if (device >= 0 && (!is_held || (is_needed && !streams_have_threads())))
        probe_on(device, current, is_held || may_have_callbacks);
    errno = saved_errno;
    return packet_hook_is_proven();
}

bool hip_prove_hook(int concerned) { return prove(concerned, false); }
bool hip_need_hook(void) { return prove(0, true); }

// HIP is given a sibling's code, or less static LDS, while it loads a kernel, which it may do inside the launch call.
// If that call is not the first to come here, the first was no proof: it was captured, or went to another thread or
// past the hook.
bool hip_may_launch_unproven(struct function function, hipStream_t stream) {
    static atomic_bool came_before;
    if (sight == SIGHT_LIVE && function.handle && function.is_stub)
        hip_load_function(function, stream);
    if (atomic_exchange(&came_before, true))
        hip_prove_hook(0);
    if (!function.handle) // a graph may have host nodes
        may_have_callbacks = true;
    if (!function.handle || !(hip_may_run_linked_sibling(stream) || hip_may_hide_static_lds(function)) ||
        hip_need_hook())
        return true;
    log_warn_once("refused a launch that may have more static LDS than the GPU or a sibling's code, since the shim "
                  "does not see launches");
    return false;
}
