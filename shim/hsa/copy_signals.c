// What the program does with signals while copies are held.
//
// A thread that spins in a wait submits them itself, so they start with no thread to wake. Any wait ends with a look at
// them, since the program may next reuse the signal that it has waited for.
#include "common/clock.h"
#include "shim/hsa/copies.h"
#include "shim/hsa/table.h"

static double ticks_per_ns;

static bool is_met(hsa_signal_value_t value, hsa_signal_condition_t condition, hsa_signal_value_t compared) {
    switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ: return value == compared;
    case HSA_SIGNAL_CONDITION_NE: return value != compared;
    case HSA_SIGNAL_CONDITION_LT: return value < compared;
    default: return value >= compared;
    }
}

// Returns what is left of the timeout.
static uint64_t attend(hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t compared,
                       uint64_t timeout) {
    uint64_t spent = 0;
    held_copies_attend(1);
    for (uint64_t start = host_clock_ns();
         held_copy_count && spent < timeout && !is_met(HSA(hsa_signal_load_scacquire)(signal), condition, compared);
         spent = (uint64_t)((double)(host_clock_ns() - start) * ticks_per_ns))
        held_copies_try_release();
    held_copies_attend(-1);
    return timeout == UINT64_MAX ? timeout : spent < timeout ? timeout - spent : 0;
}

#define WAIT(name)                                                                                                     \
    HSA_HOOK(hsa_signal_value_t, name,                                                                                 \
             (hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t compared, uint64_t timeout,    \
              hsa_wait_state_t state)) {                                                                               \
        if (UNLIKELY(held_copy_count) && state == HSA_WAIT_STATE_ACTIVE)                                               \
            timeout = attend(signal, condition, compared, timeout);                                                    \
        hsa_signal_value_t value = HSA_NEXT(name)(signal, condition, compared, timeout, state);                        \
        held_copies_release();                                                                                         \
        return value;                                                                                                  \
    }
WAIT(hsa_signal_wait_relaxed)
WAIT(hsa_signal_wait_scacquire)

// A program that gives up on a copy may destroy its signals. Such a signal is left for ROCr to free when it shuts down.
HSA_HOOK(hsa_status_t, hsa_signal_destroy, (hsa_signal_t signal)) {
    return held_copies_need(signal) ? HSA_STATUS_SUCCESS : HSA_NEXT(hsa_signal_destroy)(signal);
}

void copy_signals_start(void) {
    uint64_t frequency = NANOSECONDS_PER_SECOND;
    HSA(hsa_system_get_info)(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency);
    ticks_per_ns = (double)frequency / NANOSECONDS_PER_SECOND;
    HSA_INSTALL(hsa_signal_wait_relaxed);
    HSA_INSTALL(hsa_signal_wait_scacquire);
    HSA_INSTALL(hsa_signal_destroy);
}
