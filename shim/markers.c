// The two tables behind the markers. Only the pages that hold a used size are ever touched.
#include "shim/markers.h"

#include <stdatomic.h>

#include "shim/settings.h"

static _Atomic uint32_t sizes[MARKER_COUNT];
static _Atomic uint16_t markers[MOST_LDS + 1];
static _Atomic uint32_t first_free;

bool any_size_is_marked(void) { return first_free; }

static bool claim(uint32_t index, uint32_t size) {
    uint32_t holder = 0;
    return atomic_compare_exchange_strong(&sizes[index], &holder, size) || holder == size;
}

// Markers are handed out from 1 up: HIP adds them to a kernel's static LDS when it sizes a cooperative grid.
uint32_t marker_for(uint32_t size) {
    uint32_t known = markers[size];
    if (known)
        return known;
    if (looks_like_marker(size) && claim(size / 2, size))
        return markers[size] = size;
    for (uint32_t index = first_free; index < MARKER_COUNT; index++)
        if (claim(index, size)) {
            first_free = index + 1;
            return markers[size] = 2 * index + 1;
        }
    return 0;
}

uint32_t marker_size(uint32_t value) {
    uint32_t size = looks_like_marker(value) ? sizes[value / 2] : 0;
    return size ? size : value;
}
