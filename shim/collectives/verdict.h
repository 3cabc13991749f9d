// Who serves a communicator, RCCL or the shim, and what its ranks do while some are missing.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum verdict {
    VERDICT_PENDING,
    VERDICT_RCCL,
    VERDICT_SHIM,
    VERDICT_DUPLICATE, // two ranks are on one virtual GPU, which NCCL forbids
    VERDICT_SCATTERED, // ranks share a card, which RCCL refuses, and others are beyond the shim's reach
    VERDICT_STRANGERS, // the shim would serve ranks that have only NCCL_COMM_ID in common
    VERDICT_FAILED,    // a rank died or gave up
};

// What a rank knows of where the others are. A machine here is a network namespace.
enum reach {
    REACH_UNKNOWN,
    REACH_LOOPBACK,    // the id's address is loopback, so all are on this machine, though maybe not under the shim
    REACH_MEETING,     // all will come to the meeting, or else the communicator cannot be
    REACH_REMOTE_ROOT, // the id was made on another machine
    REACH_LAUNCHED,    // its rank and size are those of a job that was launched on several machines
};

// What each rank tells the others.
struct rank_facts {
    uint64_t host;        // RCCL takes two ranks on one card only if this differs
    uint64_t card;        // the real GPU
    uint64_t job;         // by its launcher, or 0 if the id itself is of one job alone
    uint32_t virtual_gpu; // an index
    enum reach reach;
    bool needs_shim;    // whatever the other ranks are
    int32_t color, key; // of a split
};

enum course {
    COURSE_WAIT,
    COURSE_WAIT_A_WHILE, // and then ask RCCL
    COURSE_ASK_RCCL,
    COURSE_REFUSE, // with VERDICT_SCATTERED
};

// For all of the ranks.
enum verdict verdict_for(const struct rank_facts *ranks, int count);

// For those that have come so far.
bool rccl_would_refuse(const struct rank_facts *ranks, int count);
enum course course_for(const struct rank_facts *ranks, int count);
