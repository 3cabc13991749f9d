// The monotonic clock.
#pragma once

#include <stdint.h>
#include <time.h>

enum { SECOND_NS = 1000000000 };

static inline int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}
