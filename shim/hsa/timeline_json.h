// The timeline's file: launches in the Trace Event format.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text.h"

struct timed_launch {
    const char *name;
    uint64_t queue_serial;
    uint64_t start, end; // in ticks; with no end, the start is when it was submitted
    uint32_t lds_size;
    uint8_t gpu;
    bool rewritten, refused;
};

// Appends the whole file. `launch_at` gives the launches in the order of their submission.
void timeline_json(struct text *json, const struct timed_launch *(*launch_at)(size_t index), size_t count,
                   uint64_t ticks_per_second);
