// What some sites may do to LDS, and which order a site needs among others that may run at the same time.
#pragma once

#include "emu/spill/pass.h"

enum { PIECES = 256 };

// A division of LDS. Any would be right, but a coarse one makes accesses seem to overlap.
struct pieces {
    uint32_t starts[PIECES], count;
    uint64_t on_side[2][PIECES / 64]; // those with a byte that is low, and high
};

enum use {
    WRITES,        // of any kind
    ATOMIC_READS,  // may be atomic
    ATOMIC_WRITES, // likewise
    SUMS,          // atomic additions with no result, which are neither of those two
    POLLS,         // loads that cannot be atomic, but whose value is tested
    USES,
};

struct footprint {
    uint64_t pieces[USES][PIECES / 64];
    uint8_t roles; // for phases.c
};

void divide_lds(const struct pass *pass, struct pieces *pieces);
struct footprint footprint_of(const struct pass *pass, const struct pieces *pieces, const struct site *site);
bool footprint_add(struct footprint *to, const struct footprint *more); // returns whether it grew
bool writes_meet(const struct footprint *one, const struct footprint *other);

// For the site's bytes on one side, given all that may happen in its phase. ORDER_DATA is left to the caller.
enum order order_in(const struct pass *pass, const struct pieces *pieces, const struct site *site, enum side side,
                    const struct footprint *phase);
