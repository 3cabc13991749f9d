// How a communicator comes to be.
//
// A rank cannot tell from its id who the others are, so all meet on a board named after it. Ranks on other machines
// never come. Therefore ranks that RCCL could serve wait only so long, and then go to RCCL, as do any that come later.
#include "shim/collectives/founding.h"

#include <stdlib.h>

#include "common/clock.h"
#include "shim/collectives/group.h"
#include "shim/collectives/rccl.h"
#include "shim/collectives/stream_order.h"
#include "shim/collectives/watchdog.h"
#include "shim/log.h"

#define PATIENCE_SECONDS 10

static pthread_mutex_t unattended_lock = PTHREAD_MUTEX_INITIALIZER;
static struct communicator *unattended;

static struct board_key key_of_ids(const ncclUniqueId *ids, int count) {
    return board_key_of((struct board_key){{0, 0}}, ids, count * sizeof *ids);
}

static ncclResult_t begin(const struct placement *place, const struct founding *plan, ncclComm_t *handle) {
    struct founding *founding = malloc(sizeof *founding);
    struct communicator *self;
    if (!founding)
        return ncclSystemError;
    *founding = *plan;
    founding->unattended = !group_is_open() && plan->request.has_config && plan->request.config.blocking == 0;
    founding->handle = group_is_open() || founding->unattended ? NULL : handle;
    ncclResult_t result = communicator_start(place, founding, &self);
    if (result != ncclSuccess)
        return result;
    *handle = plan->splitting && place->facts.color == NCCL_SPLIT_NOCOLOR ? NULL : self->handle;
    if (!founding->unattended)
        return group_add_founding(self);
    pthread_mutex_lock(&unattended_lock);
    founding->next = unattended;
    unattended = self;
    pthread_mutex_unlock(&unattended_lock);
    return ncclInProgress;
}

// All are completed, not only the one that the program asks about: RCCL needs every rank before any is ready.
void founding_poll(void) {
    pthread_mutex_lock(&unattended_lock);
    for (struct communicator **link = &unattended; *link;) {
        struct communicator *self = *link;
        if (!self->met) {
            link = &self->founding->next;
            continue;
        }
        *link = self->founding->next;
        founding_complete(self);
        founding_clean_up(self);
    }
    pthread_mutex_unlock(&unattended_lock);
}

ncclResult_t found_by_id(ncclComm_t *handle, int size, int rank, const struct rccl_request *request) {
    struct placement place;
    ncclResult_t result = placement_of(-1, &place);
    if (result != ncclSuccess)
        return result;
    struct board_key key = key_of_ids(request->ids, request->id_count);
    return begin(&place, &(struct founding){.key = key, .seats = size, .seat = rank, .request = *request}, handle);
}

ncclResult_t found_all(ncclComm_t *handles, int size, const struct placement *places) {
    ncclUniqueId id = random_id();
    struct founding plan = {.key = key_of_ids(&id, 1), .seats = size};
    ncclResult_t result = ncclSuccess;
    group_start();
    for (; result == ncclSuccess && plan.seat < size; plan.seat++) {
        struct placement place = places[plan.seat];
        place.facts.needs_shim = true;
        result = begin(&place, &plan, &handles[plan.seat]);
    }
    for (int started = 0; result != ncclSuccess && started < plan.seat - 1; started++)
        communicator_of(handles[started])->aborted = true;
    ncclResult_t ended = group_end(NULL);
    return result != ncclSuccess ? result : ended;
}

static ncclResult_t found_child(struct communicator *parent, struct founding plan, int color, int key,
                                ncclComm_t *handle) {
    struct placement place = parent->place;
    place.facts.needs_shim = true;
    place.facts.color = color;
    place.facts.key = key;
    plan.parent = parent;
    plan.seats = __builtin_popcountll(plan.parent_ranks);
    plan.seat = __builtin_popcountll(plan.parent_ranks & ((UINT64_C(1) << parent->rank) - 1));
    return begin(&place, &plan, handle);
}

static uint64_t all_ranks(const struct communicator *self) { return UINT64_MAX >> (64 - self->size); }

ncclResult_t found_by_split(struct communicator *parent, int color, int key, ncclComm_t *handle) {
    parent->children++;
    struct founding plan = {.key = board_key_of(parent->key, &parent->children, sizeof parent->children),
                            .parent_ranks = all_ranks(parent),
                            .splitting = true};
    return found_child(parent, plan, color, key, handle);
}

// Excluded ranks do not call, so a shrink must not count among the splits.
ncclResult_t found_by_shrink(struct communicator *parent, const int *excluded, int count, ncclComm_t *handle) {
    uint64_t staying = all_ranks(parent);
    for (int i = 0; i < count; i++) {
        if (excluded[i] < 0 || excluded[i] >= parent->size || excluded[i] == parent->rank)
            return refuse_call(ncclInvalidArgument, "rank %d cannot exclude rank %d", parent->rank, excluded[i]);
        staying &= ~(UINT64_C(1) << excluded[i]);
    }
    struct founding plan = {.key = board_key_of(parent->key, &staying, sizeof staying), .parent_ranks = staying};
    return found_child(parent, plan, 0, 0, handle);
}

static bool someone_is_gone(const struct communicator *self) {
    const struct communicator *parent = self->founding->parent;
    for (int seat = 0; seat < self->board.seats; seat++)
        if (board_seat_state(&self->board, seat) > SEAT_TAKEN)
            return true;
    // A rank that has only failed in the parent may still come, to shrink it.
    for (int rank = 0; parent && rank < parent->size; rank++)
        if ((self->founding->parent_ranks >> rank & 1) &&
            board_seat_state(&parent->board, parent->seats[rank]) > SEAT_FAILED)
            return true;
    return false;
}

