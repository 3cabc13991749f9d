// Proves that HIP's launches pass the packet hook, before anything is promised that depends on it.
//
// The program's own first launch is proof, and costs nothing. Where a promise comes earlier, the shim launches an empty
// kernel on a stream of its own, and looks whether the packet arrives.
#include <errno.h>
#include <unistd.h>

#include "shim/hip/own_kernels.h"
#include "shim/log.h"

enum { PAUSE_US = 100, PAUSES_FOR_PACKET = 50 * 1000, PAUSES_FOR_STREAM = 5 * 1000 };

static atomic_bool given_up;

// The stream may share its hardware queue with one that waits for the program, so it is destroyed only when idle.
static void await_verdict(hipStream_t stream) {
    for (unsigned pause = 0; sight == SIGHT_LIVE && pause < PAUSES_FOR_PACKET; pause++) {
        if (HIP(hipStreamQuery)(stream) != hipErrorNotReady)
            break;
        usleep(PAUSE_US);
    }
    sight_lose("a trial launch through HIP did not reach the shim's packet hook");
    for (unsigned pause = 0; pause < PAUSES_FOR_STREAM; pause++) {
        if (HIP(hipStreamQuery)(stream) != hipErrorNotReady)
            return (void)HIP(hipStreamDestroy)(stream);
        usleep(PAUSE_US);
    }
}

static hipError_t launch_probe(void) {
    hipFunction_t kernel;
    hipStream_t stream;
    hipError_t error = find_own_kernel(KERNEL_PROBE, &kernel);
    if (error != hipSuccess || (error = HIP(hipStreamCreateWithFlags)(&stream, hipStreamNonBlocking)) != hipSuccess)
        return error;
    probes_under_way++;
    error = HIP(hipModuleLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
    if (error == hipSuccess)
        await_verdict(stream);
    else
        HIP(hipStreamDestroy)(stream);
    probes_under_way--;
    return error;
}

// The program's device, capture and last error stay as they were.
static void probe_on(int device, int current) {
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    hipError_t earlier = HIP(hipPeekAtLastError)();
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    hipError_t error = device == current ? hipSuccess : HIP(hipSetDevice)(device);
    if (error == hipSuccess)
        error = launch_probe();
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

// Threads that race here each make a probe. A lock could deadlock with the loader's, since constructors call HIP.
bool hip_prove_hook(int concerned) {
    int saved_errno = errno, current = 0;
    if (sight == SIGHT_LIVE && !given_up && HIP(hipGetDevice)(&current) == hipSuccess) {
        int device = choose_device(concerned, current);
        if (device >= 0)
            probe_on(device, current);
    }
    errno = saved_errno;
    return packet_hook_is_proven();
}

// Static LDS is hidden from HIP while it loads a kernel, which it may do inside the launch call. If that call is not
// the first to come here, the first was no proof: it was captured, or went to another thread or past the hook.
bool hip_may_launch_unproven(struct function function) {
    static atomic_bool came_before;
    if (sight == SIGHT_LIVE && function.handle && function.is_stub && !given_up)
        hip_load_function(function);
    if ((atomic_exchange(&came_before, true) || any_static_lds_is_hidden()) && hip_prove_hook(0))
        return true;
    if (function.handle ? !hip_hidden_static_lds(function) : !any_static_lds_is_hidden())
        return true;
    log_warn_once("refused a launch that may have more static LDS than the GPU, since the shim does not see launches");
    return false;
}
