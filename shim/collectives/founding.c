// How a communicator comes to be, as the program's thread sees it. The worker does the rest: see meeting.c.
#include "shim/collectives/founding.h"

#include <stdlib.h>

#include "common/clock.h"
#include "shim/collectives/group.h"
#include "shim/collectives/reach.h"

static struct board_key key_of_ids(const ncclUniqueId *ids, int count) {
    return board_key_of((struct board_key){{0, 0}}, ids, count * sizeof *ids);
}

static ncclResult_t begin(const struct placement *place, const struct founding *plan, bool blocks, ncclComm_t *handle) {
    struct founding *founding = malloc(sizeof *founding);
    if (!founding)
        return refuse_call(ncclSystemError, "no memory for a communicator");
    *founding = *plan;
    founding->handle = group_is_open() ? NULL : handle;
    struct communicator *self = communicator_start(place, founding, blocks);
    if (!self)
        return ncclSystemError;
    *handle = place->facts.color == NCCL_SPLIT_NOCOLOR ? NULL : self->handle;
    return group_add_founding(self);
}

ncclResult_t found_by_id(ncclComm_t *handle, int size, int rank, const struct rccl_request *request) {
    struct placement place;
    ncclResult_t result = placement_of(-1, &place);
    if (result != ncclSuccess)
        return result;
    place.facts.reach = reach_of(request->ids, request->id_count, size, rank);
    place.facts.job = request->has_fixed_root ? launched_job() : 0;
    bool blocks = rccl_blocks(request->has_config ? &request->config : NULL);
    struct founding plan = {.key = key_of_ids(request->ids, request->id_count),
                            .seats = size,
                            .seat = rank,
                            .request = *request,
                            .is_awaited = blocks || (request->call == INIT_PLAIN && !group_is_open())};
    return begin(&place, &plan, blocks, handle);
}

ncclResult_t found_all(ncclComm_t *handles, int size, const struct placement *places) {
    ncclUniqueId id = random_id();
    struct founding plan = {.key = key_of_ids(&id, 1), .seats = size, .is_awaited = true};
    ncclResult_t result = ncclSuccess;
    group_start();
    for (; result == ncclSuccess && plan.seat < size; plan.seat++) {
        struct placement place = places[plan.seat];
        place.facts.needs_shim = true;
        result = begin(&place, &plan, true, &handles[plan.seat]);
    }
    for (int started = 0; result != ncclSuccess && started < plan.seat - 1; started++)
        communicator_abort(communicator_of(handles[started]));
    ncclResult_t ended = group_end(NULL);
    return result != ncclSuccess ? result : ended;
}

// As in RCCL, the parent decides whether the call waits, and one that does not still returns ncclSuccess.
static ncclResult_t found_child(struct communicator *parent, struct founding *plan, int color, int key,
                                const ncclConfig_t *config, ncclComm_t *handle) {
    struct placement place = parent->place;
    place.facts.needs_shim = true;
    place.facts.reach = REACH_MEETING;
    place.facts.color = color;
    place.facts.key = key;
    plan->parent = parent;
    plan->seats = __builtin_popcountll(plan->parent_ranks);
    plan->seat = __builtin_popcountll(plan->parent_ranks & ((UINT64_C(1) << parent->rank) - 1));
    plan->is_awaited = parent->blocks;
    ncclResult_t result = begin(&place, plan, config ? rccl_blocks(config) : parent->blocks, handle);
    return result == ncclInProgress ? ncclSuccess : result;
}

static uint64_t all_ranks(const struct communicator *self) { return UINT64_MAX >> (64 - self->size); }

ncclResult_t found_by_split(struct communicator *parent, int color, int key, const ncclConfig_t *config,
                            ncclComm_t *handle) {
    parent->children++;
    struct founding plan = {.key = board_key_of(parent->key, &parent->children, sizeof parent->children),
                            .parent_ranks = all_ranks(parent)};
    return found_child(parent, &plan, color, key, config, handle);
}

// Excluded ranks do not call, so a shrink must not count among the splits.
ncclResult_t found_by_shrink(struct communicator *parent, const int *excluded, int count, const ncclConfig_t *config,
                             ncclComm_t *handle) {
    uint64_t staying = all_ranks(parent);
    for (int i = 0; i < count; i++) {
        if (excluded[i] < 0 || excluded[i] >= parent->size || excluded[i] == parent->rank)
            return refuse_call(ncclInvalidArgument, "rank %d cannot exclude rank %d", parent->rank, excluded[i]);
        staying &= ~(UINT64_C(1) << excluded[i]);
    }
    struct founding plan = {.key = board_key_of(parent->key, &staying, sizeof staying), .parent_ranks = staying};
    return found_child(parent, &plan, 0, 0, config, handle);
}

// RCCL is spared the start of a rank if all of the group have first seen each other. Another process may be slow to let
// them in, though, and a non-blocking call must not hang on that.
void foundings_launch(struct communicator *first) {
    if (!first)
        return;
    struct timespec end = deadline_in(NANOSECONDS_PER_SECOND);
    pthread_mutex_lock(&collectives_lock);
    for (struct communicator *each = first; each && first->founding->next; each = each->founding->next)
        while (!each->seated && pthread_cond_clockwait(&each->changed, &collectives_lock, CLOCK_MONOTONIC, &end) == 0)
            continue;
    pthread_mutex_unlock(&collectives_lock);
    for (struct communicator *each = first; each; each = each->founding->next)
        communicator_raise(each, &each->called);
}

ncclResult_t founding_finish(struct communicator *held) {
    HELD struct communicator *self = held;
    ncclComm_t *handle = self->founding->handle;
    if (!self->founding->is_awaited)
        return ncclInProgress;
    communicator_await(self, &self->ready);
    ncclResult_t result = self->error;
    // Where it can, the program gets RCCL's own handle, or none after a failure.
    if (handle && !self->flag)
        *handle = communicator_destroy(self) ? self->rccl : NULL;
    return result;
}
