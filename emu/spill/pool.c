// Plans a spill: where the cut lies, and a pool with a slot for every workgroup that can be resident.
#include "emu/spill/pool.h"

#include "isa.h"

enum { MAX_GROUPS_PER_CU = 32, SLOT_ALIGNMENT = 256 };

static uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

static uint32_t power_of_two_from(uint32_t power, uint32_t value) {
    while (power < value && power < UINT32_C(1) << 31)
        power *= 2;
    return power;
}

uint32_t slot_bytes_for(uint32_t spilled_bytes) { return power_of_two_from(MIN_SLOT_BYTES, spilled_bytes); }

static struct emu_pool with_slots_of(struct emu_pool pool, uint32_t slot_bytes) {
    pool.slot_bytes = slot_bytes;
    pool.bytes = pool.header_bytes + (uint64_t)pool.dies * pool.slots_per_die * slot_bytes;
    return pool;
}

// Both sizes are rounded up to powers of two, so that few pools serve all kernels. The two CUs of an RDNA WGP pool
// their LDS, which may make room for an odd workgroup.
static struct emu_pool shape_pool(const struct emu_chip *chip, uint32_t spilled_bytes, uint32_t real_lds, bool paired) {
    uint32_t by_lds = paired ? (2 * chip->lds_bytes / real_lds + 1) / 2 : chip->lds_bytes / real_lds;
    uint32_t groups_per_cu = power_of_two_from(1, least(by_lds, MAX_GROUPS_PER_CU));
    uint32_t dies = chip->dies ? chip->dies : 1, compute_units = chip->compute_units ? chip->compute_units : 1;
    struct emu_pool pool = {
        .slots_per_die = (compute_units + dies - 1) / dies * groups_per_cu,
        .dies = dies,
    };
    pool.header_bytes = align_up((uint64_t)dies * (pool.slots_per_die + 1) << POOL_LINE_SHIFT, SLOT_ALIGNMENT);
    return with_slots_of(pool, slot_bytes_for(spilled_bytes));
}

struct emu_pool emu_least_pool(const struct emu_spill *spill, const struct emu_result *result) {
    return with_slots_of(spill->pool, result->slot_bytes);
}

bool spill_plan(const struct emu_chip *chip, const struct emu_kernel *kernel, uint32_t lds_size, uint32_t resident,
                struct emu_spill *spill) {
    *spill = (struct emu_spill){0};
    resident = least(resident, chip->lds_bytes);
    const struct isa_target *target = lds_size > resident && chip->lds_bytes ? isa_target_named(chip->target) : NULL;
    if (!target)
        return false;

    spill->lds_size = align_up(lds_size, target->lds_granule);
    spill->real_lds = least(spill->lds_size, chip->lds_bytes);
    spill->cut = resident / CUT_ALIGNMENT * CUT_ALIGNMENT;

    // The pass may lower the cut to make room for a bounce area.
    uint32_t room = bounce_bytes(kernel, MAX_BOUNCE_STRIDE) + gap_at_limit(spill);
    uint32_t lowest_cut = spill->real_lds > room ? least(spill->cut, spill->real_lds - room) : 0;
    spill->pool = shape_pool(chip, spill->lds_size - lowest_cut, spill->real_lds, !isa_is_cdna(target));
    return true;
}
