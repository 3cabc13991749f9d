// The nccl calls that only RCCL serves. On one of the shim's communicators each is an error by name.
#include "shim/collectives/hooks.h"

#define UNSERVED(name, what, parameters, arguments)                                                                    \
    NCCL_HOOK(ncclResult_t, name, parameters, arguments) {                                                             \
        UNLESS_OURS(name, SPREAD arguments);                                                                           \
        return refuse_unserved(what);                                                                                  \
    }

// These have no status, and RCCL's fail with an empty team too.
#define UNSERVED_TEAM(name, parameters, arguments)                                                                     \
    NCCL_HOOK(ncclTeam_t, name, parameters, arguments) {                                                               \
        UNLESS_OURS(name, SPREAD arguments);                                                                           \
        refuse_unserved(DEVICE_API);                                                                                   \
        return (ncclTeam_t){0};                                                                                        \
    }

#define DEVICE_API "device API"
#define ONE_SIDED "one-sided operations"
#define ALGORITHMS "algorithms of RCCL's"

// clang-format off
UNSERVED(ncclCommRevoke, "revocation; abort it instead", (ncclComm_t handle, int flags), (handle, flags))
UNSERVED(ncclCommGrow, "way to add ranks",
         (ncclComm_t handle, int size, const ncclUniqueId *id, int rank, ncclComm_t *child, ncclConfig_t *config),
         (handle, size, id, rank, child, config))
UNSERVED(ncclCommGetUniqueId, "way to add ranks", (ncclComm_t handle, ncclUniqueId *id), (handle, id))

UNSERVED(ncclPutSignal, ONE_SIDED,
         (const void *input, size_t count, ncclDataType_t type, int peer, void *window, size_t offset, int signal,
          int context, unsigned flags, ncclComm_t handle, hipStream_t stream),
         (input, count, type, peer, window, offset, signal, context, flags, handle, stream))
UNSERVED(ncclSignal, ONE_SIDED, (int peer, int signal, int context, unsigned flags, ncclComm_t handle, hipStream_t stream),
         (peer, signal, context, flags, handle, stream))
UNSERVED(ncclWaitSignal, ONE_SIDED, (int count, void *signals, ncclComm_t handle, hipStream_t stream),
         (count, signals, handle, stream))

UNSERVED(ncclDevCommCreate, DEVICE_API, (ncclComm_t handle, const void *needs, void *made), (handle, needs, made))
UNSERVED(ncclDevCommDestroy, DEVICE_API, (ncclComm_t handle, const void *made), (handle, made))
UNSERVED(ncclGinBarrierCreateRequirement, DEVICE_API,
         (ncclComm_t handle, ncclTeam_t team, int count, void *barrier, void *needs), (handle, team, count, barrier, needs))
UNSERVED_TEAM(ncclTeamCft, (ncclComm_t handle, int mode), (handle, mode))
UNSERVED_TEAM(ncclTeamCftMultimem, (ncclComm_t handle), (handle))

#define ABOUT ncclComm_t handle, int function, uint64_t count, ncclDataType_t type
#define CHOICE int *algorithm, int *protocol, int *channels
UNSERVED(rcclGetAlgoInfo, ALGORITHMS, (ABOUT, int collnet, int nvls, int pipelined, CHOICE),
         (handle, function, count, type, collnet, nvls, pipelined, algorithm, protocol, channels))
UNSERVED(rcclSymKGetInfo, ALGORITHMS, (ABOUT, ncclRedOp_t op, CHOICE),
         (handle, function, count, type, op, algorithm, protocol, channels))
UNSERVED(rcclGetCollImplInfo, ALGORITHMS, (ABOUT, ncclRedOp_t op, const void *input, void *output, int captured, CHOICE),
         (handle, function, count, type, op, input, output, captured, algorithm, protocol, channels))
UNSERVED(mscclRunAlgo, ALGORITHMS,
         (const void *input, const size_t *sent_counts, const size_t *sent_offsets, void *output,
          const size_t *received_counts, const size_t *received_offsets, size_t count, ncclDataType_t type, int root,
          int peer, ncclRedOp_t op, int algorithm, ncclComm_t handle, hipStream_t stream),
         (input, sent_counts, sent_offsets, output, received_counts, received_offsets, count, type, root, peer, op,
          algorithm, handle, stream))
// clang-format on
