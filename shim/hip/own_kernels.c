// Loads the shim's own kernels, once for each device.
#include "shim/hip/own_kernels.h"

#include <pthread.h>

extern const char own_bundle[];

hipError_t find_own_kernel(enum own_kernel which, hipFunction_t *kernel) {
    static const char *const names[] = {[KERNEL_ROUND_TF32] = "rocshim_round_tf32",
                                        [KERNEL_AWAIT_FLAG] = "rocshim_await_flag",
                                        [KERNEL_PROBE] = PROBE_KERNEL};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static hipModule_t modules[MOST_CHIPS];
    static hipFunction_t kernels[MOST_CHIPS][OWN_KERNELS];
    int device;
    hipError_t error = HIP(hipGetDevice)(&device);
    if (error != hipSuccess || device >= MOST_CHIPS)
        return error != hipSuccess ? error : hipErrorInvalidDevice;
    hipModule_t module;
    pthread_mutex_lock(&lock);
    if (!modules[device] && (error = HIP(hipModuleLoadData)(&module, own_bundle)) == hipSuccess)
        modules[device] = module;
    if (error == hipSuccess && !kernels[device][which])
        error = HIP(hipModuleGetFunction)(&kernels[device][which], modules[device], names[which]);
    *kernel = kernels[device][which];
    pthread_mutex_unlock(&lock);
    return error;
}
