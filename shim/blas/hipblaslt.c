// hipBLASLt's TF32 compute type, on a GPU that has no kernels for it. There the library either finds no algorithm or
// falls back to fp32, by chip, release and shape.
//
// The program's descriptor is made for fp32, and a twin as it was asked for. The library first gets the twin. If it
// refuses that, heuristics, algorithms and epilogues work as they do for fp32, and the product gets rounded copies of
// its inputs. Only ROCSHIM_TF32=on has a twin.
#include <stdlib.h>

#include "shim/blas/hipblas.h"
#include "shim/blas/layouts.h"
#include "shim/blas/marks.h"

enum { A_OPERATION = 0, B_OPERATION = 1, POINTER_MODE = 13 };
enum { OPERATION_NONE = 111, POINTERS_ON_HOST = 0, PREFERRED_WORKSPACE = 1 };

int hipblasLtMatmulDescDestroy(void *descriptor);
int hipblasLtMatmulDescGetAttribute(void *descriptor, int attribute, void *value, size_t size, size_t *written);
int hipblasLtMatmulPreferenceCreate(void **preference);
int hipblasLtMatmulPreferenceSetAttribute(void *preference, int attribute, const void *value, size_t size);
int hipblasLtMatmulPreferenceDestroy(void *preference);

DEFINE_HOOKED_LIBRARY(hipblaslt, "libhipblaslt", HIPBLAS_NOT_SUPPORTED);

enum answer { TWIN_NOT_ASKED, TWIN_ACCEPTED, TWIN_REFUSED };

struct request {
    void *twin;
    _Atomic enum answer answer; // of the latest heuristic
    bool has_unknown_attribute;
};

static struct marks requests; // each descriptor with its struct request
static atomic_bool any_was_refused;

// From ROCm 7 on, the library builds TF32 for gfx950 out of bf16 products.
static bool library_has_tf32(void) {
    enum { ROCM_7 = 70000000 };
    const struct gpu *gpu = hip_current_gpu();
    const struct isa_target *target = gpu ? gpu->chip->target : NULL;
    int version = 0;
    HIP(hipRuntimeGetVersion)(&version);
    return target && (target->features & ISA_HAS_XF32 || (target->generation == ISA_GFX950 && version >= ROCM_7));
}

static void forget(void *descriptor) {
    struct request *request = note_on(&requests, descriptor);
    set_note(&requests, descriptor, NULL);
    if (request && request->twin)
        REAL(hipblaslt, hipblasLtMatmulDescDestroy)(request->twin);
    free(request);
}

HOOK(hipblaslt, int, hipblasLtMatmulDescDestroy, (void *descriptor), (descriptor)) {
    forget(descriptor);
    return NEXT(hipblasLtMatmulDescDestroy)(descriptor);
}

// hipblaslt_ext::copyMatmul replaces the compute type and every attribute, so the earlier request is void.
HOOK_SYMBOL(hipblaslt, int, copy_descriptor, "_ZN13hipblaslt_ext10copyMatmulEP27hipblasLtMatmulDescOpaque_tS1_",
            (void *from, void *to), (from, to)) {
    int status = NEXT(copy_descriptor)(from, to);
    if (status == HIPBLAS_SUCCESS)
        forget(to);
    return status;
}

HOOK(hipblaslt, int, hipblasLtMatmulDescCreate, (void **descriptor, int compute_type, int scale_type),
     (descriptor, compute_type, scale_type)) {
    bool emulated =
        compute_type == COMPUTE_32F_FAST_TF32 && settings()->tf32 != TF32_SETTING_OFF && !library_has_tf32();
    int status = NEXT(hipblasLtMatmulDescCreate)(descriptor, emulated ? COMPUTE_32F : compute_type, scale_type);
    if (status != HIPBLAS_SUCCESS || !emulated || !tf32_rounds())
        return status;
    struct request *request = calloc(1, sizeof *request);
    if (!request || !set_note(&requests, *descriptor, request)) {
        free(request);
        NEXT(hipblasLtMatmulDescDestroy)(*descriptor);
        *descriptor = NULL;
        return HIPBLAS_ALLOC_FAILED;
    }
    if (settings()->tf32 == TF32_SETTING_ON &&
        NEXT(hipblasLtMatmulDescCreate)(&request->twin, compute_type, scale_type) != HIPBLAS_SUCCESS)
        request->twin = NULL;
    return status;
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
    struct request *request = note_on(&requests, descriptor);
    if (!request || status != HIPBLAS_SUCCESS)
        return status;
    request->has_unknown_attribute |= !is_known(attribute);
    return request->twin ? NEXT(hipblasLtMatmulDescSetAttribute)(request->twin, attribute, value, size) : status;
}

#define HEURISTIC_ARGUMENTS(descriptor) (handle, descriptor, a, b, c, d, preference, wanted, results, found)

