// The nccl calls that make, set up and end communicators, and the group calls.
#include <stdio.h>
#include <string.h>

#include "shim/collectives/founding.h"
#include "shim/collectives/hooks.h"
#include "shim/collectives/rccl.h"
#include "shim/collectives/reach.h"

NCCL_HOOK(ncclResult_t, ncclGroupStart, (void), ()) {
    group_start();
    return rccl_is_loaded() ? ONWARD(ncclGroupStart)() : ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclGroupEnd, (void), ()) { return group_end(rccl_is_loaded() ? ONWARD(ncclGroupEnd) : NULL); }

NCCL_HOOK(ncclResult_t, ncclGroupSimulateEnd, (void *estimate), (estimate)) {
    group_abandon();
    return ONWARD(ncclGroupSimulateEnd)(estimate);
}

NCCL_HOOK(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * id), (id)) {
    if (rccl_is_loaded() || !id || !collectives_are_on())
        return ONWARD(ncclGetUniqueId)(id);
    *id = random_id();
    return ncclSuccess;
}

// RCCL gets the calls that are not the shim's concern, and reports bad arguments in its own words.
static bool is_for_rccl(const ncclComm_t *handle, int size, int rank) {
    return !collectives_are_on() || !handle || rank < 0 || rank >= size || size > MOST_RANKS;
}

#define REQUIRE_CONFIG(config)                                                                                         \
    if ((config) &&                                                                                                    \
        ((config)->header.size < offsetof(ncclConfig_t, cgaClusterSize) || (config)->header.size > MOST_CONFIG_BYTES)) \
    return refuse_call(ncclInvalidArgument, "a ncclConfig_t of %zu bytes was not initialised", (config)->header.size)

// The request outlives the call, and so points to nothing that RCCL would have copied.
static ncclResult_t found(ncclComm_t *handle, int size, int rank, struct rccl_request *request, const ncclUniqueId *ids,
                          const ncclConfig_t *config) {
    REQUIRE_CONFIG(config);
    memcpy(request->ids, ids, request->id_count * sizeof *ids);
    request->has_fixed_root = root_is_fixed(ids);
    if ((request->has_config = config))
        memcpy(request->config_bytes, config, config->header.size);
    if (request->config.netName)
        snprintf(request->network, sizeof request->network, "%s", request->config.netName);
    return found_by_id(handle, size, rank, request);
}

NCCL_HOOK(ncclResult_t, ncclCommInitRank, (ncclComm_t * handle, int size, ncclUniqueId id, int rank),
          (handle, size, id, rank)) {
    if (is_for_rccl(handle, size, rank))
        return ONWARD(ncclCommInitRank)(handle, size, id, rank);
    return found(handle, size, rank, &(struct rccl_request){.call = INIT_PLAIN, .id_count = 1}, &id, NULL);
}

NCCL_HOOK(ncclResult_t, ncclCommInitRankConfig,
          (ncclComm_t * handle, int size, ncclUniqueId id, int rank, ncclConfig_t *config),
          (handle, size, id, rank, config)) {
    if (is_for_rccl(handle, size, rank))
        return ONWARD(ncclCommInitRankConfig)(handle, size, id, rank, config);
    return found(handle, size, rank, &(struct rccl_request){.call = INIT_CONFIG, .id_count = 1}, &id, config);
}

NCCL_HOOK(ncclResult_t, ncclCommInitRankScalable,
          (ncclComm_t * handle, int size, int rank, int id_count, ncclUniqueId *ids, ncclConfig_t *config),
          (handle, size, rank, id_count, ids, config)) {
    if (is_for_rccl(handle, size, rank) || !ids || id_count < 1 || id_count > size)
        return ONWARD(ncclCommInitRankScalable)(handle, size, rank, id_count, ids, config);
    return found(handle, size, rank, &(struct rccl_request){.call = INIT_SCALABLE, .id_count = id_count}, ids, config);
}

NCCL_HOOK(ncclResult_t, ncclCommInitAll, (ncclComm_t * handles, int size, const int *devices),
          (handles, size, devices)) {
    if (!collectives_are_on() || !handles || size < 1 || size > MOST_RANKS)
        return ONWARD(ncclCommInitAll)(handles, size, devices);
    struct placement places[MOST_RANKS];
    struct rank_facts facts[MOST_RANKS];
    for (int rank = 0; rank < size; rank++) {
        int device = devices ? devices[rank] : rank;
        if (device < 0)
            return refuse_call(ncclInvalidArgument, "HIP has no device %d", device);
        ncclResult_t result = placement_of(device, &places[rank]);
        if (result != ncclSuccess)
            return result;
        facts[rank] = places[rank].facts;
    }
    enum verdict verdict = verdict_for(facts, size);
    if (verdict == VERDICT_DUPLICATE)
        return refuse_call(ncclInvalidUsage, "two ranks are on the same GPU");
    if (verdict == VERDICT_SHIM)
        return found_all(handles, size, places);
    return ONWARD(ncclCommInitAll)(handles, size, devices);
}

NCCL_HOOK(ncclResult_t, ncclCommSplit, (ncclComm_t handle, int color, int key, ncclComm_t *child, ncclConfig_t *config),
          (handle, color, key, child, config)) {
    UNLESS_OURS(ncclCommSplit, handle, color, key, child, config);
    REQUIRE(child);
    REQUIRE_CONFIG(config);
    REQUIRE_MEETING(self);
    return found_by_split(self, color, key, config, child);
}

