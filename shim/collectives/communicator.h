// A rank of a communicator that the shim has a part in. Its worker thread first meets the other ranks, and then, if
// the shim serves the communicator, runs its operations.
#pragma once

#include "shim/collectives/board.h"
#include "shim/collectives/elements.h"
#include "shim/collectives/handles.h"
#include "shim/hip/hip.h"

// Their operators start far above ncclNumOps, where a later RCCL would put a new one of its own.
enum { FIRST_SCALED_SUM = 1 << 20, MOST_SCALED_SUMS = 256 };

struct placement {
    int device;        // HIP's index
    hsa_agent_t agent; // the real one
    bool fnuz;         // see struct element_type
    struct rank_facts facts;
};

// What ncclRedOpCreatePreMulSum makes.
struct scaled_sum {
    bool used;
    ncclDataType_t type;
    uint64_t factor;
    const void *device_factor; // if not NULL, read when the operation runs
};

struct batch_queue {
    struct batch *first, *last;
};

struct communicator {
    ncclComm_t handle; // the shim's
    ncclComm_t rccl;   // if RCCL serves it, behind that handle
    struct placement place;
    int rank, size;
    uint8_t seats[MOST_RANKS]; // of each rank, on the board
    struct board_key key;
    struct board board;
    unsigned children; // splits so far
    struct scaled_sum scaled_sums[MOST_SCALED_SUMS];
    struct founding *founding; // until the ranks have met

    pthread_t worker, watchdog;
    bool has_worker, watched;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool met;
    bool closing;
    atomic_bool aborted, suspended;
    _Atomic ncclResult_t error;

    // stream_order.c
    _Atomic uint64_t *flags; // pinned words on which streams wait
    uint32_t flags_used;
    uint64_t batches_issued;
    struct batch_queue issued, replayed;
    struct batch *captured;
    uint64_t captured_collectives, captured_pairs[2][MOST_RANKS]; // the latter: receives and sends, by peer
};

// Returns the communicator if the shim serves it. Otherwise `*handle` becomes RCCL's, until watchdog_release().
struct communicator *communicator_behind(ncclComm_t *handle);

// One with no worker. Reports the cause if it returns NULL.
struct communicator *communicator_new(const struct placement *place);

// Starts the worker, which meets the other ranks. Takes over `founding`.
ncclResult_t communicator_start(const struct placement *place, struct founding *founding, struct communicator **result);
void communicator_await_meeting(struct communicator *self);

// Records the first error and logs it. Other ranks get an error when they next wait for this one.
ncclResult_t communicator_fail(struct communicator *self, ncclResult_t error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// NULL unless `op` was made for this communicator.
struct scaled_sum *communicator_scaled_sum(struct communicator *self, ncclRedOp_t op);

// This rank's error, or ncclRemoteError if another has died or failed.
ncclResult_t communicator_status(struct communicator *self);

// The first waits for the operations that were issued or launched in a graph; the second ends them. Both end the
// handle's life.
void communicator_destroy(struct communicator *self);
void communicator_abort(struct communicator *self);

// Finds HIP's device `device`, or the current one for -1.
ncclResult_t placement_of(int device, struct placement *place);

// Whether the nccl calls concern the shim at all.
bool collectives_are_on(void);

// Makes `device` current and returns the one that was.
int switch_device(int device);
