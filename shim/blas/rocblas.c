// rocBLAS's xf32 math mode. On a GPU without it the library accepts the mode and forgets it. Where the mode stands for
// a request that hipBLAS refused, or with ROCSHIM_TF32=always, the shim remembers it and rounds the inputs of that
// handle's fp32 products. The declarations are rocBLAS 4's and 5's.
#include <sys/param.h>

#include "shim/blas/marks.h"
#include "shim/blas/parameters.h"
#include "shim/blas/rounding.h"

enum { SUCCESS = 0, NOT_IMPLEMENTED = 2, MEMORY_ERROR = 5 };
enum { XF32_MATH = 1, POINTERS_ON_DEVICE = 1, TYPE_F32 = 151 };
enum { OPERATION_NONE = 111, OPERATION_CONJUGATE_TRANSPOSE = 113 };

int rocblas_get_stream(void *handle, hipStream_t *stream);
int rocblas_get_pointer_mode(void *handle, int *mode);
int rocblas_get_batch_alpha_stride(void *handle, int64_t *stride);
bool rocblas_is_device_memory_size_query(void *handle);

DEFINE_HOOKED_LIBRARY(rocblas, "librocblas", NOT_IMPLEMENTED);

static struct marks emulating;

HOOK(rocblas, int, rocblas_get_math_mode, (void *handle, int *mode), (handle, mode)) {
    int status = NEXT(rocblas_get_math_mode)(handle, mode);
    if (status == SUCCESS && is_marked(&emulating, handle))
        *mode = XF32_MATH;
    return status;
}

HOOK(rocblas, int, rocblas_set_math_mode, (void *handle, int mode), (handle, mode)) {
    int status = NEXT(rocblas_set_math_mode)(handle, mode), kept = mode;
    if (status != SUCCESS)
        return status;
    if (mode == XF32_MATH && (tf32_is_requested || settings()->tf32 == TF32_SETTING_ALWAYS))
        NEXT(rocblas_get_math_mode)(handle, &kept);
    return set_mark(&emulating, handle, kept != mode) ? SUCCESS : MEMORY_ERROR;
}

HOOK(rocblas, int, rocblas_destroy_handle, (void *handle), (handle)) {
    set_mark(&emulating, handle, false);
    return NEXT(rocblas_destroy_handle)(handle);
}

static bool wants_tf32(void *handle) { return UNLIKELY(tf32_is_requested || is_marked(&emulating, handle)); }

static bool is_operation(int operation) {
    return operation >= OPERATION_NONE && operation <= OPERATION_CONJUGATE_TRANSPOSE;
}

// op(input) has `height` rows and `width` columns.
static bool shape(struct matrices *input, int operation, int64_t height, int64_t width) {
    input->rows = operation == OPERATION_NONE ? height : width;
    input->columns = operation == OPERATION_NONE ? width : height;
    return is_operation(operation) && matrices_are_sound(input);
}

struct product {
    int a_operation, b_operation;
    int64_t m, n, k;
    const float *alpha;
};

// The first alpha on the device then says nothing of whether the other batches are read.
static bool has_alpha_per_batch(void *handle) {
    int64_t stride = 0;
    return REAL(rocblas, rocblas_get_batch_alpha_stride)(handle, &stride) == SUCCESS && stride != 0;
}

// Leaves `rounding` as it is for a call that reads no input, or that rocBLAS will reject.
static void round_inputs(void *handle, struct product product, struct rounding *rounding) {
    int pointer_mode;
    tf32_is_requested = false;
    if (!tf32_rounds() || !product.alpha || !shape(&rounding->inputs[0], product.a_operation, product.m, product.k) ||
        !shape(&rounding->inputs[1], product.b_operation, product.k, product.n) ||
        REAL(rocblas, rocblas_get_stream)(handle, &rounding->stream) != SUCCESS ||
        REAL(rocblas, rocblas_get_pointer_mode)(handle, &pointer_mode) != SUCCESS ||
        REAL(rocblas, rocblas_is_device_memory_size_query)(handle))
        return;
    if (pointer_mode == POINTERS_ON_DEVICE)
        rounding->device_alpha = product.alpha;
    if (rounding->device_alpha && rounding->inputs[0].batches > 1 && has_alpha_per_batch(handle))
        rounding_forgo(rounding->caller, "an alpha for each batch");
    else if (rounding->device_alpha || *product.alpha != 0)
        rounding_begin(rounding);
}

