// The processes of a JAX program, and the memory that those on this machine share. The companion describes them: see
// python/rocshim_companion/mosaic/job.py.
#pragma once

#include <pthread.h>

#include "shim/collectives/door.h"
#include "shim/mosaic/call.h"

struct job {
    char name[DOOR_NAME_BYTES]; // empty for a program of one process
    int process, process_count;
    struct door door;
    int descriptor;
    struct job_page *page;
    int devices[]; // of each process
};

// The job, with `size` bytes of shared memory that start as zeros. NULL on failure.
struct job *job_enter(struct call *call, size_t size);

// The lock on that memory, whose holder calls nothing that may block. A process that dies lets go of it.
void *job_lock(const struct job *job);
void job_unlock(const struct job *job);

// Lets go of the lock until the next job_wake, or for that long at most.
void job_sleep(const struct job *job, uint64_t nanoseconds);
void job_wake(const struct job *job);

// False if the process has ended or shut down, is on another machine, or runs without the shim.
bool job_has(const struct job *job, int process);

// One that has only shut down may go on launching on its own devices.
bool job_has_lost(const struct job *job, int process);
