// Proves that the stores of a row, which is a basic block or its part between two barriers, write different bytes.
//
//     ds_store_b64 v1, v[4:5]               ; v1 is id << 10 | (id & 7) << 4, so bits 6 and 12 of these bytes agree
//     ds_store_b64 v1, v[6:7] offset:128    ; only these have bit 7
//     ds_store_b64 v2, v[8:9]               ; v2 is v1 ^ 64, so here bits 6 and 12 differ
#include "emu/spill/pass.h"

enum { MAX_ROW = 256 }; // stores, each of which is compared with those before it

// The address of any byte that a store writes.
struct written {
    struct value value;
    struct swizzle swizzle;
    struct root root;
};

static struct written written_by(const struct pass *pass, const struct site *site) {
    struct fact offset = fact_of(value_constant(site_inst(pass, site)->offset));
    struct fact byte = fact_of(value_between(0, site->bytes - 1));
    struct swizzle first = swizzle_sum(swizzle_of(pass->swizzles, &site->base), swizzle_of(pass->swizzles, &offset));
    struct fact address = fact_sum(fact_sum(site->base, offset), byte);
    return (struct written){address.value, swizzle_sum(first, swizzle_of(pass->swizzles, &byte)), address.root};
}

static bool may_be_equal(struct value a, struct value b) {
    return a.min <= b.max && b.min <= a.max && !(a.ones & ~b.maybe) && !(b.ones & ~a.maybe);
}

// Their scalar may differ between the waves, but only by a multiple of its stride.
static bool roots_may_meet(const struct root *a, const struct root *b) {
    uint32_t within_stride = value_stride(a->value) - 1;
    return !a->name || a->name != b->name || ((b->low - a->low) & within_stride) <= (uint32_t)(a->high - a->low) ||
           ((a->low - b->low) & within_stride) <= (uint32_t)(b->high - b->low);
}

bool stores_are_disjoint(const struct pass *pass, const struct site *sites, const struct site *end) {
    struct written row[MAX_ROW], *own = row;
    for (const struct site *site = sites; site < end; site++) {
        if (!may_be_atomic_store(pass, site))
            continue;
        if (own == row + MAX_ROW)
            return false;
        *own = written_by(pass, site);
        for (const struct written *earlier = row; earlier < own; earlier++)
            if (may_be_equal(earlier->value, own->value) && roots_may_meet(&earlier->root, &own->root) &&
                swizzles_may_meet(&earlier->swizzle, &own->swizzle))
                return false;
        own++;
    }
    return true;
}
