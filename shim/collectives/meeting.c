// The meeting of a communicator's ranks, on each one's worker thread.
//
// A rank cannot tell from its id who the others are, so all meet on a board named after it. Those on other machines, or
// without the shim, never come. Only RCCL can find them, so the ranks that are here ask it: at once if they know of
// such ranks, or else after a wait.
//
// The meeting goes on meanwhile. If the others were only late, and share a card, the request is withdrawn. So the wait
// decides what a start costs, and never who serves.
#include "shim/collectives/meeting.h"

#include <unistd.h>

#include "common/clock.h"
#include "shim/collectives/errors.h"
#include "shim/collectives/flags.h"
#include "shim/collectives/reach.h"
#include "shim/log.h"

enum { PATIENCE_SECONDS = 10, RETRY_US = 1000 };

struct meeting {
    struct communicator *self;
    double patience_ends;
    bool lost_patience;
    struct rccl_init *init; // while RCCL is at work
    bool asked_rccl;
    ncclComm_t made;
    ncclResult_t from_rccl;
};

// A wait of this process has run out, and the missing ranks have not turned up since.
static atomic_bool waited_in_vain;

static bool is_given_up(const struct communicator *self) {
    const struct communicator *parent = self->founding->parent;
    return self->aborted || (parent && parent->aborted);
}

static bool someone_is_gone(const struct communicator *self) {
    const struct communicator *parent = self->founding->parent;
    for (int seat = 0; seat < self->board.seats; seat++)
        if (board_seat_state(&self->board, seat) > SEAT_TAKEN)
            return true;
    // A rank that has only failed in the parent may still come, to shrink it. One that has come needs the parent no
    // more.
    for (int rank = 0, seat = 0; parent && rank < parent->size; rank++) {
        if (!(self->founding->parent_ranks >> rank & 1))
            continue;
        if (board_seat_state(&parent->board, parent->seats[rank]) > SEAT_FAILED &&
            board_seat_state(&self->board, seat) < SEAT_TAKEN)
            return true;
        seat++;
    }
    return false;
}

static ncclResult_t take_seat(struct communicator *self) {
    const struct founding *founding = self->founding;
    for (; !is_given_up(self); usleep(RETRY_US)) {
        ncclResult_t result =
            board_join(&self->board, founding->key, founding->seats, founding->seat, &self->place.facts);
        if (result != ncclInProgress)
            return result;
    }
    return ncclInvalidUsage;
}

static void ask_rccl(struct meeting *meeting) {
    struct communicator *self = meeting->self;
    meeting->asked_rccl = true;
    meeting->init = rccl_init_start(&self->founding->request, self->place.device, self->size, self->rank);
    if (!meeting->init)
        meeting->from_rccl = communicator_fail(self, ncclSystemError, "no memory or no thread to start RCCL");
}

static bool rccl_has_answered(struct meeting *meeting) {
    if (meeting->init && rccl_init_has_ended(meeting->init)) {
        meeting->from_rccl = rccl_init_take(meeting->init, &meeting->made);
        meeting->init = NULL;
    }
    return meeting->asked_rccl && !meeting->init;
}

// NULL while there is none.
static const char *reason_to_ask_rccl(struct meeting *meeting, enum course course, bool refused) {
    if (course != COURSE_WAIT_A_WHILE)
        return course == COURSE_ASK_RCCL ? "the job is on several machines" : NULL;
    if (!waited_in_vain && seconds_now() < meeting->patience_ends)
        return !refused && board_has_asked_rccl(&meeting->self->board) ? "another rank has stopped waiting" : NULL;
    meeting->lost_patience = !atomic_exchange(&waited_in_vain, true);
    return meeting->lost_patience ? "the wait has run out" : "an earlier wait ran out";
}

// RCCL listens at a random id's address until the id has been used, a meeting has failed, or its maker has ended.
static bool id_is_spent(const struct rccl_request *request) {
    return request->id_count && !request->has_fixed_root && rccl_is_loaded() && root_is_gone(request->ids);
}

// Returns the verdict that the absence of some ranks calls for by now.
static enum verdict manage_without_them(struct meeting *meeting) {
    struct communicator *self = meeting->self;
    struct rank_facts facts[MOST_RANKS];
    int count = board_facts(&self->board, facts);
    if (count == self->size)
        return VERDICT_PENDING; // the last to come gives it
    enum course course = course_for(facts, count);
    bool refused = rccl_would_refuse(facts, count);
    if (course == COURSE_REFUSE)
        return VERDICT_SCATTERED;
    if (course == COURSE_WAIT && !meeting->asked_rccl && id_is_spent(&self->founding->request))
        return VERDICT_FAILED; // on the other courses, RCCL finds that out
    if (rccl_has_answered(meeting))
        return meeting->made                                       ? VERDICT_RCCL
               : refused && meeting->from_rccl == ncclInvalidUsage ? VERDICT_SCATTERED
                                                                   : VERDICT_FAILED;
    const char *reason = self->called && !meeting->asked_rccl ? reason_to_ask_rccl(meeting, course, refused) : NULL;
    if (reason) {
        log_info("collectives: %d of %d ranks are here, and %s; RCCL looks for the others", count, self->size, reason);
        board_note_rccl_asked(&self->board);
        ask_rccl(meeting);
    }
    return VERDICT_PENDING;
}