#define SGEMM(X, STRIDED, BATCHED, size)                                                                               \
    INPUTS(X, OMITTED, STRIDED, size) MATRIX(X, OMITTED, STRIDED, size, c) BATCHED(size, batches)
#define GEMM_EX(X, STRIDED, BATCHED, size)                                                                             \
    INPUTS(X, X, STRIDED, size)                                                                                        \
    MATRIX(X, X, STRIDED, size, c)                                                                                     \
    MATRIX(X, X, STRIDED, size, d)                                                                                     \
    BATCHED(size, batches) X(int, compute_type) X(int, algorithm) X(int32_t, solution) X(uint32_t, flags)
#define SGEMM_IS_FP32 true
#define GEMM_EX_IS_FP32 (a_type == TYPE_F32 && b_type == TYPE_F32 && compute_type == TYPE_F32)

// How each kind of batch describes an input, and what it takes back from the copy.
#define SINGLE_BATCH(name) .batches = 1
#define INDIRECT_BATCH(name) .batches = batches, .indirect = true
#define STRIDED_BATCH(name) .batches = batches, .stride = name##_stride
#define SINGLE_COPY(name, copy) name = (copy).data, name##_leading = (copy).leading
#define INDIRECT_COPY SINGLE_COPY
#define STRIDED_COPY(name, copy) SINGLE_COPY(name, copy), name##_stride = (copy).stride

