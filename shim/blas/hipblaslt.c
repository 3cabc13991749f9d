// hipBLASLt's TF32 compute type. Where the library has no kernels for it, the descriptor is made for fp32 instead, so
// heuristics, algorithms and epilogues work as they do for that, and each product gets rounded copies of its inputs.
#include <string.h>

#include "shim/blas/hipblas.h"
#include "shim/blas/layouts.h"
#include "shim/blas/marks.h"

enum { POINTER_MODE = 13, POINTERS_ON_HOST = 0 };

int hipblasLtMatmulDescGetAttribute(void *descriptor, int attribute, void *value, size_t size, size_t *written);

DEFINE_HOOKED_LIBRARY(hipblaslt, "libhipblaslt", HIPBLAS_NOT_SUPPORTED);

static struct marks emulating;

// From ROCm 7 on, the library builds TF32 for gfx950 out of bf16 products.
static bool library_has_tf32(void) {
    enum { ROCM_7 = 70000000 };
    const struct gpu *gpu = hip_current_gpu();
    const struct isa_target *target = gpu ? gpu->chip->target : NULL;
    int version = 0;
    HIP(hipRuntimeGetVersion)(&version);
    return target && (target->features & ISA_HAS_XF32 || (target->generation == ISA_GFX950 && version >= ROCM_7));
}

HOOK(hipblaslt, int, hipblasLtMatmulDescDestroy, (void *descriptor), (descriptor)) {
    set_mark(&emulating, descriptor, false);
    return NEXT(hipblasLtMatmulDescDestroy)(descriptor);
}

HOOK(hipblaslt, int, hipblasLtMatmulDescCreate, (void **descriptor, int compute_type, int scale_type),
     (descriptor, compute_type, scale_type)) {
    bool emulated =
        compute_type == COMPUTE_32F_FAST_TF32 && settings()->tf32 != TF32_SETTING_OFF && !library_has_tf32();
    int status = NEXT(hipblasLtMatmulDescCreate)(descriptor, emulated ? COMPUTE_32F : compute_type, scale_type);
    if (status != HIPBLAS_SUCCESS || set_mark(&emulating, *descriptor, emulated && settings()->tf32 == TF32_SETTING_ON))
        return status;
    NEXT(hipblasLtMatmulDescDestroy)(*descriptor);
    *descriptor = NULL;
    return HIPBLAS_ALLOC_FAILED;
}

// Those that are known to leave alone which floats of A and B are read: operations, epilogues, scales and tuning.
static bool is_known(int attribute) {
    switch (attribute) {
    case 0 ... 14:
    case 22 ... 23:
    case 31 ... 33:
    case 100 ... 105: return true;
    default: return false;
    }
}

HOOK(hipblaslt, int, hipblasLtMatmulDescSetAttribute, (void *descriptor, int attribute, const void *value, size_t size),
     (descriptor, attribute, value, size)) {
    int status = NEXT(hipblasLtMatmulDescSetAttribute)(descriptor, attribute, value, size);
    if (UNLIKELY(!is_known(attribute)) && status == HIPBLAS_SUCCESS && is_marked(&emulating, descriptor)) {
        rounding_forgo("hipblasLtMatmul", "an unknown descriptor attribute");
        set_mark(&emulating, descriptor, false);
    }
    return status;
}

// The library takes any alpha on the device for a vector, and reads the inputs whatever that holds.
static bool reads_inputs(void *descriptor, const float *alpha) {
    int32_t mode = -1;
    size_t written;
    REAL(hipblaslt, hipblasLtMatmulDescGetAttribute)(descriptor, POINTER_MODE, &mode, sizeof mode, &written);
    return alpha && (mode != POINTERS_ON_HOST || *alpha != 0);
}

#define MATMUL_ARGUMENTS                                                                                               \
    (handle, descriptor, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm, workspace,        \
     workspace_size, stream)

// The copies keep the inputs' layouts, for which the algorithm was chosen.
HOOK(hipblaslt, int, hipblasLtMatmul,
     (void *handle, void *descriptor, const void *alpha, const void *a, void *a_layout, const void *b, void *b_layout,
      const void *beta, const void *c, void *c_layout, void *d, void *d_layout, const void *algorithm, void *workspace,
      size_t workspace_size, hipStream_t stream),
     MATMUL_ARGUMENTS) {
    struct rounding rounding = {
        .caller = "hipblasLtMatmul", .stream = stream, .inputs = {{.data = a}, {.data = b}}, .keeps_layout = true};
    if (UNLIKELY(is_marked(&emulating, descriptor)) && layouts_describe(a_layout, b_layout, &rounding) &&
        reads_inputs(descriptor, alpha)) {
        hipError_t error = rounding_begin(&rounding);
        if (error != hipSuccess)
            return error == hipErrorOutOfMemory ? HIPBLAS_ALLOC_FAILED : HIPBLAS_EXECUTION_FAILED;
        a = rounding.inputs[0].data;
        b = rounding.inputs[1].data;
    }
    int status = NEXT(hipblasLtMatmul) MATMUL_ARGUMENTS;
    rounding_end(&rounding);
    return status;
}
