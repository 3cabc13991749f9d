/* The DS instructions that move data between lanes. A lane that is not active supplies zero. */
#include "sim/memory/handlers.h"

#include <string.h>

/* On gfx10 and gfx11 a wave64's halves permute apart. */
static unsigned group_size(const struct wave *wave) {
    return wave->target->generation >= ISA_GFX10 && wave->target->generation < ISA_GFX12 ? 32 : wave->lanes;
}

static void read_source(struct wave *wave, uint32_t offset, uint32_t values[MAX_LANES]) {
    memcpy(values, wave_at(wave, offset), sizeof *values * wave->lanes);
    FOR_EACH_LANE (lane, ~wave_exec(wave) & wave->lane_mask) {
        values[lane] = 0;
    }
}

static unsigned addressed_lane(unsigned lane, uint32_t address, unsigned group) {
    return (lane & ~(group - 1)) | (address / 4 & (group - 1));
}

static void gather(struct wave *wave, const struct access *access, const uint32_t *values) {
    const uint32_t *addresses = wave_at(wave, access->address);
    uint32_t *destination = wave_at(wave, access->destination), offset = access->offset;
    unsigned group = group_size(wave);
    FOR_EACH_LANE (lane, wave_exec(wave)) {
        destination[lane] = values[addressed_lane(lane, addresses[lane] + offset, group)];
    }
}

static void run_backward(struct wave *wave, const struct prepared *prepared) {
    const struct access *access = PREPARED_OPERANDS(const struct access, prepared);
    uint32_t values[MAX_LANES];
    read_source(wave, access->data, values);
    gather(wave, access, values);
}

static void run_backward_from_inactive(struct wave *wave, const struct prepared *prepared) {
    const struct access *access = PREPARED_OPERANDS(const struct access, prepared);
    uint32_t values[MAX_LANES];
    gather(wave, access, memcpy(values, wave_at(wave, access->data), sizeof *values * wave->lanes));
}

static void run_forward(struct wave *wave, const struct prepared *prepared) {
    const struct access *access = PREPARED_OPERANDS(const struct access, prepared);
    const uint32_t *addresses = wave_at(wave, access->address), *data = wave_at(wave, access->data);
    uint32_t values[MAX_LANES] = {0};
    unsigned group = group_size(wave);
    FOR_EACH_LANE (lane, wave_exec(wave)) {
        values[addressed_lane(lane, addresses[lane] + access->offset, group)] = data[lane];
    }
    dword_format.load(wave_at(wave, access->destination), wave->lanes, wave_exec(wave), (uintptr_t)values,
                      four_per_lane);
}

/* Within 32 lanes. The pattern's top bits choose FFT order, a rotation, a permutation of each quad, or bit masks. */
static unsigned swizzled_lane(unsigned lane, unsigned pattern) {
    unsigned mask = pattern & 31, middle = pattern >> 5 & 31;
    if (pattern < 0x8000)
        return ((lane & mask) | middle) ^ (pattern >> 10);
    if (pattern < 0xc000)
        return (lane & ~3U) | (pattern >> 2 * (lane & 3) & 3);
    if (pattern < 0xe000)
        return (lane & mask) | ((pattern & 0x400 ? lane - middle : lane + middle) & ~mask & 31);
    unsigned reversed = 0;
    for (unsigned bit = 0; bit < 5; bit++)
        reversed = reversed << 1 | (lane >> bit & 1);
    return reversed >> __builtin_popcount(mask) | (lane & mask);
}

static void run_swizzle(struct wave *wave, const struct prepared *prepared) {
    const struct access *access = PREPARED_OPERANDS(const struct access, prepared);
    uint32_t values[MAX_LANES], *destination = wave_at(wave, access->destination);
    unsigned pattern = access->offset & 0xffff;
    read_source(wave, access->address ? access->address : access->data, values);
    FOR_EACH_LANE (lane, wave_exec(wave)) {
        destination[lane] = values[(lane & 32) | swizzled_lane(lane & 31, pattern)];
    }
}

instruction_handler *permute_handler(const struct isa_inst *instruction) {
    switch (instruction->op) {
    case OP_ds_permute_b32: return run_forward;
    case OP_ds_bpermute_b32: return run_backward;
    case OP_ds_bpermute_fi_b32: return run_backward_from_inactive;
    case OP_ds_swizzle_b32: return run_swizzle;
    default: return NULL;
    }
}
