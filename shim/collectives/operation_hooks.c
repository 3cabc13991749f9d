// The nccl calls that move data.
#include <stdlib.h>
#include <string.h>

#include "shim/collectives/hooks.h"

#define MOST_ELEMENTS (UINT64_C(1) << 48) // so that no size in bytes overflows

static ncclResult_t check_buffers(const struct operation *operation) {
    for (int peer = 0; peer < operation->communicator->size; peer++) {
        struct span sent = operation_sent(operation, peer), received = operation_received(operation, peer);
        if ((operation->count | sent.offset | sent.count | received.offset | received.count) >= MOST_ELEMENTS)
            return refuse_call(ncclInvalidArgument, "a count or displacement is 2^48 or more");
        if ((sent.count && !operation->input) || (received.count && !operation->output))
            return refuse_call(ncclInvalidArgument, "a buffer is NULL");
    }
    return ncclSuccess;
}

static ncclResult_t check(struct operation *operation) {
    struct communicator *self = operation->communicator;
    REQUIRE_MEETING(self);
    if (self->cancelled)
        return refuse_call(ncclInvalidUsage, "rank %d: the communicator's operations were aborted", self->rank);
    if (self->error)
        return refuse_call(self->error, "rank %d: the communicator has failed", self->rank);
    if (self->suspended)
        return refuse_call(ncclInvalidUsage, "the communicator is suspended");
    if (operation->type >= ncclNumTypes)
        return refuse_call(ncclInvalidArgument, "%d is not a data type", operation->type);
    if (operation->root < 0 || operation->root >= self->size)
        return refuse_call(ncclInvalidArgument, "rank %d is not among the %d ranks", operation->root, self->size);
    if (operation->op >= ncclNumOps) {
        const struct scaled_sum *entry = communicator_scaled_sum(self, operation->op);
        if (!entry || entry->type != operation->type)
            return refuse_call(ncclInvalidArgument, "%d is not an operator of this communicator and data type",
                               operation->op);
        operation->scaled_sum = *entry;
    }
    return check_buffers(operation);
}

static struct operation *new_operation(const struct operation *fields) {
    size_t peers = fields->kind == ALL_TO_ALL_VARYING ? fields->communicator->size : 0;
    struct operation *operation = malloc(sizeof *operation + peers * sizeof *operation->varying);
    if (operation)
        *operation = *fields;
    return operation;
}

static ncclResult_t submit(struct operation *operation) {
    ncclResult_t result = operation ? check(operation) : refuse_call(ncclSystemError, "no memory for an operation");
    // As in RCCL, a collective of no elements is no operation at all.
    if (result == ncclSuccess && (operation->count || operation->kind >= ALL_TO_ALL_VARYING)) {
        communicator_hold(operation->communicator);
        return group_add_operation(operation);
    }
    free(operation);
    return result;
}

// An option that is not set is zero or NCCL_CONFIG_UNDEF_INT.
static bool sets_unknown_option(const ncclCollConfig_t *config) {
    for (size_t at = sizeof *config; at + sizeof(int) <= config->header.size; at += sizeof(int)) {
        int word;
        memcpy(&word, (const char *)config + at, sizeof word);
        if (word != 0 && word != NCCL_CONFIG_UNDEF_INT)
            return true;
    }
    return false;
}

// Most of a config tunes RCCL's kernels. Its event says that the collective has started, and RCCL too may record it
// just before.
static ncclResult_t apply_config(struct communicator *self, const ncclCollConfig_t *config, hipStream_t stream) {
    REQUIRE_INITIALISED(config, offsetof(ncclCollConfig_t, userProfilerTag));
    if (sets_unknown_option(config))
        return refuse_call(ncclInvalidUsage, "the config of version %u sets an option that the shim does not know",
                           config->header.version);
    if (config->algSelection && *config->algSelection && config->forceAlgSelection)
        return refuse_unserved("algorithms of RCCL's, of which the config demands one");
    if (config->header.size < sizeof *config || !config->launchCompletionEvent)
        return ncclSuccess;
    int previous = switch_device(self->place.device);
    hipError_t error = HIP(hipEventRecord)(config->launchCompletionEvent, stream);
    switch_device(previous);
    return error ? refuse_call(ncclUnhandledCudaError, "HIP refused the config's event, with error %d", error)
                 : ncclSuccess;
}

#define FIELDS(kind_, ...)                                                                                             \
    (&(struct operation){.communicator = self, .stream = stream, .kind = kind_, .type = type, __VA_ARGS__})

// `parameters` and `arguments` are those that come before the communicator and the stream.
#define OPERATION(name, kind, parameters, arguments, ...)                                                              \
    NCCL_HOOK(ncclResult_t, name, (SPREAD parameters, ncclComm_t handle, hipStream_t stream),                          \
              (SPREAD arguments, handle, stream)) {                                                                    \
        UNLESS_OURS(name, SPREAD arguments, handle, stream);                                                           \
        return submit(new_operation(FIELDS(kind, .count = count, __VA_ARGS__)));                                       \
    }

