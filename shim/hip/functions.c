// Finds out about a kernel's LDS.
#include "shim/hip/hip.h"

// Some calls take either kind where they declare a stub, so a failure here must not become the program's last error.
static bool static_lds_in_hip(struct function function, uint32_t *size) {
    hipFuncAttributes attributes = {0};
    int value = 0;
    hipError_t earlier = HIP(hipPeekAtLastError)();
    hipError_t result = function.is_stub ? HIP(hipFuncGetAttributes)(&attributes, function.handle)
                                         : HIP(hipFuncGetAttribute)(&value, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                                                    (hipFunction_t)function.handle);
    if (result != hipSuccess && earlier == hipSuccess)
        HIP(hipGetLastError)();
    *size = attributes.sharedSizeBytes + value;
    return result == hipSuccess;
}

void hip_load_function(struct function function) { static_lds_in_hip(function, &(uint32_t){0}); }

uint32_t hip_hidden_static_lds(struct function function) {
    if (!any_static_lds_is_hidden())
        return 0;
    const char *name = function.is_stub ? HIP(hipKernelNameRefByPtr)(function.handle, NULL)
                                        : HIP(hipKernelNameRef)((hipFunction_t)function.handle);
    return name ? hidden_static_lds(function.handle, name) : 0;
}

bool hip_function_lds(struct function function, struct function_lds *lds) {
    int device = 0;
    if (!function.handle || HIP(hipGetDevice)(&device) != hipSuccess || !(lds->shown = hip_shown_lds(device)) ||
        !static_lds_in_hip(function, &lds->fixed_in_hip))
        return false;
    lds->fixed = lds->fixed_in_hip ? lds->fixed_in_hip : hip_hidden_static_lds(function);
    lds->real = hip_device_gpu(device)->chip->lds;
    lds->own = hip_own_lds(device);
    return true;
}
