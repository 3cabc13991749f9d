/* The lane patterns of DPP16 and DPP8. */
#include "sim/vector/dpp.h"

enum control {
    QUAD_PERMUTE_END = 0x100,
    ROW_SHIFT_LEFT = 0x100, /* these three and the last two take an amount in their low four bits */
    ROW_SHIFT_RIGHT = 0x110,
    ROW_ROTATE_RIGHT = 0x120,
    WAVE_SHIFT_LEFT = 0x130,
    WAVE_ROTATE_LEFT = 0x134,
    WAVE_SHIFT_RIGHT = 0x138,
    WAVE_ROTATE_RIGHT = 0x13c,
    ROW_MIRROR = 0x140,
    ROW_HALF_MIRROR = 0x141,
    ROW_BROADCAST_15 = 0x142,
    ROW_BROADCAST_31 = 0x143,
    ROW_SHARE = 0x150,
    ROW_XOR = 0x160,
};

/* The patterns that cross rows, which only CDNA has. */
static int across_rows(unsigned control, int lane) {
    switch (control) {
    case WAVE_SHIFT_LEFT: return lane == 63 ? NO_LANE : lane + 1;
    case WAVE_ROTATE_LEFT: return (lane + 1) & 63;
    case WAVE_SHIFT_RIGHT: return lane == 0 ? NO_LANE : lane - 1;
    case WAVE_ROTATE_RIGHT: return (lane - 1) & 63;
    case ROW_BROADCAST_15: return lane < 16 ? NO_LANE : (lane & ~15) - 1;
    case ROW_BROADCAST_31: return lane < 32 ? NO_LANE : 31;
    default: return UNDEFINED_PATTERN;
    }
}

int dpp_source_lane(const struct isa_inst *inst, unsigned lane) {
    unsigned control = inst->dpp.control;
    if (inst->extension == ISA_DPP8)
        return (int)((lane & ~7U) | (control >> 3 * (lane & 7) & 7));
    if (control < QUAD_PERMUTE_END)
        return (int)((lane & ~3U) | (control >> 2 * (lane & 3) & 3));
    if (control == ROW_MIRROR || control == ROW_HALF_MIRROR)
        return (int)lane ^ (control == ROW_MIRROR ? 15 : 7);
    int row = (int)lane & ~15, position = (int)lane & 15, amount = (int)control & 15;
    switch (control & ~15U) {
    case ROW_SHIFT_LEFT: return position + amount < ROW_LANES ? row + position + amount : NO_LANE;
    case ROW_SHIFT_RIGHT: return position >= amount ? row + position - amount : NO_LANE;
    case ROW_ROTATE_RIGHT: return row + ((position - amount) & 15);
    case ROW_SHARE: return row + amount;
    case ROW_XOR: return isa_is_cdna(inst->target) ? UNDEFINED_PATTERN : (int)lane ^ amount;
    default: return isa_is_cdna(inst->target) ? across_rows(control, (int)lane) : UNDEFINED_PATTERN;
    }
}

uint64_t dpp_enabled_lanes(const struct isa_inst *inst) {
    if (inst->extension == ISA_DPP8)
        return UINT64_MAX;
    uint64_t enabled = 0;
    for (unsigned bank = 0; bank < 16; bank++)
        if (inst->dpp.row_mask >> bank / 4 & inst->dpp.bank_mask >> bank % 4 & 1)
            enabled |= UINT64_C(15) << 4 * bank;
    return enabled;
}
