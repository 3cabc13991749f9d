/* The addresses of flat, global and scratch instructions. */
#include "sim/memory/handlers.h"

#include <string.h>

/* A copy, since a load may overwrite its own address. */
static const uint32_t *read_addresses(const struct transfer *transfer, uint32_t *copy, unsigned dwords) {
    struct wave *wave = transfer->wave;
    return memcpy(copy, wave_at(wave, transfer->access->address), sizeof *copy * wave->lanes * dwords);
}

static void scalar_base(const struct transfer *transfer, uint64_t active) {
    const struct access *access = transfer->access;
    uint32_t copy[MAX_LANES];
    count_global(transfer->wave, active, transfer->format->bytes);
    global_transfer(transfer, active, wave_sgpr64(transfer->wave, access->base) + access->offset,
                    access->address ? read_addresses(transfer, copy, 1) : four_per_lane);
}

/* Takes the lanes in groups whose addresses have the same high half. For a flat access, that half alone picks the
 * space, before the offset is added. */
static void by_high_half(const struct transfer *transfer, uint64_t active, bool flat) {
    struct wave *wave = transfer->wave;
    uint32_t copy[2 * MAX_LANES];
    const uint32_t *low = read_addresses(transfer, copy, 2), *high = low + wave->lanes;
    int64_t offset = transfer->access->offset;
    uint64_t in_lds = 0;
    for (uint64_t left = active, group; left; left &= ~group) {
        group = lanes_like_first(high, wave->lanes, left);
        uint64_t base = (uint64_t)high[__builtin_ctzll(group)] << 32;
        if (flat && base == LDS_APERTURE_BASE)
            lds_transfer(transfer, in_lds = group, (uint32_t)offset, low);
        else if (flat && base == SCRATCH_APERTURE_BASE)
            private_transfer(transfer, group, offset, low);
        else
            global_transfer(transfer, group, base + offset, low);
    }
    if (in_lds)
        count_lds(wave, in_lds, transfer->format->bytes);
    if (!in_lds || in_lds != active)
        count_global(wave, active & ~in_lds, transfer->format->bytes);
}

static void vector_base(const struct transfer *transfer, uint64_t active) { by_high_half(transfer, active, false); }

static void any_space(const struct transfer *transfer, uint64_t active) { by_high_half(transfer, active, true); }

static void scratch(const struct transfer *transfer, uint64_t active) {
    const struct access *access = transfer->access;
    struct wave *wave = transfer->wave;
    count_global(wave, active, transfer->format->bytes);
    private_transfer(transfer, active, wave->sgpr[access->base] + access->offset,
                     access->address ? wave_at(wave, access->address) : zero_per_lane);
}

#define HANDLER(address)                                                                                               \
    static void run_##address(struct wave *wave, const struct prepared *prepared) {                                    \
        run_addressing(wave, prepared, address);                                                                       \
    }
HANDLER(scalar_base)
HANDLER(vector_base)
HANDLER(any_space)
HANDLER(scratch)

instruction_handler *flat_handler(const struct isa_inst *instruction) {
    switch (isa_info(instruction)->op_class) {
    case ISA_CLASS_FLAT: return run_any_space;
    case ISA_CLASS_SCRATCH: return run_scratch;
    default: return instruction->addr.dwords == 2 ? run_vector_base : run_scalar_base;
    }
}
