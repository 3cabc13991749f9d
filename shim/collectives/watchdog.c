// Ends a communicator that RCCL serves on shared GPUs when it loses a rank.
//
// RCCL notes the broken socket, but leaves its kernel spinning until the program aborts the communicator. A program
// that is waiting for the stream never does. The abort here closes this rank's sockets too, and so reaches the rest.
#include "shim/collectives/watchdog.h"

#include "common/clock.h"
#include "shim/collectives/group.h"
#include "shim/thread.h"

#define PERIOD_NS 200000000L

static pthread_rwlock_t handles = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static __thread bool holding;

void watchdog_hold_off(void) {
    if (!holding)
        pthread_rwlock_rdlock(&handles);
    holding = true;
}

void watchdog_release(void) {
    if (holding && !group_is_open()) {
        pthread_rwlock_unlock(&handles);
        holding = false;
    }
}

static bool pause_unless_closing(struct communicator *self) {
    struct timespec end = deadline_in(PERIOD_NS);
    pthread_mutex_lock(&self->lock);
    if (!self->closing)
        pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &end);
    bool open = !self->closing;
    pthread_mutex_unlock(&self->lock);
    return open;
}

static void *watch(void *argument) {
    struct communicator *self = argument;
    while (pause_unless_closing(self)) {
        ncclComm_t handle = self->rccl;
        ncclResult_t error = ncclSuccess;
        struct timespec end = deadline_in(PERIOD_NS);
        if (!handle || REAL(rccl, ncclCommGetAsyncError)(handle, &error) != ncclSuccess ||
            (error != ncclRemoteError && error != ncclSystemError) ||
            pthread_rwlock_clockwrlock(&handles, CLOCK_MONOTONIC, &end) != 0)
            continue;
        communicator_fail(self, error, "RCCL has lost another rank; the outputs of unfinished operations are void");
        self->rccl = NULL;
        pthread_rwlock_unlock(&handles);
        hip_note_late_error(hipErrorLaunchFailure);
        switch_device(self->place.device);
        REAL(rccl, ncclCommAbort)(handle);
        break;
    }
    return NULL;
}

void watchdog_start(struct communicator *self) {
    self->watched = start_quiet_thread(&self->watchdog, watch, self) == 0;
}

void watchdog_stop(struct communicator *self) {
    if (!self->watched)
        return;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->watchdog, NULL);
    self->watched = false;
}