static enum verdict await_verdict(struct meeting *meeting) {
    struct communicator *self = meeting->self;
    struct board *board = &self->board;
    for (;;) {
        uint32_t wakeups = board_wakeups(board);
        enum verdict verdict = board_verdict(board);
        if (verdict == VERDICT_PENDING)
            verdict = is_given_up(self) || someone_is_gone(self) ? VERDICT_FAILED : manage_without_them(meeting);
        if (verdict != VERDICT_PENDING)
            return board_decide(board, verdict);
        board_attend(board, wakeups);
    }
}

static void hand_to_rccl(struct meeting *meeting) {
    struct communicator *self = meeting->self;
    while (!self->aborted && !rccl_has_answered(meeting)) {
        if (self->called && !meeting->asked_rccl)
            ask_rccl(meeting);
        usleep(RETRY_US);
    }
    self->rccl = meeting->made;
    meeting->made = NULL;
    if (!self->rccl)
        self->error = meeting->from_rccl ? meeting->from_rccl : ncclInvalidUsage;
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
    self->key = board_key_of((struct board_key){{board_nonce(&self->board)}}, &color, sizeof color);
}

static void prepare_to_serve(struct communicator *self) {
    if (self->place.facts.color == NCCL_SPLIT_NOCOLOR)
        return;
    assign_ranks(self);
    if ((self->error = board_reserve_rings(&self->board)))
        return;
    hipError_t error = flag_acquire(self->place.device, &self->flag);
    if (error != hipSuccess)
        communicator_fail(self, ncclUnhandledCudaError, "hipHostMalloc failed with error %d", error);
    else if (self->rank == 0)
        log_info("collectives: the shim serves a communicator of %d ranks, through host memory", self->size);
}

static void act_on(struct meeting *meeting, enum verdict verdict) {
    struct communicator *self = meeting->self;
    if (verdict == VERDICT_SHIM)
        prepare_to_serve(self);
    else if (verdict == VERDICT_RCCL)
        hand_to_rccl(meeting);
    else if (verdict == VERDICT_DUPLICATE)
        communicator_fail(self, ncclInvalidUsage, "two ranks are on the same GPU");
    else if (verdict == VERDICT_SCATTERED)
        communicator_fail(self, ncclInvalidUsage,
                          "ranks share a card, and the job is on several machines or in several network namespaces. "
                          "RCCL refuses the first, and the shim cannot serve the second: give each rank a real GPU");
    else if (verdict == VERDICT_STRANGERS)
        communicator_fail(self, ncclInvalidUsage,
                          "ranks of two launches have the same NCCL_COMM_ID. Give each job its own, or unset it");
    else if (meeting->from_rccl)
        self->error = meeting->from_rccl;
    else if (is_given_up(self))
        self->error = ncclInvalidUsage;
    else
        communicator_fail(self, ncclRemoteError, "another rank died or gave up before all had joined");
}

// A rank that comes after a failed meeting learns of it from the closed root. If RCCL itself has failed the call, the
// id may still be good.
//
// A fixed root's address is the user's, and RCCL does not listen there until it makes rank 0.
static void dismiss_rccl(struct meeting *meeting, enum verdict verdict) {
    const struct communicator *self = meeting->self;
    const struct rccl_request *request = &self->founding->request;
    if (meeting->init)
        rccl_init_withdraw(meeting->init, self->blocks);
    if (meeting->made)
        REAL(rccl, ncclCommAbort)(meeting->made);
    if (verdict == VERDICT_RCCL || (verdict == VERDICT_FAILED && meeting->from_rccl))
        return;
    bool listens = !request->has_fixed_root || (meeting->asked_rccl && self->founding->seat == 0);
    for (int i = 0; i < request->id_count && listens; i++)
        rccl_dismiss_root(&request->ids[i]);
}

// A rank that is kept out of the meeting is like one without the shim, and RCCL may still serve it.
void meeting_attend(struct communicator *self) {
    struct meeting meeting = {.self = self, .patience_ends = seconds_now() + PATIENCE_SECONDS};
    ncclResult_t refusal = take_seat(self);
    communicator_raise(self, &self->seated);
    bool is_kept_out = refusal == ncclSystemError && self->place.facts.reach != REACH_MEETING;
    enum verdict verdict = is_kept_out ? VERDICT_RCCL : refusal ? VERDICT_FAILED : await_verdict(&meeting);
    board_end_meeting(&self->board);
    if (meeting.lost_patience && board_facts(&self->board, (struct rank_facts[MOST_RANKS]){0}) == self->size)
        waited_in_vain = false;
    if (refusal && !is_kept_out)
        self->error = refusal;
    else
        act_on(&meeting, verdict);
    dismiss_rccl(&meeting, verdict);
}