HOOK(hipblaslt, int, hipblasLtMatmulAlgoGetHeuristic,
     (void *handle, void *descriptor, void *a, void *b, void *c, void *d, void *preference, int wanted, void *results,
      int *found),
     HEURISTIC_ARGUMENTS(descriptor)) {
    struct request *request = note_on(&requests, descriptor);
    if (request && request->twin) {
        int status = NEXT(hipblasLtMatmulAlgoGetHeuristic) HEURISTIC_ARGUMENTS(request->twin);
        bool refused = status != HIPBLAS_SUCCESS || *found == 0;
        request->answer = refused ? TWIN_REFUSED : TWIN_ACCEPTED;
        if (!refused)
            return status;
        any_was_refused = true;
    }
    return NEXT(hipblasLtMatmulAlgoGetHeuristic) HEURISTIC_ARGUMENTS(descriptor);
}

static bool has_algorithm(void *handle, void *descriptor, void *const layouts[OPERANDS], uint64_t workspace_size) {
    void *preference;
    uint64_t result[32];
    int found = 0;
    if (REAL(hipblaslt, hipblasLtMatmulPreferenceCreate)(&preference) != HIPBLAS_SUCCESS)
        return true;
    REAL(hipblaslt, hipblasLtMatmulPreferenceSetAttribute)(preference, PREFERRED_WORKSPACE, &workspace_size,
                                                           sizeof workspace_size);
    int status =
        NEXT(hipblasLtMatmulAlgoGetHeuristic)(handle, descriptor, layouts[OPERAND_A], layouts[OPERAND_B],
                                              layouts[OPERAND_C], layouts[OPERAND_D], preference, 1, result, &found);
    REAL(hipblaslt, hipblasLtMatmulPreferenceDestroy)(preference);
    return status == HIPBLAS_SUCCESS && found > 0;
}

// The library runs a given algorithm unchecked. A program may have kept that from another descriptor's heuristic.
static bool algorithm_is_for_refusal(void *handle, struct request *request, void *const layouts[OPERANDS],
                                     uint64_t workspace_size) {
    if (request->answer == TWIN_NOT_ASKED && any_was_refused)
        request->answer = has_algorithm(handle, request->twin, layouts, workspace_size) ? TWIN_ACCEPTED : TWIN_REFUSED;
    return request->answer == TWIN_REFUSED;
}

// ROCm 6 writes eight bytes of pointer mode, whatever room it is given. The low half is the value.
static int32_t attribute_of(void *descriptor, int attribute) {
    int64_t value = 0;
    size_t written;
    REAL(hipblaslt, hipblasLtMatmulDescGetAttribute)(descriptor, attribute, &value, sizeof value, &written);
    return (int32_t)value;
}

// The library takes any alpha on the device for a vector, and reads the inputs whatever that holds.
static void round_inputs(void *descriptor, const struct request *request, const float *alpha,
                         void *const layouts[OPERANDS], struct rounding *rounding) {
    bool transposed[] = {attribute_of(descriptor, A_OPERATION) != OPERATION_NONE,
                         attribute_of(descriptor, B_OPERATION) != OPERATION_NONE};
    if (request->has_unknown_attribute)
        rounding_forgo(rounding->caller, "an unknown descriptor attribute");
    else if (alpha && layouts_describe(layouts, transposed, rounding) &&
             (attribute_of(descriptor, POINTER_MODE) != POINTERS_ON_HOST || *alpha != 0))
        rounding_begin(rounding);
}

#define MATMUL_ARGUMENTS(descriptor, a, b)                                                                             \
    (handle, descriptor, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm, workspace,        \
     workspace_size, stream)

// The copies keep the inputs' layouts, for which the algorithm was chosen. A product may come with no heuristic before
// it. If it then fails for want of an algorithm, nothing has been written.
HOOK(hipblaslt, int, hipblasLtMatmul,
     (void *handle, void *descriptor, const void *alpha, const void *a, void *a_layout, const void *b, void *b_layout,
      const void *beta, const void *c, void *c_layout, void *d, void *d_layout, const void *algorithm, void *workspace,
      size_t workspace_size, hipStream_t stream),
     MATMUL_ARGUMENTS(descriptor, a, b)) {
    struct request *request = note_on(&requests, descriptor);
    if (!request)
        return NEXT(hipblasLtMatmul) MATMUL_ARGUMENTS(descriptor, a, b);
    void *layouts[OPERANDS] = {a_layout, b_layout, c_layout, d_layout};
    if (request->twin && !(algorithm && algorithm_is_for_refusal(handle, request, layouts, workspace_size))) {
        int status = NEXT(hipblasLtMatmul) MATMUL_ARGUMENTS(request->twin, a, b);
        if (status == HIPBLAS_SUCCESS || has_algorithm(handle, request->twin, layouts, workspace_size))
            return status;
    }
    struct rounding rounding = {
        .caller = "hipblasLtMatmul", .stream = stream, .inputs = {{.data = a}, {.data = b}}, .keeps_layout = true};
    round_inputs(descriptor, request, alpha, layouts, &rounding);
    int status = NEXT(hipblasLtMatmul) MATMUL_ARGUMENTS(descriptor, rounding.inputs[0].data, rounding.inputs[1].data);
    rounding_end(&rounding);
    return status;
}