NCCL_HOOK(ncclResult_t, ncclCommShrink,
          (ncclComm_t handle, int *excluded, int count, ncclComm_t *child, ncclConfig_t *config, int flags),
          (handle, excluded, count, child, config, flags)) {
    UNLESS_OURS(ncclCommShrink, handle, excluded, count, child, config, flags);
    REQUIRE(excluded);
    REQUIRE(child);
    REQUIRE_CONFIG(config);
    REQUIRE_MEETING(self);
    if (flags & NCCL_SHRINK_ABORT)
        communicator_cancel(self);
    return found_by_shrink(self, excluded, count, config, child);
}

// Ends the shim's side of a handle, and then RCCL's, if it has one.
static ncclResult_t end_both_sides(ncclComm_t handle, bool (*end)(struct communicator *),
                                   ncclResult_t (*end_in_rccl)(ncclComm_t)) {
    HELD struct communicator *self = NULL;
    ncclResult_t refusal = look_behind(&handle, &self, false);
    if (refusal)
        return refusal;
    if (self)
        handle = end(self) ? self->rccl : NULL;
    return handle ? end_in_rccl(handle) : ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclCommDestroy, (ncclComm_t handle), (handle)) {
    return end_both_sides(handle, communicator_destroy, ONWARD(ncclCommDestroy));
}

NCCL_HOOK(ncclResult_t, ncclCommAbort, (ncclComm_t handle), (handle)) {
    return end_both_sides(handle, communicator_abort, ONWARD(ncclCommAbort));
}

NCCL_HOOK(ncclResult_t, ncclCommFinalize, (ncclComm_t handle), (handle)) {
    UNLESS_OURS(ncclCommFinalize, handle);
    return ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclCommSuspend, (ncclComm_t handle, int flags), (handle, flags)) {
    UNLESS_OURS(ncclCommSuspend, handle, flags);
    REQUIRE_MEETING(self);
    if (flags != NCCL_SUSPEND_MEM)
        return refuse_call(ncclInvalidArgument, "the flags are %#x, and not NCCL_SUSPEND_MEM", flags);
    return atomic_exchange(&self->suspended, true) ? refuse_call(ncclInvalidUsage, "it is suspended already")
                                                   : ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclCommResume, (ncclComm_t handle), (handle)) {
    UNLESS_OURS(ncclCommResume, handle);
    return atomic_exchange(&self->suspended, false) ? ncclSuccess
                                                    : refuse_call(ncclInvalidUsage, "it is not suspended");
}

// Registration only speeds RCCL up. The buffer's address serves as the token.
NCCL_HOOK(ncclResult_t, ncclCommRegister, (ncclComm_t handle, void *buffer, size_t size, void **token),
          (handle, buffer, size, token)) {
    UNLESS_OURS(ncclCommRegister, handle, buffer, size, token);
    REQUIRE(token);
    *token = buffer;
    return ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclCommWindowRegister, (ncclComm_t handle, void *buffer, size_t size, void **token, int flags),
          (handle, buffer, size, token, flags)) {
    UNLESS_OURS(ncclCommWindowRegister, handle, buffer, size, token, flags);
    REQUIRE(token);
    *token = buffer;
    return ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclWinGetUserPtr, (ncclComm_t handle, void *token, void **buffer), (handle, token, buffer)) {
    UNLESS_OURS(ncclWinGetUserPtr, handle, token, buffer);
    REQUIRE(token);
    REQUIRE(buffer);
    *buffer = token;
    return ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclCommDeregister, (ncclComm_t handle, void *token), (handle, token)) {
    UNLESS_OURS(ncclCommDeregister, handle, token);
    return ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t handle, void *token), (handle, token)) {
    UNLESS_OURS(ncclCommWindowDeregister, handle, token);
    return ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclRedOpCreatePreMulSum,
          (ncclRedOp_t * op, void *factor, ncclDataType_t type, ncclScalarResidence_t residence, ncclComm_t handle),
          (op, factor, type, residence, handle)) {
    UNLESS_OURS(ncclRedOpCreatePreMulSum, op, factor, type, residence, handle);
    REQUIRE(op);
    REQUIRE(factor);
    if (type >= ncclNumTypes)
        return refuse_call(ncclInvalidArgument, "%d is not a data type", type);
    struct scaled_sum *entry = self->scaled_sums;
    while (entry < self->scaled_sums + MOST_SCALED_SUMS && entry->used)
        entry++;
    if (entry == self->scaled_sums + MOST_SCALED_SUMS)
        return refuse_call(ncclInvalidUsage, "a communicator holds at most %d operators", MOST_SCALED_SUMS);
    *entry = (struct scaled_sum){.used = true, .type = type};
    if (residence == ncclScalarHostImmediate)
        memcpy(&entry->factor, factor, element_bytes(type));
    else
        entry->device_factor = factor;
    *op = FIRST_SCALED_SUM + (entry - self->scaled_sums);
    return ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t handle), (op, handle)) {
    UNLESS_OURS(ncclRedOpDestroy, op, handle);
    struct scaled_sum *entry = communicator_scaled_sum(self, op);
    if (!entry)
        return refuse_call(ncclInvalidArgument, "%d is not an operator that this communicator made", op);
    entry->used = false;
    return ncclSuccess;
}
