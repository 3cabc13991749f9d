// The timeline's text: launches in the Trace Event format, written one at a time.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/json.h"
#include "emu/array.h"

struct timed_launch {
    const char *name;
    uint64_t queue_serial;
    uint64_t start, end; // in ticks; with no end, the start is when it was submitted
    uint32_t lds_size;
    uint8_t gpu;
    bool rewritten, refused;
};

struct lane {
    uint64_t queue_serial, busy_until;
};

// The caller takes and empties `json.text` as it likes.
struct timeline_writer {
    struct json json;
    uint64_t ticks_per_second;
    ARRAY(struct lane) lanes;
};

// Starts a file, also after an earlier one.
void timeline_json_open(struct timeline_writer *writer, uint64_t ticks_per_second);

// Launches come in the order of their submission. One without an end changes none of the lanes that are there.
void timeline_json_add(struct timeline_writer *writer, const struct timed_launch *launch);

void timeline_json_close(struct timeline_writer *writer);
