// Who serves a communicator: RCCL or the shim.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum verdict {
    VERDICT_PENDING,
    VERDICT_RCCL,
    VERDICT_RCCL_LATE, // not every rank came in time: the others may be on other machines
    VERDICT_SHIM,
    VERDICT_DUPLICATE, // two ranks are on one virtual GPU, which NCCL forbids
    VERDICT_FAILED,    // a rank died or gave up
};

// What each rank tells the others.
struct rank_facts {
    uint64_t process;     // a random name of its process
    uint64_t host;        // the machine for which RCCL would take that process; 0 for the one that it is on
    uint64_t real_gpu;    // a PCI address
    uint32_t virtual_gpu; // an index
    bool extra;           // not the real GPU itself, but a further one on it
    bool needs_shim;      // whatever the other ranks are
    bool prefers_shim;    // if any two ranks share a real GPU
    int32_t color, key;   // of a split
};

// RCCL takes two ranks on one real GPU only if it believes that they are on different machines, and each process is
// on one machine. The answer for some of the ranks holds for all of them, unless it is VERDICT_RCCL.
enum verdict verdict_for(const struct rank_facts *ranks, int count);

// Whether `process` must pose as a machine of its own for RCCL to take these ranks.
bool must_pose_as_host(const struct rank_facts *ranks, int count, uint64_t process);