#define PRODUCT(name, FORM, KIND, size)                                                                                \
    HOOK(rocblas, int, name, (void *handle KIND(FORM, DECLARED, size)), (handle KIND(FORM, PASSED, size))) {           \
        struct rounding rounding = {.caller = #name,                                                                   \
                                    .inputs = {{.data = a, .leading = a_leading, KIND##_BATCH(a)},                     \
                                               {.data = b, .leading = b_leading, KIND##_BATCH(b)}}};                   \
        if (wants_tf32(handle) && FORM##_IS_FP32)                                                                      \
            round_inputs(handle, (struct product){a_operation, b_operation, m, n, k, alpha}, &rounding);               \
        KIND##_COPY(a, rounding.inputs[0]), KIND##_COPY(b, rounding.inputs[1]);                                        \
        int status = NEXT(name)(handle KIND(FORM, PASSED, size));                                                      \
        rounding_end(&rounding);                                                                                       \
        return status;                                                                                                 \
    }
#define PRODUCTS(name, FORM, KIND) PRODUCT(name, FORM, KIND, int32_t) PRODUCT(name##_64, FORM, KIND, int64_t)

PRODUCTS(rocblas_sgemm, SGEMM, SINGLE)
PRODUCTS(rocblas_sgemm_batched, SGEMM, INDIRECT)
PRODUCTS(rocblas_sgemm_strided_batched, SGEMM, STRIDED)
PRODUCTS(rocblas_gemm_ex, GEMM_EX, SINGLE)
PRODUCTS(rocblas_gemm_batched_ex, GEMM_EX, INDIRECT)
PRODUCTS(rocblas_gemm_strided_batched_ex, GEMM_EX, STRIDED)

static bool group_is_valid(struct product product, int64_t a_leading, int64_t b_leading, int64_t output_leading) {
    return is_operation(product.a_operation) && is_operation(product.b_operation) &&
           (product.m | product.n | product.k) >= 0 &&
           a_leading >= (product.a_operation == OPERATION_NONE ? product.m : product.k) &&
           b_leading >= (product.b_operation == OPERATION_NONE ? product.k : product.n) && output_leading >= product.m;
}

// These describe the group `at`, whose matrices start at `first`.
#define GROUP_PRODUCT                                                                                                  \
    (struct product) { a_operation[at], b_operation[at], m[at], n[at], k[at], alpha + at }
#define GROUP_INPUT(name)                                                                                              \
    {.data = name + first, .leading = name##_leading[at], .batches = batches[at], .indirect = true}
#define GROUP_COPY(TYPED, size, name, copy)                                                                            \
    , (copy).data TYPED(int, name##_type), &(size) { (copy).leading }
#define GROUP_OUTPUT(TYPED, name) , name + first TYPED(int, name##_type), name##_leading + at
#define GROUP_OPERANDS(TYPED, size)                                                                                    \
    a_operation + at, b_operation + at, m + at, n + at, k + at,                                                        \
        alpha + at GROUP_COPY(TYPED, size, a, rounding.inputs[0]) GROUP_COPY(TYPED, size, b, rounding.inputs[1]),      \
        beta + at GROUP_OUTPUT(TYPED, c)

#define GROUPS_SGEMM(X, size) GROUPS_OPERANDS(X, OMITTED, size) GROUPS_COUNTS(X, size)
#define GROUPS_SGEMM_ONE(size) GROUP_OPERANDS(OMITTED, size), 1, batches + at
#define GROUPS_EX_WITH_FLAGS_ONE(size)                                                                                 \
    GROUP_OPERANDS(PASSED, size) GROUP_OUTPUT(PASSED, d), 1, batches + at, compute_type, algorithm, flags
#define PRESENT(type, name) &&name

// Each group becomes a call of its own. A call with any bad group stays whole, so that rocBLAS rejects it before it
// has written anything.
#define GROUPED_PRODUCT(name, FORM, size, is_fp32, output)                                                             \
    HOOK(rocblas, int, name, (void *handle FORM(DECLARED, size)), (handle FORM(PASSED, size))) {                       \
        bool splits = wants_tf32(handle) && tf32_rounds() && is_fp32 && groups > 0 &&                                  \
                      batches GROUPS_OPERANDS(PRESENT, OMITTED, size) GROUPS_MATRIX(PRESENT, OMITTED, size, output);   \
        for (size at = 0; splits && at < groups; at++)                                                                 \
            splits = batches[at] >= 0 && group_is_valid(GROUP_PRODUCT, a_leading[at], b_leading[at],                   \
                                                        MIN(c_leading[at], output##_leading[at]));                     \
        if (!splits)                                                                                                   \
            return NEXT(name)(handle FORM(PASSED, size));                                                              \
        int status = SUCCESS;                                                                                          \
        for (int64_t at = 0, first = 0; at < groups && status == SUCCESS; first += batches[at++]) {                    \
            struct rounding rounding = {.caller = #name, .inputs = {GROUP_INPUT(a), GROUP_INPUT(b)}};                  \
            round_inputs(handle, GROUP_PRODUCT, &rounding);                                                            \
            status = NEXT(name)(handle, FORM##_ONE(size));                                                             \
            rounding_end(&rounding);                                                                                   \
        }                                                                                                              \
        return status;                                                                                                 \
    }
#define GROUPED_PRODUCTS(name, FORM, ...)                                                                              \
    GROUPED_PRODUCT(name, FORM, int32_t, __VA_ARGS__) GROUPED_PRODUCT(name##_64, FORM, int64_t, __VA_ARGS__)

GROUPED_PRODUCTS(rocblas_sgemm_grouped_batched, GROUPS_SGEMM, SGEMM_IS_FP32, c)
GROUPED_PRODUCTS(rocblas_gemm_grouped_batched_ex, GROUPS_EX_WITH_FLAGS, GEMM_EX_IS_FP32, d)
