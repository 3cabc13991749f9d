// Markers carry an LDS size that HIP would reject from a launch call to the dispatch packet.
//
// A marker is an odd number below 64K. It keeps its meaning for the life of the process, since graphs store it. A
// genuine odd size must be given a marker too, and is its own wherever that number is still free.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MARKER_END = 64 << 10, MARKER_COUNT = MARKER_END / 2 };

static inline bool looks_like_marker(uint64_t size) { return size & 1 && size < MARKER_END; }

// `size` is 1 to MOST_LDS. Returns 0 when every marker is taken. It takes no lock and allocates nothing.
uint32_t marker_for(uint32_t size);

// Whether some marker stands for a size other than itself.
bool any_size_is_marked(void);

// The size that `value` stands for, which is `value` itself unless it is a marker.
uint32_t marker_size(uint32_t value);
