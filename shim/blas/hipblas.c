// The two ways of asking hipBLAS for TF32 that it rejects on AMD GPUs: cuBLAS's math mode, and the compute type. Once
// it has, both become requests to rocBLAS, whose hooks do the work.
#include "shim/blas/hipblas.h"

#include "shim/blas/marks.h"
#include "shim/blas/parameters.h"
#include "shim/blas/rounding.h"
#include "shim/log.h"

enum { XF32_XDL_MATH = 1, TF32_TENSOR_OP_MATH = 3 };

DEFINE_HOOKED_LIBRARY(hipblas, "libhipblas", HIPBLAS_NOT_SUPPORTED);

static struct marks in_tensor_mode;

// Both refusals come before the library has done anything.
static bool is_to_be_served(int status) {
    return (status == HIPBLAS_NOT_SUPPORTED || status == HIPBLAS_INVALID_ENUM) && settings()->tf32 != TF32_SETTING_OFF;
}

HOOK(hipblas, int, hipblasSetMathMode, (void *handle, int mode), (handle, mode)) {
    int status = NEXT(hipblasSetMathMode)(handle, mode);
    bool renamed = mode == TF32_TENSOR_OP_MATH && is_to_be_served(status);
    if (renamed) {
        tf32_is_requested = true;
        status = NEXT(hipblasSetMathMode)(handle, XF32_XDL_MATH);
        tf32_is_requested = false;
    }
    return status == HIPBLAS_SUCCESS && !set_mark(&in_tensor_mode, handle, renamed) ? HIPBLAS_ALLOC_FAILED : status;
}

HOOK(hipblas, int, hipblasGetMathMode, (void *handle, int *mode), (handle, mode)) {
    int status = NEXT(hipblasGetMathMode)(handle, mode);
    if (status == HIPBLAS_SUCCESS && *mode == XF32_XDL_MATH && is_marked(&in_tensor_mode, handle))
        *mode = TF32_TENSOR_OP_MATH;
    return status;
}

HOOK(hipblas, int, hipblasDestroy, (void *handle), (handle)) {
    set_mark(&in_tensor_mode, handle, false);
    return NEXT(hipblasDestroy)(handle);
}

static int end_request(const char *name, int status) {
    if (tf32_is_requested && status == HIPBLAS_SUCCESS && tf32_rounds())
        log_info_once("%s asks for TF32, but no real fp32 product reached rocBLAS: its inputs were not rounded", name);
    tf32_is_requested = false;
    return status;
}

#define GEMM_EX(X, STRIDED, BATCHED, size)                                                                             \
    INPUTS(X, X, STRIDED, size)                                                                                        \
    MATRIX(X, X, STRIDED, size, c) BATCHED(size, batches) X(int, compute_type) X(int, algorithm)
#define WITH_FLAGS(X, STRIDED, BATCHED, size) GEMM_EX(X, STRIDED, BATCHED, size) X(int, flags)

#define PRODUCT(name, FORM, KIND, size)                                                                                \
    HOOK(hipblas, int, name, (void *handle KIND(FORM, DECLARED, size)), (handle KIND(FORM, PASSED, size))) {           \
        int status = NEXT(name)(handle KIND(FORM, PASSED, size));                                                      \
        if (compute_type != COMPUTE_32F_FAST_TF32 || !is_to_be_served(status))                                         \
            return status;                                                                                             \
        compute_type = COMPUTE_32F;                                                                                    \
        tf32_is_requested = true;                                                                                      \
        return end_request(#name, NEXT(name)(handle KIND(FORM, PASSED, size)));                                        \
    }

// In ROCm 6 the forms with a compute type end in _v2. The plain names there take a data type, and none has its value.
#define WIDTHS(name, FORM, KIND) PRODUCT(name, FORM, KIND, int32_t) PRODUCT(name##_64, FORM, KIND, int64_t)
#define VERSIONS(name, FORM, KIND) WIDTHS(name, FORM, KIND) WIDTHS(name##_v2, FORM, KIND)
#define PRODUCTS(name, KIND) VERSIONS(name, GEMM_EX, KIND) VERSIONS(name##WithFlags, WITH_FLAGS, KIND)

PRODUCTS(hipblasGemmEx, SINGLE)
PRODUCTS(hipblasGemmBatchedEx, INDIRECT)
PRODUCTS(hipblasGemmStridedBatchedEx, STRIDED)
WIDTHS(hipblasGemmGroupedBatchedEx, GROUPS_EX, GROUPED)
WIDTHS(hipblasGemmGroupedBatchedExWithFlags, GROUPS_EX_WITH_FLAGS, GROUPED)
