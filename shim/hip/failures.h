// Brings the failure of work that the shim does for a device's stream, such as a collective, to the program's waits.
//
// Each thread hears of it from its next wait for that device, so none can take another's error away.
#pragma once

#include "shim/hip_library.h"

// With `lasts`, threads go on hearing of it until hip_failure_is_over. Otherwise only the first to wait does.
void hip_note_failure(int device, bool lasts);
void hip_failure_is_over(int device);

// What a call has waited for. With nothing set, it is the current device.
struct waited {
    hipStream_t stream;
    const void *source; // of a copy
    bool for_event;     // whose device HIP does not tell
};

// Whether this thread has yet to hear of a failure there, which it then has.
bool hip_take_failure(struct waited waited);
