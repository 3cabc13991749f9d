// Loads the shim's own kernels, once for each device.
//
// It takes no lock, which could deadlock with the loader's. The module of a thread that loses a race stays loaded,
// since unloading it would wait for the device.
#include "shim/hip/own_kernels.h"

extern const char own_bundle[];

hipError_t find_own_kernel(enum own_kernel which, hipFunction_t *kernel) {
    static const char *const names[] = {[KERNEL_ROUND_TF32] = "rocshim_round_tf32",
                                        [KERNEL_AWAIT_FLAG] = "rocshim_await_flag",
                                        [KERNEL_PROBE] = PROBE_KERNEL};
    static _Atomic hipModule_t modules[MOST_CHIPS];
    static _Atomic hipFunction_t kernels[MOST_CHIPS][OWN_KERNELS];
    int device;
    hipError_t error = HIP(hipGetDevice)(&device);
    if (error != hipSuccess || device >= MOST_CHIPS)
        return error != hipSuccess ? error : hipErrorInvalidDevice;
    if ((*kernel = kernels[device][which]))
        return hipSuccess;
    hipModule_t module;
    if (!modules[device] && (error = HIP(hipModuleLoadData)(&module, own_bundle)) == hipSuccess)
        atomic_compare_exchange_strong(&modules[device], &(hipModule_t){NULL}, module);
    if (error == hipSuccess && (error = HIP(hipModuleGetFunction)(kernel, modules[device], names[which])) == hipSuccess)
        kernels[device][which] = *kernel;
    return error;
}
