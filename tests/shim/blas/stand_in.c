// Stands in for the parts of hipBLASLt, rocBLAS and hipBLAS that no package has: arrays of pointers, and
// grouped products; and for the libraries in quick tests. It multiplies in fp32 on the GPU, in stream order, and has no
// TF32. It checks next to nothing.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tests/shim/blas/stand_in.h"

enum { TRANSPOSED = 112, INVALID = 3, NOT_SUPPORTED = 7, COMPUTE_32F = 2, ROCBLAS_F32 = 151 };

// The test sets these: hipMemcpy, hipModuleLaunchKernel, and the kernel of stand_in.hip.
int (*copy)(void *to, const void *from, size_t size, int kind);
int (*launch)(void *kernel, int, int, int, int, int, int, int lds, void *stream, void **arguments, void **extra);
void *kernel;

static int multiply(struct product product, int batches, void *stream) {
    int elements = product.m * product.n;
    return elements && batches &&
           launch(kernel, (elements + 63) / 64, batches, 1, 64, 1, 1, 0, stream, (void *[]){&product}, NULL);
}

// Handles, layouts and descriptors are all arrays of attributes.
static int create(int64_t **object) { return !(*object = calloc(256, sizeof **object)); }

static int set(int64_t *object, int attribute, const void *value, size_t size) {
    object[attribute] = size == sizeof(int32_t) ? *(const int32_t *)value : *(const int64_t *)value;
    return 0;
}

#define ALIAS(name, target) __typeof__(target) name __attribute__((alias(#target)))

#if defined(hipblasLt)
enum { BATCHES, STRIDE, ROWS = 4, COLUMNS, LEADING, MODE, OFFSET, SKIPPED_FLOATS = 200 /* of a later release */ };
enum { COMPUTE_TYPE = 255 };

int falls_back; // from TF32 to fp32, as the library does on some chips

static int destroy(void *object) {
    free(object);
    return 0;
}

ALIAS(hipblasLtMatmulDescDestroy, destroy);
ALIAS(hipblasLtMatmulPreferenceDestroy, destroy);
ALIAS(hipblasLtMatmulPreferenceSetAttribute, set);
ALIAS(hipblasLtCreate, create);
ALIAS(hipblasLtMatmulPreferenceCreate, create);
ALIAS(hipblasLtMatmulDescSetAttribute, set);
ALIAS(hipblasLtMatrixLayoutSetAttribute, set);

int hipblasLtMatmulDescCreate(int64_t **descriptor, int compute_type, int scale_type) {
    return create(descriptor) || set(*descriptor, COMPUTE_TYPE, &compute_type, sizeof compute_type);
}

int copy_descriptor(const int64_t *from,
                    int64_t *to) __asm__("_ZN13hipblaslt_ext10copyMatmulEP27hipblasLtMatmulDescOpaque_tS1_");
int copy_descriptor(const int64_t *from, int64_t *to) {
    memcpy(to, from, (COMPUTE_TYPE + 1) * sizeof *to);
    return 0;
}

static int has_algorithm(const int64_t *descriptor) { return falls_back || descriptor[COMPUTE_TYPE] == COMPUTE_32F; }

int hipblasLtMatmulDescGetAttribute(int64_t *descriptor, int attribute, void *value, size_t size, size_t *written) {
    memcpy(value, &descriptor[attribute], *written = size);
    return 0;
}

int hipblasLtMatrixLayoutCreate(int64_t **layout, int type, int64_t rows, int64_t columns, int64_t leading) {
    int status = create(layout);
    if (!status)
        memcpy(*layout + ROWS, (int64_t[]){rows, columns, leading}, 3 * sizeof **layout);
    return status;
}

int hipblasLtMatmulAlgoGetHeuristic(void *handle, void *descriptor, void *a, void *b, void *c, void *d,
                                    void *preference, int wanted, void *algorithms, int *found) {
    *found = has_algorithm(descriptor);
    return 0;
}

static struct operand operand(void *data, const int64_t *layout, int64_t mode, int64_t operation) {
    return (struct operand){.data = data,
                            .leading = layout[LEADING],
                            .stride = layout[STRIDE],
                            .offset = layout[OFFSET] + layout[SKIPPED_FLOATS],
                            .indirect = mode != 0,
                            .transposed = operation == TRANSPOSED};
}

// As in the library, A's batch mode holds for all four, and an algorithm that is given runs unchecked.
int hipblasLtMatmul(void *handle, int64_t *descriptor, const float *alpha, void *a, int64_t *a_layout, void *b,
                    int64_t *b_layout, const float *beta, void *c, int64_t *c_layout, void *d, int64_t *d_layout,
                    void *algorithm, void *workspace, size_t workspace_size, void *stream) {
    int64_t mode = a_layout[MODE], k = a_layout[descriptor[0] == TRANSPOSED ? ROWS : COLUMNS];
    struct product product = {operand(a, a_layout, mode, descriptor[0]),
                              operand(b, b_layout, mode, descriptor[1]),
                              operand(c, c_layout, mode, 0),
                              operand(d, d_layout, mode, 0),
                              (int)d_layout[ROWS],
                              (int)d_layout[COLUMNS],
                              (int)k,
                              *alpha,
                              *beta};
    return algorithm || has_algorithm(descriptor) ? multiply(product, (int)a_layout[BATCHES], stream) : NOT_SUPPORTED;
}
#else
#define SHAPES(size) int *a_operation, int *b_operation, size *m, size *n, size *k, float *alpha
#define TYPED(size, name) void **name, int name##_type, size *name##_leading
#define GROUPS_EX(size)                                                                                                \
    void *handle, SHAPES(size), TYPED(size, a), TYPED(size, b), float *beta, TYPED(size, c), TYPED(size, d),           \
        size groups, size *batches, int compute_type, int algorithm
