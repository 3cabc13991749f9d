// Holds errors on their way from a packet to the program.
//
// HIP usually writes a packet inside the launch call, which then returns the error. A refusal on one of HIP's own
// threads is late: nobody knows whose launch it was, so each thread that has launched gets it from its next wait.
#include "shim/hip_library.h"

#include <stdlib.h>
#include <string.h>

DEFINE_HOOKED_LIBRARY(hip, "libamdhip64", hipErrorNotSupported);

THREAD_LOCAL struct hip_thread_errors hip_errors;
static _Atomic unsigned late_refusals;
static _Atomic hipError_t late_error;
static atomic_bool late_error_unreported;

void hip_note_refusal(hipError_t error) {
    if (HOOK_CALLER(hip))
        hip_errors.refusal = error;
    else
        hip_note_late_error(error);
}

void hip_note_late_error(hipError_t error) {
    late_error = error;
    late_refusals++;
    late_error_unreported = true;
}

void hip_watch_late_refusals(void) { hip_errors.late_refusals = 1 + late_refusals; }

hipError_t hip_take_late_error(void) {
    bool since_launch = hip_errors.late_refusals && hip_errors.late_refusals != 1 + late_refusals;
    if (!since_launch && !late_error_unreported)
        return hipSuccess;
    late_error_unreported = false;
    hip_watch_late_refusals();
    return late_error;
}

bool streams_have_threads(void) {
    const char *direct = getenv("AMD_DIRECT_DISPATCH");
    return direct && strcmp(direct, "true") != 0 && !strtol(direct, NULL, 10);
}
