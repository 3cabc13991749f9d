// Loads the shim's own kernels, once for each device.
//
// It takes no lock, which could deadlock with the loader's. The module of a thread that loses a race stays loaded,
// since unloading it would wait for the device.
#include "shim/hip/own_kernels.h"

#include <stdlib.h>
#include <string.h>

extern const char own_bundle[];

static _Atomic hipFunction_t kernels[MOST_CHIPS][OWN_KERNELS];

bool is_own_kernel(enum own_kernel which, const void *function) {
    for (unsigned device = 0; function && device < MOST_CHIPS; device++)
        if (kernels[device][which] == function)
            return true;
    return false;
}

// HIP 6 reopens the file that an image is mapped from, and fails if that has gone or has a space in its path. It may
// read the image for as long as the module is loaded.
static hipError_t load(hipModule_t *module) {
    static void *_Atomic image;
    if (!image) {
        size_t size = emu_image_size(own_bundle);
        void *copy = malloc(size);
        if (copy && !atomic_compare_exchange_strong(&image, &(void *){NULL}, memcpy(copy, own_bundle, size)))
            free(copy);
    }
    return image ? HIP(hipModuleLoadData)(module, image) : hipErrorOutOfMemory;
}

hipError_t find_own_kernel(enum own_kernel which, hipFunction_t *kernel) {
    static const char *const names[] = {[KERNEL_ROUND_TF32] = "rocshim_round_tf32",
                                        [KERNEL_AWAIT_FLAG] = "rocshim_await_flag",
                                        [KERNEL_PROBE] = PROBE_KERNEL};
    static _Atomic hipModule_t modules[MOST_CHIPS];
    int device;
    hipError_t error = HIP(hipGetDevice)(&device);
    if (error != hipSuccess || device >= MOST_CHIPS)
        return error != hipSuccess ? error : hipErrorInvalidDevice;
    if ((*kernel = kernels[device][which]))
        return hipSuccess;
    hipModule_t module;
    if (!modules[device] && (error = load(&module)) == hipSuccess)
        atomic_compare_exchange_strong(&modules[device], &(hipModule_t){NULL}, module);
    if (error == hipSuccess && (error = HIP(hipModuleGetFunction)(kernel, modules[device], names[which])) == hipSuccess)
        kernels[device][which] = *kernel;
    return error;
}
