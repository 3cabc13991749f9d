// The nccl calls that move data.
#include <stdlib.h>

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
    if (self->error)
        return refuse_call(self->error, "rank %d: the communicator has failed", self->rank);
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
    if (result == ncclSuccess && (operation->count || operation->kind >= ALL_TO_ALL_VARYING))
        return group_add_operation(operation);
    free(operation);
    return result;
}

#define SPREAD(...) __VA_ARGS__
#define FIELDS(kind_, ...)                                                                                             \
    (&(struct operation){.communicator = self, .stream = stream, .kind = kind_, .type = type, __VA_ARGS__})

// `parameters` and `arguments` are those that come before the communicator and the stream.
#define OPERATION(name, kind, parameters, arguments, ...)                                                              \
    HOOK(rccl, ncclResult_t, name, (SPREAD parameters, ncclComm_t handle, hipStream_t stream),                         \
         (SPREAD arguments, handle, stream)) {                                                                         \
        UNLESS_OURS(name, SPREAD arguments, handle, stream);                                                           \
        return submit(new_operation(FIELDS(kind, .count = count, __VA_ARGS__)));                                       \
    }

#define TYPED size_t count, ncclDataType_t type
#define BUFFERS const void *input, void *output, TYPED
#define BOTH .input = input, .output = output

// clang-format off
OPERATION(ncclAllReduce, ALL_REDUCE, (BUFFERS, ncclRedOp_t op), (input, output, count, type, op), BOTH, .op = op)
OPERATION(ncclReduce, REDUCE, (BUFFERS, ncclRedOp_t op, int root), (input, output, count, type, op, root),
          BOTH, .op = op, .root = root)
OPERATION(ncclReduceScatter, REDUCE_SCATTER, (BUFFERS, ncclRedOp_t op), (input, output, count, type, op), BOTH, .op = op)
OPERATION(ncclBroadcast, BROADCAST, (BUFFERS, int root), (input, output, count, type, root), BOTH, .root = root)
OPERATION(ncclBcast, BROADCAST, (void *both, TYPED, int root), (both, count, type, root),
          .input = both, .output = both, .root = root)
OPERATION(ncclAllGather, ALL_GATHER, (BUFFERS), (input, output, count, type), BOTH)
OPERATION(ncclGather, GATHER, (BUFFERS, int root), (input, output, count, type, root), BOTH, .root = root)
OPERATION(ncclScatter, SCATTER, (BUFFERS, int root), (input, output, count, type, root), BOTH, .root = root)
OPERATION(ncclAllToAll, ALL_TO_ALL, (BUFFERS), (input, output, count, type), BOTH)
OPERATION(ncclAlltoAll, ALL_TO_ALL, (BUFFERS), (input, output, count, type), BOTH) // its name from NCCL 2.28 on
OPERATION(ncclSend, SEND, (const void *input, TYPED, int peer), (input, count, type, peer), .input = input, .root = peer)
OPERATION(ncclRecv, RECEIVE, (void *output, TYPED, int peer), (output, count, type, peer), .output = output, .root = peer)
// clang-format on

HOOK(rccl, ncclResult_t, ncclAllReduceWithBias,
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

HOOK(rccl, ncclResult_t, ncclAllToAllv,
     (VARYING_PARAMETERS, ncclDataType_t type, ncclComm_t handle, hipStream_t stream),
     (VARYING_ARGUMENTS, type, handle, stream)) {
    UNLESS_OURS(ncclAllToAllv, VARYING_ARGUMENTS, type, handle, stream);
    if (!sent_counts || !sent_offsets || !received_counts || !received_offsets)
        return refuse_call(ncclInvalidArgument, "an array of counts or displacements is NULL");
    struct operation *operation = new_operation(FIELDS(ALL_TO_ALL_VARYING, BOTH));
    for (int peer = 0; operation && peer < self->size; peer++)
        operation->varying[peer] = (struct varying_spans){{sent_offsets[peer], sent_counts[peer]},
                                                          {received_offsets[peer], received_counts[peer]}};
    return submit(operation);
}

HOOK(rccl, ncclResult_t, mscclRunAlgo,
     (VARYING_PARAMETERS, TYPED, int root, int peer, ncclRedOp_t op, int algorithm, ncclComm_t handle,
      hipStream_t stream),
     (VARYING_ARGUMENTS, count, type, root, peer, op, algorithm, handle, stream)) {
    UNLESS_OURS(mscclRunAlgo, VARYING_ARGUMENTS, count, type, root, peer, op, algorithm, handle, stream);
    return refuse_call(ncclInvalidUsage, "mscclRunAlgo cannot run on virtual GPUs in one process");
}
