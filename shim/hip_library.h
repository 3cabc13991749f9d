// What the layers below HIP's hooks need of HIP: its functions, and a way to leave an error for those hooks to return.
#pragma once

#include <hip/hip_runtime_api.h>

#include "shim/hook.h"

DECLARE_HOOKED_LIBRARY(hip);
#define HIP(name) REAL(hip, name)

struct hip_thread_errors {
    hipError_t refusal;     // of a packet written during the current hook
    hipError_t last;        // what hipGetLastError should give in place of hipErrorInvalidValue
    unsigned late_refusals; // 1 + their count when this thread last looked; 0 before its first launch
};
extern THREAD_LOCAL struct hip_thread_errors hip_errors;

void hip_note_refusal(hipError_t error);    // for the hook that this thread is in; late if it is in none
void hip_note_late_error(hipError_t error); // for the program's next wait
void hip_watch_late_refusals(void);

// The late error that this thread has yet to report, which then counts as reported; or hipSuccess.
hipError_t hip_take_late_error(void);

// Whether HIP's own threads write the packets, as with AMD_DIRECT_DISPATCH=0.
bool streams_have_threads(void);
