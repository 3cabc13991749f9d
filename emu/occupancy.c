// How many workgroups a chip holds at once. A program may size a grid by that and let the workgroups wait for each
// other, so a rewritten kernel must leave room for as many as its original.
//
// The sums use the chip's own register file: a generic target's is that of its smallest chip.
#include "emu/occupancy.h"

#include "emu/object/object.h"
#include "emu/program/program.h"
#include "emu/spill/pool.h"

enum { MOST_COUNTED_SGPRS = 112, SGPR_STEP = 16, VGPR_STEP = 4 };

// A unit is a CU or, for a kernel in WGP mode, two.
struct original {
    const struct isa_target *chip;
    struct isa_kernel_setup setup;
    unsigned cus_per_unit;
};

static unsigned lesser(unsigned a, unsigned b) { return a < b ? a : b; }
static unsigned divided_up(unsigned count, unsigned by) { return (count + by - 1) / by; }

static bool read_original(const struct emu_chip *chip, const struct emu_kernel *kernel, struct original *original) {
    if (!(original->chip = isa_target_named(chip->target)))
        return false;
    isa_descriptor_read(original->chip, &kernel_record(kernel)->descriptor, &original->setup);
    original->cus_per_unit = original->setup.wgp_mode ? 2 : 1;
    return true;
}

// HIP leaves a trap handler's SGPRs out of its sums. They count here once they cost a wave that the original had.
static unsigned waves_kept(const struct original *original, struct emu_registers taken) {
    const struct isa_target *chip = original->chip;
    struct isa_kernel_setup setup = {.wave_size = original->setup.wave_size, .vgprs = taken.vector};
    setup.counted_sgprs = original->setup.counted_sgprs;
    unsigned with_old_sgprs = isa_waves_beside_trap_handler(chip, &setup);
    setup.counted_sgprs = taken.scalar;
    unsigned with_new_sgprs = isa_waves_beside_trap_handler(chip, &setup);
    return with_new_sgprs < with_old_sgprs ? with_new_sgprs : isa_waves_per_simd(chip, &setup);
}

// A spilled workgroup takes all of one CU's LDS.
static unsigned groups_by_lds(const struct emu_chip *chip, unsigned cus, uint64_t lds_size) {
    if (lds_size > chip->lds_bytes)
        return cus;
    return lds_size ? cus * chip->lds_bytes / lds_size : UINT16_MAX;
}

struct emu_registers register_budget(const struct emu_chip *chip, const struct emu_kernel *kernel, uint64_t lds_size) {
    struct original original;
    if (!read_original(chip, kernel, &original))
        return (struct emu_registers){0};
    const struct isa_kernel_setup *setup = &original.setup;
    unsigned waves =
        groups_by_lds(chip, original.cus_per_unit, lds_size) * divided_up(kernel->max_workgroup_size, setup->wave_size);
    unsigned wanted = lesser(isa_waves_per_simd(original.chip, setup),
                             divided_up(waves, original.cus_per_unit * original.chip->simds_per_cu));

    struct emu_registers budget = {original.chip->vgprs, setup->counted_sgprs};
    while (budget.vector > VGPR_STEP && waves_kept(&original, budget) < wanted)
        budget.vector -= VGPR_STEP;
    budget.scalar = setup->counted_sgprs ? MOST_COUNTED_SGPRS : 0;
    while (budget.scalar > setup->counted_sgprs && waves_kept(&original, budget) < wanted)
        budget.scalar -= SGPR_STEP;
    return budget;
}

// Only a kernel with little LDS gets more, for a bounce area. Cut to the workgroup's size, that is 16 bytes for each
// work-item and one granule, which a CU has room for even when all its wave slots are taken.
uint32_t emu_real_lds(const struct emu_spill *spill, const struct emu_result *result, uint32_t items) {
    uint32_t needed = lesser(spill->real_lds + result->added_lds, bounce_bytes_for(items, MAX_BOUNCE_STRIDE));
    return needed > spill->real_lds ? needed : spill->real_lds;
}

// HIP grants a WGP the LDS of one CU.
struct emu_residency emu_residency(const struct emu_chip *chip, const struct emu_kernel *kernel, uint32_t lds_size,
                                   uint32_t items, struct emu_registers taken) {
    struct original original;
    if (!items || !read_original(chip, kernel, &original))
        return (struct emu_residency){0};
    unsigned units = chip->compute_units / original.cus_per_unit;
    unsigned simds = original.cus_per_unit * original.chip->simds_per_cu;
    unsigned waves = divided_up(items, original.setup.wave_size);
    unsigned promised =
        lesser(groups_by_lds(chip, 1, lds_size), simds * isa_waves_per_simd(original.chip, &original.setup) / waves);
    unsigned kept = lesser(promised, simds * waves_kept(&original, taken) / waves);
    return (struct emu_residency){units * promised, units * kept};
}

uint32_t emu_sure_workgroups(const struct emu_chip *chip, const struct emu_kernel *kernel, uint32_t lds_size,
                             uint32_t items) {
    struct original original;
    if (!items || !read_original(chip, kernel, &original))
        return 0;
    unsigned granule = original.chip->lds_granule, cus = original.cus_per_unit;
    unsigned by_lds = cus * groups_by_lds(chip, 1, (uint64_t)divided_up(lds_size, granule) * granule);
    unsigned waves = cus * original.chip->simds_per_cu * isa_waves_beside_trap_handler(original.chip, &original.setup);
    unsigned by_waves = waves / divided_up(items, original.setup.wave_size);
    return chip->compute_units / cus * lesser(by_lds, by_waves ?: 1);
}

static bool reads_shared_memory(const struct isa_inst *inst) {
    enum isa_class class = isa_info(inst)->op_class;
    bool reads = isa_is(inst, ISA_LOAD) || (isa_is(inst, ISA_ATOMIC) && inst->dst.file != ISA_NONE);
    return class == ISA_CLASS_GRAPHICS || (reads && class != ISA_CLASS_SCRATCH && class != ISA_CLASS_DS);
}

// Each block of a loop lies between the two ends of some backward edge.
bool may_poll(const struct program *program) {
    uint32_t loop_start = NO_INDEX;
    for (uint32_t number = program->block_count; number-- > 0;) {
        const struct block *block = &program->blocks[number];
        for (uint32_t i = 0; i < block->successor_count; i++)
            loop_start = lesser(loop_start, block->successors[i]);
        for (uint32_t index = block->first; index < block->first + block->count; index++) {
            const struct isa_inst *inst = &program->instructions[index].isa;
            if (inst->gds || isa_is(inst, ISA_GWS) || (loop_start <= number && reads_shared_memory(inst)))
                return true;
        }
    }
    return program->calls_out;
}
