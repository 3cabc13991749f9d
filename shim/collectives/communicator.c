// The life of a communicator and of its worker thread.
#include "shim/collectives/communicator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "shim/collectives/batches.h"
#include "shim/collectives/errors.h"
#include "shim/collectives/meeting.h"
#include "shim/hip/failures.h"
#include "shim/hsa/copies.h"
#include "shim/thread.h"

pthread_mutex_t collectives_lock = PTHREAD_MUTEX_INITIALIZER;

struct communicator *communicator_hold(struct communicator *self) {
    self->holders++;
    return self;
}

struct communicator *communicator_behind(ncclComm_t handle) {
    pthread_mutex_lock(&collectives_lock);
    struct communicator *self = communicator_of(handle);
    if (self)
        communicator_hold(self);
    pthread_mutex_unlock(&collectives_lock);
    return self;
}

void communicator_release(struct communicator *self) {
    if (!self || --self->holders)
        return;
    flag_release(self->flag);
    board_close(&self->board);
    free(self->founding);
    free(self);
}

void communicator_raise(struct communicator *self, atomic_bool *state) {
    pthread_mutex_lock(&collectives_lock);
    *state = true;
    if (self->seated && self->board.page)
        board_wake(&self->board, self->board.seat);
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&collectives_lock);
}

void communicator_await(struct communicator *self, const atomic_bool *state) {
    pthread_mutex_lock(&collectives_lock);
    while (!*state)
        pthread_cond_wait(&self->changed, &collectives_lock);
    pthread_mutex_unlock(&collectives_lock);
}

static bool end_handle(struct communicator *self) {
    pthread_mutex_lock(&collectives_lock);
    bool ended = handle_end(self->handle, self);
    pthread_mutex_unlock(&collectives_lock);
    if (ended)
        self->holders--; // the caller is a holder too
    return ended;
}

static void *work(void *argument) {
    HELD struct communicator *self = argument;
    HELD struct communicator *parent = self->founding->parent;
    meeting_attend(self);
    if (self->place.facts.color == NCCL_SPLIT_NOCOLOR)
        end_handle(self); // which the program never had
    communicator_raise(self, &self->ready);
    if (parent) {
        parent->children_meeting--;
        communicator_release(parent);
        parent = NULL;
    }
    if (self->flag) {
        batches_serve(self);
        communicator_await(self, &self->closing);
    }
    board_leave(&self->board);
    pthread_mutex_lock(&collectives_lock);
    if (!self->flag)
        board_close(&self->board);
    pthread_mutex_unlock(&collectives_lock);
    if (self->has_failed_a_stream)
        hip_failure_is_over(self->place.device);
    communicator_raise(self, &self->stopped);
    return NULL;
}

struct communicator *communicator_start(const struct placement *place, struct founding *founding, bool blocks) {
    copy_engines_share();
    struct communicator *self = malloc(sizeof *self), *parent = founding->parent;
    if (!self) {
        report_error("no memory for a communicator");
        free(founding);
        return NULL;
    }
    *self = (struct communicator){.holders = 3,
                                  .place = *place,
                                  .blocks = blocks,
                                  .rank = founding->seat,
                                  .size = founding->seats,
                                  .board.descriptor = -1,
                                  .founding = founding,
                                  .changed = PTHREAD_COND_INITIALIZER};
    if (parent)
        communicator_hold(parent)->children_meeting++;
    pthread_t worker;
    if ((self->handle = handle_new(self))) {
        if (start_quiet_thread(&worker, work, self) == 0) {
            pthread_detach(worker);
            return self;
        }
        report_error("no thread for a communicator");
        end_handle(self);
    }
    if (parent)
        parent->children_meeting--;
    communicator_release(parent);
    free(founding);
    free(self);
    return NULL;
}

ncclResult_t communicator_fail(struct communicator *self, ncclResult_t error, const char *format, ...) {
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (atomic_compare_exchange_strong(&self->error, &(ncclResult_t){ncclSuccess}, error) && !self->cancelled &&
        !self->aborted)
        report_error("rank %d of %d: %s", self->rank, self->size, cause);
    return error;
}

struct scaled_sum *communicator_scaled_sum(struct communicator *self, ncclRedOp_t op) {
    unsigned index = op - FIRST_SCALED_SUM;
    return index < MOST_SCALED_SUMS && self->scaled_sums[index].used ? &self->scaled_sums[index] : NULL;
}

ncclResult_t communicator_status(struct communicator *self) {
    if (!self->ready || (self->children_meeting && !self->blocks))
        return ncclInProgress;
    if (self->cancelled)
        return ncclSuccess;
    for (int rank = 0; self->flag && !self->error && rank < self->size; rank++) {
        enum seat_state state = board_seat_state(&self->board, self->seats[rank]);
        if (state == SEAT_FAILED || state == SEAT_DIED)
            return ncclRemoteError;
    }
    return self->error;
}

void communicator_cancel(struct communicator *self) {
    if (!batches_may_be_running(self))
        return;
    communicator_raise(self, &self->cancelled);
    communicator_await(self, &self->drained);
}

// The handle outlives the wait, so that another thread can still abort a communicator that is being destroyed.
static bool close_down(struct communicator *self) {
    communicator_raise(self, &self->closing);
    communicator_await(self, &self->stopped);
    return end_handle(self);
}

bool communicator_destroy(struct communicator *self) {
    if (!self->ready)
        return communicator_abort(self);
    batches_await_replays(self);
    return close_down(self);
}

bool communicator_abort(struct communicator *self) {
    communicator_raise(self, &self->aborted);
    communicator_raise(self, &self->cancelled);
    return close_down(self);
}
