// The life of a communicator and of its worker thread.
#include "shim/collectives/communicator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "shim/collectives/errors.h"
#include "shim/collectives/founding.h"
#include "shim/collectives/stream_order.h"
#include "shim/collectives/watchdog.h"
#include "shim/thread.h"

static void free_with_handle(struct communicator *self) {
    handle_end(self->handle);
    free(self);
}

struct communicator *communicator_behind(ncclComm_t *handle) {
    struct communicator *self = communicator_of(*handle);
    if (self && self->watched)
        watchdog_hold_off();
    if (self && self->rccl) {
        *handle = self->rccl;
        return NULL;
    }
    watchdog_release();
    return self;
}

static void *work(void *argument) {
    struct communicator *self = argument;
    bool serving = founding_meet(self);
    if (!serving)
        board_leave(&self->board);
    pthread_mutex_lock(&self->lock);
    self->met = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (serving) {
        batches_serve(self);
        board_leave(&self->board);
    }
    return NULL;
}

struct communicator *communicator_new(const struct placement *place) {
    struct communicator *self = malloc(sizeof *self);
    if (!self) {
        report_error("no memory for a communicator");
        return NULL;
    }
    *self =
        (struct communicator){.place = *place, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if ((self->handle = handle_new(self)))
        return self;
    free(self);
    return NULL;
}

ncclResult_t communicator_start(const struct placement *place, struct founding *founding,
                                struct communicator **result) {
    struct communicator *self = communicator_new(place);
    if (self) {
        self->founding = founding;
        self->rank = founding->seat;
        self->size = founding->seats;
        if ((self->has_worker = start_quiet_thread(&self->worker, work, self) == 0)) {
            *result = self;
            return ncclSuccess;
        }
        report_error("no thread for a communicator");
        free_with_handle(self);
    }
    free(founding);
    return ncclSystemError;
}

void communicator_await_meeting(struct communicator *self) {
    pthread_mutex_lock(&self->lock);
    while (!self->met)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

ncclResult_t communicator_fail(struct communicator *self, ncclResult_t error, const char *format, ...) {
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (atomic_compare_exchange_strong(&self->error, &(ncclResult_t){ncclSuccess}, error) && !self->aborted)
        report_error("rank %d of %d: %s", self->rank, self->size, cause);
    return error;
}

struct scaled_sum *communicator_scaled_sum(struct communicator *self, ncclRedOp_t op) {
    unsigned index = op - FIRST_SCALED_SUM;
    return index < MOST_SCALED_SUMS && self->scaled_sums[index].used ? &self->scaled_sums[index] : NULL;
}

ncclResult_t communicator_status(struct communicator *self) {
    if (self->founding)
        return self->founding->unattended ? ncclInProgress : ncclSuccess;
    for (int rank = 0; self->flags && !self->error && rank < self->size; rank++) {
        enum seat_state state = board_seat_state(&self->board, self->seats[rank]);
        if (state == SEAT_FAILED || state == SEAT_DIED)
            return ncclRemoteError;
    }
    return self->error;
}

static void stop_worker(struct communicator *self) {
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    if (self->met && self->board.page)
        board_wake(&self->board, self->board.seat);
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (self->has_worker)
        pthread_join(self->worker, NULL);
    board_close(&self->board);
}

void communicator_destroy(struct communicator *self) {
    batches_await_replays(self);
    stop_worker(self);
    batches_free(self);
    free(self->founding);
    free_with_handle(self);
}

// Streams may still hold callbacks and waits that refer to the communicator and its flags. Waiting for them could
// hang, so those few pages are kept.
void communicator_abort(struct communicator *self) {
    self->aborted = true;
    if (self->batches_issued == 0 && !self->captured) {
        communicator_destroy(self);
        return;
    }
    stop_worker(self);
    self->error = ncclInvalidUsage;
    handle_end(self->handle);
}
