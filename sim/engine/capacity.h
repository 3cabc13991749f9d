/* What a WGP holds of the workgroups of all dispatches. CDNA's CU counts as a WGP of one CU with four SIMDs. */
#pragma once

#include "emu/isa/footprint.h"
#include "sim/engine/control.h"

/* A unit is what a workgroup occupies: a WGP in WGP mode, else a CU. */
struct demand {
    const struct isa_target *chip;
    struct isa_footprint wave;
    unsigned waves;
    unsigned units_per_wgp;
    uint32_t lds_bytes, wgp_lds_bytes;
    unsigned barriers, wgp_barriers;
};

struct group_load {
    uint32_t lds_bytes, barriers;
};

struct wgp_load {
    unsigned groups;
    struct simd_load {
        uint16_t waves, vgprs, sgprs;
    } simds[WGP_SIMDS];
    struct group_load whole, halves[2]; /* workgroups in CU mode count in both */
};

struct demand capacity_demand(const struct kernel *kernel, const struct dispatch *dispatch);

/* How many more such workgroups fit on that unit of the WGP. */
unsigned capacity_left(const struct wgp_load *load, const struct demand *demand, unsigned unit);

/* Takes room that is left for the group's unit, and notes in the group on which SIMDs. */
void capacity_take(struct wgp_load *load, const struct demand *demand, struct group *group);
void capacity_give_back(struct wgp_load *load, const struct demand *demand, const struct group *group);