static bool worth_waiting_for_ever(const struct board *board) {
    struct rank_facts facts[MOST_RANKS];
    int count = board_facts(board, facts);
    return settings()->collectives == COLLECTIVES_SHIM || verdict_for(facts, count) != VERDICT_RCCL;
}

static enum verdict await_verdict(struct communicator *self) {
    struct board *board = &self->board;
    double deadline = seconds_now() + PATIENCE_SECONDS;
    for (;;) {
        uint32_t wakeups = board_wakeups(board);
        if (board_verdict(board) != VERDICT_PENDING)
            return board_verdict(board);
        if (self->aborted || someone_is_gone(self))
            return board_decide(board, VERDICT_FAILED);
        if (seconds_now() > deadline && !worth_waiting_for_ever(board))
            return board_decide(board, VERDICT_RCCL_LATE);
        board_sleep(board, wakeups);
    }
}

// The ranks are the seats of this one's color, ordered by key and then by seat.
static void assign_ranks(struct communicator *self) {
    struct rank_facts facts[MOST_RANKS];
    int count = board_facts(&self->board, facts), color = self->place.facts.color;
    self->size = 0;
    for (int seat = 0; seat < count; seat++) {
        if (facts[seat].color != color)
            continue;
        int rank = 0;
        for (int other = 0; other < count; other++)
            rank += facts[other].color == color &&
                    (facts[other].key < facts[seat].key || (facts[other].key == facts[seat].key && other < seat));
        self->seats[rank] = seat;
        self->size++;
        if (seat == self->board.seat)
            self->rank = rank;
    }
    self->key = board_key_of(self->founding->key, &color, sizeof color);
}

bool founding_meet(struct communicator *self) {
    struct founding *founding = self->founding;
    self->error = board_join(&self->board, founding->key, founding->seats, founding->seat, &self->place.facts);
    founding->verdict = self->error ? VERDICT_FAILED : await_verdict(self);
    if (founding->verdict == VERDICT_FAILED)
        communicator_fail(self, ncclRemoteError, "another rank died or gave up before all had joined");
    if (founding->verdict == VERDICT_DUPLICATE)
        communicator_fail(self, ncclInvalidUsage, "two ranks are on the same GPU");
    if (founding->verdict != VERDICT_SHIM || self->place.facts.color == NCCL_SPLIT_NOCOLOR)
        return false;
    assign_ranks(self);
    self->error = board_reserve_rings(&self->board);
    return self->error == ncclSuccess;
}

static bool some_rank_poses(const struct board *board) {
    struct rank_facts facts[MOST_RANKS];
    int count = board_facts(board, facts);
    for (int i = 0; i < count; i++)
        if (must_pose_as_host(facts, count, facts[i].process))
            return true;
    return false;
}

static ncclResult_t hand_to_rccl(struct communicator *self) {
    struct founding *founding = self->founding;
    struct rank_facts facts[MOST_RANKS];
    int count = board_facts(&self->board, facts);
    bool late = founding->verdict == VERDICT_RCCL_LATE;
    if (late)
        log_info("collectives: only %d of %d ranks are on this machine so far; RCCL serves them", count, self->size);
    bool posing = late ? self->place.facts.extra : must_pose_as_host(facts, count, self->place.facts.process);
    bool sharing = posing || some_rank_poses(&self->board);
    rccl_prepare(posing, sharing && !late);
    if ((founding->needs_watchdog = sharing))
        founding->handle = NULL;

    int previous = switch_device(self->place.device);
    ncclResult_t result =
        rccl_init_rank(founding->handle ? founding->handle : &self->rccl, self->size, self->rank, &founding->request);
    switch_device(previous);
    if (result != ncclSuccess && result != ncclInProgress)
        self->error = result;
    return result;
}

ncclResult_t founding_complete(struct communicator *self) {
    communicator_await_meeting(self);
    struct founding *founding = self->founding;
    if (self->error)
        return self->error;
    if (founding->verdict != VERDICT_SHIM)
        return hand_to_rccl(self);
    if (self->place.facts.color == NCCL_SPLIT_NOCOLOR)
        return ncclSuccess;
    for (int i = 0; i < founding->request.id_count; i++)
        rccl_dismiss_root(&founding->request.ids[i]);
    if (self->rank == 0)
        log_info("collectives: the shim serves a communicator of %d ranks, through host memory", self->size);
    return batches_prepare(self);
}

// Ranks that came late have taken their seats by the time that RCCL has made the communicator, and may share this GPU.
static void count_latecomers(struct communicator *self) {
    struct founding *founding = self->founding;
    board_remove_name(&self->board);
    if (self->error || !some_rank_poses(&self->board))
        return;
    founding->needs_watchdog = true;
    if (founding->handle) {
        self->rccl = *founding->handle;
        *founding->handle = self->handle;
        founding->handle = NULL;
    }
}

void founding_clean_up(struct communicator *self) {
    struct founding *founding = self->founding;
    bool with_rccl = founding->verdict == VERDICT_RCCL || founding->verdict == VERDICT_RCCL_LATE;
    if (founding->verdict == VERDICT_RCCL_LATE)
        count_latecomers(self);
    if (self->place.facts.color == NCCL_SPLIT_NOCOLOR || (founding->handle && (with_rccl || self->error))) {
        if (founding->handle && *founding->handle == self->handle)
            *founding->handle = NULL;
        communicator_destroy(self);
        return;
    }
    if (with_rccl && !self->rccl && !self->error)
        self->error = ncclSystemError;
    if (with_rccl)
        board_close(&self->board);
    if (founding->needs_watchdog)
        watchdog_start(self);
    self->founding = NULL;
    free(founding);
}
