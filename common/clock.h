// The host's monotonic clock.
#pragma once

#include <stdint.h>
#include <time.h>

#define NANOSECONDS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t host_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

static inline double seconds_now(void) { return (double)host_clock_ns() * 1e-9; }

// The end of a timed wait on CLOCK_MONOTONIC that starts now.
static inline struct timespec deadline_in(uint64_t nanoseconds) {
    uint64_t end = host_clock_ns() + nanoseconds;
    return (struct timespec){(time_t)(end / NANOSECONDS_PER_SECOND), (long)(end % NANOSECONDS_PER_SECOND)};
}