// With it comes the form that takes an ncclCollConfig_t as well.
#define CONFIGURABLE(name, kind, parameters, arguments, ...)                                                           \
    OPERATION(name, kind, parameters, arguments, __VA_ARGS__)                                                          \
    NCCL_HOOK(ncclResult_t, name##Config,                                                                              \
              (SPREAD parameters, ncclComm_t handle, hipStream_t stream, const ncclCollConfig_t *config),              \
              (SPREAD arguments, handle, stream, config)) {                                                            \
        UNLESS_OURS(name##Config, SPREAD arguments, handle, stream, config);                                           \
        ncclResult_t result = config ? apply_config(self, config, stream) : ncclSuccess;                               \
        return result ? result : submit(new_operation(FIELDS(kind, .count = count, __VA_ARGS__)));                     \
    }

#define TYPED size_t count, ncclDataType_t type
#define BUFFERS const void *input, void *output, TYPED
#define BOTH .input = input, .output = output

// clang-format off
CONFIGURABLE(ncclAllReduce, ALL_REDUCE, (BUFFERS, ncclRedOp_t op), (input, output, count, type, op), BOTH, .op = op)
CONFIGURABLE(ncclReduce, REDUCE, (BUFFERS, ncclRedOp_t op, int root), (input, output, count, type, op, root),
             BOTH, .op = op, .root = root)
CONFIGURABLE(ncclReduceScatter, REDUCE_SCATTER, (BUFFERS, ncclRedOp_t op), (input, output, count, type, op), BOTH, .op = op)
CONFIGURABLE(ncclBroadcast, BROADCAST, (BUFFERS, int root), (input, output, count, type, root), BOTH, .root = root)
OPERATION(ncclBcast, BROADCAST, (void *both, TYPED, int root), (both, count, type, root),
          .input = both, .output = both, .root = root)
CONFIGURABLE(ncclAllGather, ALL_GATHER, (BUFFERS), (input, output, count, type), BOTH)
CONFIGURABLE(ncclGather, GATHER, (BUFFERS, int root), (input, output, count, type, root), BOTH, .root = root)
CONFIGURABLE(ncclScatter, SCATTER, (BUFFERS, int root), (input, output, count, type, root), BOTH, .root = root)
OPERATION(ncclAllToAll, ALL_TO_ALL, (BUFFERS), (input, output, count, type), BOTH) // its name before 2.28
CONFIGURABLE(ncclAlltoAll, ALL_TO_ALL, (BUFFERS), (input, output, count, type), BOTH)
OPERATION(ncclSend, SEND, (const void *input, TYPED, int peer), (input, count, type, peer), .input = input, .root = peer)
OPERATION(ncclRecv, RECEIVE, (void *output, TYPED, int peer), (output, count, type, peer), .output = output, .root = peer)
// clang-format on

NCCL_HOOK(ncclResult_t, ncclAllReduceWithBias,
          (BUFFERS, ncclRedOp_t op, ncclComm_t handle, hipStream_t stream, const void *bias),
          (input, output, count, type, op, handle, stream, bias)) {
    UNLESS_OURS(ncclAllReduceWithBias, input, output, count, type, op, handle, stream, bias);
    REQUIRE(bias);
    return submit(new_operation(FIELDS(ALL_REDUCE, BOTH, .count = count, .op = op, .bias = bias)));
}

#define VARYING_PARAMETERS                                                                                             \
    const void *input, const size_t *sent_counts, const size_t *sent_offsets, void *output,                            \
        const size_t *received_counts, const size_t *received_offsets
#define VARYING_ARGUMENTS input, sent_counts, sent_offsets, output, received_counts, received_offsets

#define VARYING(name)                                                                                                  \
    NCCL_HOOK(ncclResult_t, name, (VARYING_PARAMETERS, ncclDataType_t type, ncclComm_t handle, hipStream_t stream),    \
              (VARYING_ARGUMENTS, type, handle, stream)) {                                                             \
        UNLESS_OURS(name, VARYING_ARGUMENTS, type, handle, stream);                                                    \
        return submit_varying(self, VARYING_ARGUMENTS, type, stream);                                                  \
    }

static ncclResult_t submit_varying(struct communicator *self, VARYING_PARAMETERS, ncclDataType_t type,
                                   hipStream_t stream) {
    if (!sent_counts || !sent_offsets || !received_counts || !received_offsets)
        return refuse_call(ncclInvalidArgument, "an array of counts or displacements is NULL");
    struct operation *operation = new_operation(FIELDS(ALL_TO_ALL_VARYING, BOTH));
    for (int peer = 0; operation && peer < self->size; peer++)
        operation->varying[peer] = (struct varying_spans){{sent_offsets[peer], sent_counts[peer]},
                                                          {received_offsets[peer], received_counts[peer]}};
    return submit(operation);
}

VARYING(ncclAlltoAllv)
VARYING(ncclAllToAllv)
