// Which bits of a vector value are an exclusive-or of bits of the work-item's id in x, as those of a swizzled address
// are.
#pragma once

#include "emu/spill/facts.h"

enum { ID_BITS = 10 };

// In the bits of `exact`, the value is `constant` ^ the columns of the id's set bits. All other bits are zero here.
struct swizzle {
    uint32_t exact, constant, columns[ID_BITS];
};

// Facts and summaries name a swizzle by its place in the pass's table, where equal ones share a place. Number 0 says
// nothing, and is what every new swizzle gets once the table is crowded.
enum { MAX_SWIZZLES = 1 << 12 };

uint32_t swizzle_of_id(struct swizzle *table);
// Of the first dword that a plain integer op yields.
uint32_t swizzle_of_result(struct swizzle *table, enum isa_op op, const struct fact sources[3]);

struct swizzle swizzle_of(const struct swizzle *table, const struct fact *fact);
struct swizzle swizzle_sum(struct swizzle a, struct swizzle b);

// Whether one work-item's `a` can equal the `b` of any work-item.
bool swizzles_may_meet(const struct swizzle *a, const struct swizzle *b);