#define ALL_F32                                                                                                        \
    handle, a_operation, b_operation, m, n, k, alpha, a, ROCBLAS_F32, a_leading, b, ROCBLAS_F32, b_leading, beta, c,   \
        ROCBLAS_F32, c_leading, d, ROCBLAS_F32, d_leading, groups, batches, ROCBLAS_F32, 0, 0
#endif

#if defined(rocblas)
#define GETTER(name, Type, value)                                                                                      \
    int name(const int64_t *handle, Type *answer) {                                                                    \
        *answer = value;                                                                                               \
        return 0;                                                                                                      \
    }

ALIAS(rocblas_create_handle, create);
GETTER(rocblas_get_stream, int64_t, handle[2])
GETTER(rocblas_get_math_mode, int, 0)
GETTER(rocblas_get_pointer_mode, int, handle[0] != 0)
GETTER(rocblas_get_batch_alpha_stride, int64_t, handle[1])
int rocblas_set_stream(int64_t *handle, int64_t stream) { return set(handle, 2, &stream, sizeof stream); }
int rocblas_set_math_mode(void *handle, int mode) { return 0; }
_Bool rocblas_is_device_memory_size_query(void *handle) { return 0; }

// As AMD's builds of rocBLAS 5.0 to 5.2 do when they hand a batch to hipBLASLt, it fetches the pointers at once.
int rocblas_sgemm_batched(void **handle, int a_operation, int b_operation, int m, int n, int k, const float *alpha,
                          void **a, int a_leading, void **b, int b_leading, const float *beta, void **c, int c_leading,
                          int batches) {
    enum { DEVICE_TO_HOST = 2 };
    void *as[batches], *bs[batches], *cs[batches];
    int status = copy(as, a, sizeof as, DEVICE_TO_HOST) || copy(bs, b, sizeof bs, DEVICE_TO_HOST) ||
                 copy(cs, c, sizeof cs, DEVICE_TO_HOST);
    for (int at = 0; at < batches && !status; at++) {
        struct operand left = {.data = as[at], .leading = a_leading, .transposed = a_operation == TRANSPOSED};
        struct operand right = {.data = bs[at], .leading = b_leading, .transposed = b_operation == TRANSPOSED};
        struct operand output = {.data = cs[at], .leading = c_leading};
        status = !as[at] || !bs[at]
                     ? INVALID
                     : multiply((struct product){left, right, output, output, m, n, k, *alpha, *beta}, 1, handle[2]);
    }
    return status;
}

#define OPERAND(name, is_transposed)                                                                                   \
    {.data = name + first, .leading = name##_leading[at], .indirect = 1, .transposed = is_transposed}

// The scalars are on the host in either pointer mode.
#define PRODUCTS(suffix, size)                                                                                         \
    int rocblas_gemm_grouped_batched_ex##suffix(GROUPS_EX(size), unsigned flags) {                                     \
        int status = 0;                                                                                                \
        for (size at = 0; at < groups; at++)                                                                           \
            if (d_leading[at] < m[at] || batches[at] < 0 || (a_type & b_type & c_type & d_type) != compute_type)       \
                return INVALID;                                                                                        \
        for (size at = 0, first = 0; at < groups && !status; first += batches[at++])                                   \
            status = multiply((struct product){OPERAND(a, a_operation[at] == TRANSPOSED),                              \
                                               OPERAND(b, b_operation[at] == TRANSPOSED), OPERAND(c, 0),               \
                                               OPERAND(d, 0), m[at], n[at], k[at], alpha[at], beta[at]},               \
                              batches[at], NULL);                                                                      \
        return status;                                                                                                 \
    }                                                                                                                  \
    int rocblas_sgemm_grouped_batched##suffix(void *handle, SHAPES(size), void **a, size *a_leading, void **b,         \
                                              size *b_leading, float *beta, void **c, size *c_leading, size groups,    \
                                              size *batches) {                                                         \
        void **d = c;                                                                                                  \
        size *d_leading = c_leading;                                                                                   \
        return rocblas_gemm_grouped_batched_ex##suffix(ALL_F32);                                                       \
    }
PRODUCTS(, int32_t)
PRODUCTS(_64, int64_t)
#elif defined(hipblas)
ALIAS(hipblasCreate, create);

#define PRODUCTS(suffix, size)                                                                                         \
    int rocblas_gemm_grouped_batched_ex##suffix(GROUPS_EX(size), unsigned flags);                                      \
    int hipblasGemmGroupedBatchedEx##suffix(GROUPS_EX(size)) {                                                         \
        return compute_type == COMPUTE_32F ? rocblas_gemm_grouped_batched_ex##suffix(ALL_F32) : NOT_SUPPORTED;         \
    }                                                                                                                  \
    int hipblasGemmGroupedBatchedExWithFlags##suffix(GROUPS_EX(size), int flags) {                                     \
        return compute_type == COMPUTE_32F ? rocblas_gemm_grouped_batched_ex##suffix(ALL_F32) : NOT_SUPPORTED;         \
    }
PRODUCTS(, int32_t)
PRODUCTS(_64, int64_t)
#endif
