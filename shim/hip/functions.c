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

void hip_load_function(struct function function, hipStream_t stream) {
    int current = 0, device = stream ? HIP(hipGetStreamDeviceId)(stream) : -1;
    bool switches = device >= 0 && HIP(hipGetDevice)(&current) == hipSuccess && device != current &&
                    HIP(hipSetDevice)(device) == hipSuccess;
    static_lds_in_hip(function, &(uint32_t){0});
    if (switches)
        HIP(hipSetDevice)(current);
}

const char *hip_function_name(struct function function) {
    return function.is_stub ? HIP(hipKernelNameRefByPtr)(function.handle, NULL)
                            : HIP(hipKernelNameRef)((hipFunction_t)function.handle);
}

static uint32_t hidden_lds_of(struct function function) {
    const char *name = any_static_lds_is_hidden() ? hip_function_name(function) : NULL;
    return name ? hidden_static_lds(function.handle, name) : 0;
}

// What has no name is no stub. HIP 7 takes a hipFunction_t in its place, and there is no safe way to ask about that.
bool hip_may_hide_static_lds(struct function function) {
    return any_static_lds_is_hidden() && (!hip_function_name(function) || hidden_lds_of(function));
}

static void fill_in(struct function function, int device, struct function_lds *lds) {
    lds->fixed = lds->fixed_in_hip ? lds->fixed_in_hip : hidden_lds_of(function);
    lds->real = hip_device_gpu(device)->chip->lds;
    lds->own = hip_own_lds(device);
    // A kernel whose static LDS alone must spill leaves its caller no choice.
    lds->shown = hip_shown_lds(device) || lds->fixed > lds->own ? lds->usable : lds->own;
}

bool hip_function_lds(struct function function, struct function_lds *lds) {
    int device = 0;
    if (!function.handle || HIP(hipGetDevice)(&device) != hipSuccess || !(lds->usable = hip_usable_lds(device)) ||
        !static_lds_in_hip(function, &lds->fixed_in_hip))
        return false;
    fill_in(function, device, lds);
    return true;
}

// hipFuncGetAttribute would crash on another device's kernel. To some versions of HIP, device 0 is the current one.
bool hip_kernel_lds(hipFunction_t kernel, int device, struct function_lds *lds) {
    hipError_t (*ask)(int *, hipFunction_attribute, hipFunction_t, int) =
        library_symbol(&hip_library, "hipKernelGetAttribute");
    int fixed = 0;
    if (!ask || ask(&fixed, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel, device) != hipSuccess ||
        (!device && HIP(hipGetDevice)(&device) != hipSuccess))
        return false;
    lds->fixed_in_hip = fixed;
    if ((lds->usable = hip_usable_lds(device)))
        fill_in(FUNCTION(kernel), device, lds);
    return lds->usable;
}
