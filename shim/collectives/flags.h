// The words in pinned memory on which streams wait for a worker.
#pragma once

#include "shim/hip/hip.h"

// Both counts only rise, also from one owner to the next. So a wait that outlives its owner is over, and stays so.
struct flag {
    _Atomic uint64_t asked, done; // rocshim_await_flag reads these
    struct flag *next;
    unsigned generation;
};

hipError_t flag_acquire(int device, struct flag **flag);

// Ends every wait on it. It takes NULL too, and never calls HIP.
void flag_release(struct flag *flag);

// Waits for all streams of the device. hipDeviceSynchronize would break a capture in any mode, even another thread's.
void await_streams(int device);
