// Lays out the rounded copies and launches the kernel that fills them.
#include "shim/blas/rounding.h"

#include "shim/hip/own_kernels.h"
#include "shim/kernels/round_kernel.h"
#include "shim/ledger.h"
#include "shim/log.h"

enum { ALIGNMENT = 256, MOST_GROUPS = 4096 /* of a launch; each then takes several turns */ };
#define MOST_FLOATS (INT64_C(1) << 46)

THREAD_LOCAL bool tf32_is_requested;
static THREAD_LOCAL const struct rounding *begun;

bool matrices_are_sound(const struct matrices *matrices) {
    return matrices->data && matrices->rows > 0 && matrices->columns > 0 && matrices->batches > 0 &&
           matrices->leading >= matrices->rows;
}

// One input's part of the workspace: its pointers if it is indirect, and then its floats.
struct placement {
    struct matrices copy;
    size_t pointers_at, first_at;
};

static size_t aligned(size_t size) { return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

static bool is_shared(const struct matrices *matrices) { return !matrices->indirect && matrices->stride == 0; }

// Returns false if no memory could be that large.
static bool place(const struct matrices *input, bool keeps_layout, struct placement *placement, size_t *size) {
    struct matrices *copy = &placement->copy;
    *copy = *input;
    copy->leading = keeps_layout ? input->leading : input->rows;
    __int128 each = (__int128)copy->leading * (copy->columns - 1) + copy->rows;
    if (each > MOST_FLOATS || copy->batches > MOST_FLOATS)
        return false;
    if (input->indirect || (!keeps_layout && !is_shared(input)))
        copy->stride = (int64_t)each;
    __int128 reach = (__int128)copy->stride * (copy->batches - 1), before = reach < 0 ? -reach : 0;
    __int128 floats = each + (reach < 0 ? -reach : reach);
    if (floats > MOST_FLOATS)
        return false;
    placement->pointers_at = *size;
    *size += aligned(copy->indirect ? copy->batches * sizeof(void *) : 0);
    placement->first_at = *size + (size_t)before * sizeof(float);
    *size += aligned((size_t)floats * sizeof(float));
    return true;
}

static hipError_t launch(const struct rounding *rounding, hipFunction_t kernel, const struct matrices *input,
                         struct placement *placement) {
    char *memory = rounding->workspace.memory;
    struct round_request request = {
        .source = input->indirect ? NULL : input->data,
        .sources = input->indirect ? input->data : NULL,
        .copy = (unsigned *)(memory + placement->first_at),
        .copies = input->indirect ? (unsigned **)(memory + placement->pointers_at) : NULL,
        .alpha = rounding->device_alpha,
        .rows = input->rows,
        .columns = input->columns,
        .batches = is_shared(input) ? 1 : input->batches,
        .source_column = input->leading,
        .source_batch = input->stride,
        .copy_column = placement->copy.leading,
        .copy_batch = placement->copy.stride,
        .offset = input->offset,
        .graph_memory = rounding->workspace.graph_memory,
    };
    if (input->leading == input->rows) {
        request.rows *= request.columns;
        request.columns = 1;
    }
    long long wanted[3] = {(request.rows - 1) / ROUND_WORKGROUP + 1, request.columns, request.batches};
    for (long long axis = 0, left = MOST_GROUPS; axis < 3; left /= request.groups[axis++])
        request.groups[axis] = wanted[axis] < left ? wanted[axis] : left;
    placement->copy.data = input->indirect ? (void *)request.copies : request.copy;
    return HIP(hipModuleLaunchKernel)(kernel, request.groups[0], request.groups[1], request.groups[2], ROUND_WORKGROUP,
                                      1, 1, 0, rounding->stream, (void *[]){&request}, NULL);
}

#define WORDS_OF(input)                                                                                                \
    (intptr_t)(input).data, (input).rows, (input).columns, (input).batches, (input).leading, (input).stride,           \
        (input).indirect, (input).offset

// Changes the inputs only if both have their copy.
static hipError_t copy_inputs(struct rounding *rounding, size_t *size) {
    struct placement placements[2];
    hipFunction_t kernel;
    for (unsigned i = 0; i < 2; i++)
        if (!place(&rounding->inputs[i], rounding->keeps_layout, &placements[i], size))
            return hipErrorOutOfMemory;
    struct recipe recipe = {{WORDS_OF(rounding->inputs[0]), WORDS_OF(rounding->inputs[1]),
                             (intptr_t)rounding->device_alpha, rounding->keeps_layout}};
    hipError_t error = workspace_acquire(rounding->stream, &recipe, *size, &rounding->workspace);
    if (error == hipSuccess)
        error = find_own_kernel(KERNEL_ROUND_TF32, &kernel);
    for (unsigned i = 0; i < 2 && error == hipSuccess; i++)
        error = launch(rounding, kernel, &rounding->inputs[i], &placements[i]);
    for (unsigned i = 0; i < 2 && error == hipSuccess; i++) {
        rounding->first_copies[i] = (float *)((char *)rounding->workspace.memory + placements[i].first_at);
        rounding->inputs[i] = placements[i].copy;
    }
    return error;
}

void rounding_forgo(const char *caller, const char *obstacle) {
    log_warn_once("%s asks for TF32, but the shim cannot copy its inputs (%s): such products keep full fp32 precision",
                  caller, obstacle);
}

static void explain_failure(const char *caller, hipError_t error, size_t size) {
    if (error != hipErrorOutOfMemory)
        rounding_forgo(caller, HIP(hipGetErrorName)(error));
    else
        log_warn_once("%s asks for TF32, but there is no memory for rounded copies of its inputs (at least %zu bytes; "
                      "one product may take 1/%d of the card, and up to %d together 1/%d): such products keep full "
                      "fp32 precision",
                      caller, size, CARD_PER_WORKSPACE, MOST_WORKSPACES, CARD_PER_ALL_WORKSPACES);
}

void rounding_begin(struct rounding *rounding) {
    // Loading and allocating would otherwise break a capture, this stream's or another thread's.
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    hipError_t earlier = hip_last_error();
    size_t size = 0;
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    hipError_t error = copy_inputs(rounding, &size);
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    if (error != hipSuccess) {
        rounding_end(rounding);
        explain_failure(rounding->caller, error, size);
        hip_restore_last_error(earlier);
        return;
    }
    begun = rounding;
    counter_add(COUNTER_TF32_LAUNCHES, 1);
    log_info_once("%s asks for TF32, which the library lacks here: multiplying rounded copies in fp32",
                  rounding->caller);
}

void rounding_end(struct rounding *rounding) {
    if (begun == rounding)
        begun = NULL;
    workspace_release(&rounding->workspace);
}

// AMD's rocBLAS can fetch an array of pointers with hipMemcpy, which does not wait for a non-blocking stream to fill
// it. So between rounding_begin and rounding_end, this makes such a copy from what the array is going to hold. False
// for any other copy.
static bool serves_copy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
    for (unsigned i = 0; begun && kind == hipMemcpyDeviceToHost && i < 2; i++) {
        const struct matrices *copy = &begun->inputs[i];
        if (!copy->indirect || from != copy->data || size != copy->batches * sizeof(float *))
            continue;
        for (int64_t batch = 0; batch < copy->batches; batch++)
            ((const float **)to)[batch] = begun->first_copies[i] + (batch * copy->stride - copy->offset);
        return true;
    }
    return false;
}

HIP_HOOK(hipMemcpy, (void *to, const void *from, size_t size, hipMemcpyKind kind), (to, from, size, kind)) {
    return serves_copy(to, from, size, kind)
               ? hipSuccess
               : hip_waited(NEXT(hipMemcpy)(to, from, size, kind), (struct waited){.source = from});
}
