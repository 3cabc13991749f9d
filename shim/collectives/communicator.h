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

// Guards what a communicator's threads and its streams' callbacks share. Its holder calls neither HIP nor RCCL.
extern pthread_mutex_t collectives_lock;

struct communicator {
    atomic_uint holders;     // its handle, its worker, its operations, its children while they meet, and calls
    ncclComm_t handle;       // the shim's
    _Atomic ncclComm_t rccl; // if RCCL serves it, behind that handle
    struct placement place;
    bool blocks; // or else its making, and its splits, return before the ranks have met
    int rank, size;
    uint8_t seats[MOST_RANKS]; // of each rank, on the board
    struct board_key key;
    struct board board;
    unsigned children; // splits so far
    atomic_uint children_meeting;
    struct scaled_sum scaled_sums[MOST_SCALED_SUMS];
    struct founding *founding;

    // These only rise, under the lock, and `changed` tells of it.
    pthread_cond_t changed;
    atomic_bool seated;    // the other ranks can see this one
    atomic_bool called;    // the group in which it was made has ended
    atomic_bool ready;     // the meeting is over, well or badly
    atomic_bool cancelled; // its operations are to end unfinished
    atomic_bool aborted;   // and so is any meeting, also a child's
    atomic_bool closing;   // no more operations will come
    atomic_bool drained;   // the worker will run no more of them
    atomic_bool stopped;   // the worker has left its seat

    atomic_bool suspended;
    _Atomic ncclResult_t error;
    bool has_failed_a_stream;

    // batches.c
    struct flag *flag; // of the issued batches; NULL unless the shim serves
    uint64_t batches_issued;
    struct batch_queue issued, replayed;
    struct batch *captured;
    uint64_t captured_collectives, captured_pairs[2][MOST_RANKS]; // the latter: receives and sends, by peer
};

// Starts the worker, which meets the other ranks. Takes over `founding`. The caller holds the result, which is NULL
// after a report of the cause.
struct communicator *communicator_start(const struct placement *place, struct founding *founding, bool blocks);

// Each adds a holder. The first gives NULL if the handle has ended.
struct communicator *communicator_behind(ncclComm_t handle);
struct communicator *communicator_hold(struct communicator *self);

// It takes NULL too. It never waits or calls HIP, and the lock may be held.
void communicator_release(struct communicator *self);

static inline void release_at_scope_end(struct communicator **self) { communicator_release(*self); }
#define HELD __attribute__((cleanup(release_at_scope_end)))

// For the states above.
void communicator_raise(struct communicator *self, atomic_bool *state);
void communicator_await(struct communicator *self, const atomic_bool *state);

// Records the first error and logs it. Other ranks get an error when they next wait for this one.
ncclResult_t communicator_fail(struct communicator *self, ncclResult_t error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// NULL unless `op` was made for this communicator.
struct scaled_sum *communicator_scaled_sum(struct communicator *self, ncclRedOp_t op);

// ncclInProgress during a meeting; then this rank's error, or ncclRemoteError if another has died or failed.
ncclResult_t communicator_status(struct communicator *self);

// Ends the operations under way, if there are any, and then takes no more. The rank keeps its seat.
void communicator_cancel(struct communicator *self);

// The first waits for the operations that were issued or launched in a graph; the second ends them, and waits for no
// stream. Both end the handle's life, and return whether it was theirs to end. The caller holds the communicator.
bool communicator_destroy(struct communicator *self);
bool communicator_abort(struct communicator *self);

// A number for the real GPU that is the same in every process.
uint64_t card_of(const struct chip *chip);

// Finds HIP's device `device`, or the current one for -1.
ncclResult_t placement_of(int device, struct placement *place);

// Whether the nccl calls concern the shim at all.
bool collectives_are_on(void);

// Makes `device` current and returns the one that was.
int switch_device(int device);
