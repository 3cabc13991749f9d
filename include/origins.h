// The origin map of a rewritten kernel, which takes each instruction back to the original's.
//
// It is loaded with the code, so that whatever knows the address of a fault can read it. The code object's dynamic
// table gives its address: a header, then `count` stretches in ascending order, the first at offset 0.
#pragma once

#include <stdint.h>

enum { ORIGINS_DYNAMIC_TAG = 0x6e6d6972 }; // in the range that ELF leaves to operating systems

struct origins_header {
    uint64_t original_entry; // as loaded
    uint32_t original_mach;  // the ELF machine number by which its code decodes
    uint32_t count;
    uint64_t code_size; // without the padding at its end
};

// Code from `offset` up to the next stretch's. Both offsets count from their kernel's entry.
struct origins_stretch {
    uint32_t offset;
    int32_t origin;
    uint16_t inserted_by; // 0 for a copy of consecutive instructions; else 1 + the pass that put it all at `origin`
    uint16_t is_foreign;  // it is from a function of another code object, and `origin` is its address in that
};

// `stretches` is the map's, and has at least one.
static inline const struct origins_stretch *stretch_at(const struct origins_stretch *stretches, uint32_t count,
                                                       uint32_t offset) {
    uint32_t low = 0;
    for (uint32_t high = count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(stretches[middle].offset <= offset ? &low : &high) = middle;
    }
    return &stretches[low];
}

static inline int64_t origin_within(const struct origins_stretch *stretch, uint32_t offset) {
    return (int64_t)stretch->origin + (stretch->inserted_by ? 0 : offset - stretch->offset);
}
