// The nccl calls that make, set up and end communicators, and the group calls.
#include <string.h>

#include "shim/collectives/hooks.h"
#include "shim/collectives/rccl.h"

NCCL_HOOK(ncclResult_t, ncclGroupStart, (void), ()) {
    group_start();
    return rccl_is_loaded() ? ONWARD(ncclGroupStart)() : ncclSuccess;
}

NCCL_HOOK(ncclResult_t, ncclGroupEnd, (void), ()) {
    return LEFT_RCCL(group_end(rccl_is_loaded() ? ONWARD(ncclGroupEnd) : NULL));
}

NCCL_HOOK(ncclResult_t, ncclGroupSimulateEnd, (void *estimate), (estimate)) {
    group_abandon();
    return LEFT_RCCL(ONWARD(ncclGroupSimulateEnd)(estimate));
}

NCCL_HOOK(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * id), (id)) {
    if (rccl_is_loaded() || !id || !collectives_are_on())
        return ONWARD(ncclGetUniqueId)(id);
    *id = random_id();
    return ncclSuccess;
}

// RCCL gets the calls that are not the shim's concern, and reports bad arguments in its own words.
static bool is_for_rccl(const ncclComm_t *handle, int size, int rank) {
    if (!collectives_are_on() || !handle || rank < 0 || rank >= size)
        return true;
    struct placement place;
    if (size > MOST_RANKS && placement_of(-1, &place) == ncclSuccess)
        rccl_prepare(place.facts.extra, false);
    return size > MOST_RANKS;
}

static ncclResult_t found(ncclComm_t *handle, int size, int rank, struct rccl_request *request, const ncclUniqueId *ids,
                          const ncclConfig_t *config) {
    if (config && (config->header.size < sizeof *config || config->header.size > sizeof request->config_bytes))
        return refuse_call(ncclInvalidArgument, "a ncclConfig_t of %zu bytes was not initialised", config->header.size);
    memcpy(request->ids, ids, request->id_count * sizeof *ids);
    if ((request->has_config = config))
        memcpy(request->config_bytes, config, config->header.size);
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
    rccl_prepare(false, false);
    return ONWARD(ncclCommInitAll)(handles, size, devices);
}

// RCCL puts a child of `parent` behind a handle with a watchdog, if the parent has one. Otherwise this returns NULL.
static struct communicator *watched_like(ncclComm_t parent, ncclComm_t *child) {
    struct communicator *model = communicator_of(parent);
    struct communicator *self = model && model->watched && child ? communicator_new(&model->place) : NULL;
    if (self) {
        watchdog_start(self);
        *child = self->handle;
    }
    return self;
}

static ncclResult_t keep_if_made(struct communicator *watched, ncclComm_t *child, ncclResult_t result) {
    if (watched && !watched->rccl && result != ncclSuccess && result != ncclInProgress) {
        watchdog_stop(watched);
        communicator_destroy(watched);
        *child = NULL;
    }
    return result;
}

// UNLESS_OURS, for a call that makes `*child` if `makes_child`. Its arguments have `rccl_child` in place of `child`.
#define UNLESS_OUR_PARENT(name, makes_child, ...)                                                                      \
    ncclComm_t parent = handle;                                                                                        \
    UNLESS_OURS_RETURN(({                                                                                              \
        struct communicator *watched = (makes_child) ? watched_like(parent, child) : NULL;                             \
        ncclComm_t *rccl_child = watched ? &watched->rccl : child;                                                     \
        keep_if_made(watched, child, ONWARD(name)(__VA_ARGS__));                                                       \
    }))

NCCL_HOOK(ncclResult_t, ncclCommSplit, (ncclComm_t handle, int color, int key, ncclComm_t *child, ncclConfig_t *config),
          (handle, color, key, child, config)) {
    UNLESS_OUR_PARENT(ncclCommSplit, color != NCCL_SPLIT_NOCOLOR, handle, color, key, rccl_child, config);
    REQUIRE(child);
    REQUIRE_MEETING(self);
    return found_by_split(self, color, key, child);
}

NCCL_HOOK(ncclResult_t, ncclCommShrink,
          (ncclComm_t handle, int *excluded, int count, ncclComm_t *child, ncclConfig_t *config, int flags),
          (handle, excluded, count, child, config, flags)) {
    UNLESS_OUR_PARENT(ncclCommShrink, true, handle, excluded, count, rccl_child, config, flags);
    REQUIRE(excluded);
    REQUIRE(child);
    REQUIRE_MEETING(self);
    return found_by_shrink(self, excluded, count, child);
}

// A new rank has no handle, and so is RCCL's.
NCCL_HOOK(ncclResult_t, ncclCommGrow,
          (ncclComm_t handle, int size, const ncclUniqueId *id, int rank, ncclComm_t *child, ncclConfig_t *config),
          (handle, size, id, rank, child, config)) {
    UNLESS_OUR_PARENT(ncclCommGrow, true, handle, size, id, rank, rccl_child, config);
    return refuse_unserved("way to add ranks");
}

// Ends the shim's side of a handle, and then RCCL's, if it has one.
static ncclResult_t end_both_sides(ncclComm_t handle, void (*end)(struct communicator *),
                                   ncclResult_t (*end_in_rccl)(ncclComm_t)) {
    ncclResult_t refusal = check_handle(handle);
    if (refusal)
        return refusal;
    struct communicator *self = communicator_of(handle);
    if (self && self->founding) {
        self->aborted = true;
        if (!self->founding->unattended)
            return ncclSuccess; // another thread is making it, and will fail
        communicator_await_meeting(self);
        founding_poll();
    }
    if (self) {
        watchdog_stop(self);
        handle = self->rccl;
        end(self);
    }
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
