// The timeline's file. It is written as the launches end, and is whole JSON after each write. The caller holds one lock
// over all of these.
#pragma once

#include "shim/hsa/timeline_json.h"

void timeline_file_open(const char *pattern, uint64_t ticks_per_second);

// Adds a launch for good.
void timeline_file_add(const struct timed_launch *launch);

// A launch that has not ended.
struct open_launch {
    struct timed_launch launch;
    struct open_launch *next;
};

// Writes what has been added, unless it has done so too often of late. The first of the open launches follow, to be
// replaced by the next write: after a crash they show what was running.
void timeline_file_update(const struct open_launch *open);

// Writes what has been added, however often it has.
void timeline_file_flush(void);

void timeline_file_close(void);
