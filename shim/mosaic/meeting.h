// Where the ranks of one launch wait for each other. They know each other by XLA's run id, which JAX makes the same in
// every process. The first failure of any rank is the failure of all.
#pragma once

#include "shim/mosaic/job.h"

// What a rank has done. It goes on only when all have done the same.
enum step { STEP_CAME, STEP_IS_IDLE, STEP_OFFERED, STEP_REACHED, STEP_RAN };

// Where a rank's buffers lie, if they are staged.
struct offer {
    uint64_t serial; // no two areas of a process share one
    size_t size;
    char *base;
    hipIpcMemHandle_t handle;
};

// A rank writes its own. The others read a field only after the step that follows.
struct seat {
    int process, device;
    uint64_t card;
    uint32_t rank;
    struct offer offer;

    enum step step; // these belong to meeting.c
    bool is_running, is_gone;
};

struct meeting {
    struct seat seats[MOST_GPUS];      // in the order of arrival
    uintptr_t addresses[MOST_BUFFERS]; // for each seat and buffer: where XLA has it
    uintptr_t places[MOST_BUFFERS];    // for each rank and buffer: an address, or an offset into the offer

    int64_t run_id; // the rest belongs to meeting.c
    int scope, ranks, arrivals;
    uint64_t kernel, opened_ns;
    bool has_turn;
    char cause[CAUSE_BYTES];
};

struct visit {
    struct call *call;
    struct job *job;
    struct hall *hall;
    struct meeting *meeting;
    struct seat *seat;
    uint64_t checked_ns, stuck_since_ns;
    bool has_warned;
};

// Takes a seat, also for a call that has failed, so that the others hear of that. False if there is none to be had.
bool meeting_join(struct visit *visit, struct call *call);

// Each of these passes on the call's failure, if it has one, and returns false once any rank has failed.
//
// After STEP_IS_IDLE the meeting has its cards to itself among those of the job. After STEP_REACHED the others count on
// this rank's kernel to be running, until its next step or its leaving.
bool meeting_pass(struct visit *visit, enum step step);
bool meeting_pause(struct visit *visit, uint64_t nanoseconds);

// Waits until no rank's kernel is running, so that none can touch this rank's buffers any more.
void meeting_await_kernels(struct visit *visit);

// Gives up the seat, and with the last seat the turn.
void meeting_leave(struct visit *visit);

// For any call that has failed: XLA ends the run on this device, which will come to none of its later meetings.
void meeting_call_off(struct call *call);

// Whether ROCSHIM_MOSAIC_TIMEOUT has passed since then.
bool is_overdue(uint64_t since_ns);
