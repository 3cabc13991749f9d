// Chooses registers for inserted code: a dead one, else one that the descriptor can grow to hold, else a borrowed one.
#include "emu/program/registers.h"

#include "emu/program/internal.h"
#include "emu/program/liveness.h"

enum { VECTOR_FILE_SIZE = 256 };

static unsigned used_from(const struct isa_regs *set, unsigned first, unsigned count) {
    while (count && !isa_regs_has(set, first + count - 1))
        count--;
    return count;
}

static unsigned larger(unsigned a, unsigned b) { return a > b ? a : b; }
static unsigned lesser(unsigned a, unsigned b) { return a < b ? a : b; }

// All waves of a workgroup must be resident at once, on the SIMDs of one CU or, in WGP mode, of two.
static bool holds_a_workgroup(const struct program *program, const struct isa_kernel_setup *grown) {
    unsigned had = isa_waves_per_simd(program->target, &program->setup);
    unsigned lanes = program->wave_size * program->target->simds_per_cu * (grown->wgp_mode ? 2 : 1);
    unsigned needed = (program->kernel->max_workgroup_size + lanes - 1) / lanes;
    return isa_waves_per_simd(program->target, grown) >= lesser(had, needed);
}

static bool is_within_budget(const struct program *program, const struct isa_kernel_setup *grown) {
    return !program->budget.vector ||
           (grown->vgprs + grown->agprs <= program->budget.vector && grown->counted_sgprs <= program->budget.scalar);
}

// A gfx90a descriptor's count includes only the special registers that the kernel uses, and does not say which.
static unsigned usable_sgprs(const struct program *program, unsigned counted) {
    return counted ? lesser(program->target->sgprs, counted - SPECIAL_SGPRS) : program->target->sgprs;
}

unsigned sgprs_within_budget(const struct program *program) { return usable_sgprs(program, program->budget.scalar); }

// AGPRs that the allocation's rounding left over, and that nothing uses, may turn into VGPRs.
static bool describe_growth(struct program *program, unsigned vgprs, unsigned sgprs, struct isa_descriptor *grown,
                            struct isa_kernel_setup *setup) {
    *grown = program->descriptor;
    if (!isa_descriptor_set_registers(program->target, grown, vgprs,
                                      used_from(program_touched(program), ISA_REG_AGPR, VECTOR_FILE_SIZE), sgprs))
        return false;
    isa_descriptor_read(program->target, grown, setup);
    return holds_a_workgroup(program, setup);
}

bool grow_registers(struct program *program, enum isa_file file, unsigned count) {
    unsigned sgprs = usable_sgprs(program, program->setup.counted_sgprs);
    if (count <= (file == ISA_SGPR ? sgprs : program->setup.vgprs))
        return true;
    if (file == ISA_SGPR)
        sgprs = larger(count, used_from(program_touched(program), 0, program->target->sgprs));
    struct isa_descriptor grown;
    struct isa_kernel_setup setup;
    if (!describe_growth(program, file == ISA_VGPR ? count : program->setup.vgprs, sgprs, &grown, &setup))
        return false;
    if (!is_within_budget(program, &setup)) {
        program->met_budget = true;
        return false;
    }
    program->descriptor = grown;
    program->setup = setup;
    return true;
}

// With no budget, growth might cost occupancy.
struct isa_regs spare_registers(struct program *program) {
    unsigned vgprs = program->setup.vgprs, sgprs = usable_sgprs(program, program->setup.counted_sgprs);
    struct isa_descriptor grown;
    struct isa_kernel_setup setup;
    while (program->budget.vector && vgprs < VECTOR_FILE_SIZE &&
           describe_growth(program, vgprs + 1, sgprs, &grown, &setup) && is_within_budget(program, &setup))
        vgprs = setup.vgprs;
    struct isa_regs spare = {0};
    isa_regs_add(&spare, ISA_REG_VGPR, lesser(vgprs, VECTOR_FILE_SIZE));
    isa_regs_add(&spare, ISA_REG_AGPR, used_from(program_touched(program), ISA_REG_AGPR, VECTOR_FILE_SIZE));
    regs_subtract(&spare, &program->reserved);
    return spare;
}

void use_spare_registers(struct program *program, struct isa_operand registers) {
    if (registers.file == ISA_VGPR && !grow_registers(program, ISA_VGPR, registers.index + registers.dwords))
        program_refuse(program, NO_INDEX, "internal error: a spare VGPR does not exist");
    if (liveness(program))
        isa_regs_add(&program->liveness->touched, operand_reg(registers), registers.dwords);
}

bool make_room_for_specials(struct program *program, unsigned count) {
    if (program->target->generation != ISA_GFX90A)
        return true;
    unsigned used = larger(used_from(program_touched(program), 0, program->target->sgprs), program->setup.input_sgprs);
    return used + count <= program->setup.counted_sgprs || grow_registers(program, ISA_SGPR, used);
}

void make_room_for_vcc(struct program *program) {
    if (!make_room_for_specials(program, 2))
        program_refuse(program, NO_INDEX, "its SGPRs leave no room for VCC");
}

static unsigned alignment(const struct program *program, enum isa_file file, unsigned dwords) {
    if (file == ISA_SGPR)
        return dwords > 2 ? 4 : dwords;
    return dwords > 1 && isa_is_cdna(program->target) ? 2 : 1;
}

// The lowest tuple outside `excluded`, made to exist.
static struct isa_operand find(struct program *program, const struct isa_regs *excluded, enum isa_file file,
                               unsigned dwords) {
    unsigned base = file == ISA_VGPR ? ISA_REG_VGPR : 0;
    unsigned size = file == ISA_VGPR ? VECTOR_FILE_SIZE : program->target->sgprs;
    for (unsigned first = 0; dwords && first + dwords <= size && liveness(program);
         first += alignment(program, file, dwords)) {
        if (used_from(excluded, base + first, dwords))
            continue;
        if (!grow_registers(program, file, first + dwords))
            break;
        isa_regs_add(&program->liveness->touched, base + first, dwords);
        return isa_register(file, first, dwords);
    }
    return NO_OPERAND;
}

struct isa_operand reserve_registers(struct program *program, enum isa_file file, unsigned dwords) {
    struct isa_regs excluded = *program_touched(program);
    regs_unite(&excluded, &program->reserved);
    struct isa_operand found = find(program, &excluded, file, dwords);
    isa_regs_add(&program->reserved, operand_reg(found), found.dwords);
    return found;
}

// What may not even be borrowed.
static struct isa_regs spoken_for(struct builder *builder) {
    if (!builder->knows_operands && !builder->program->failed) {
        builder->knows_operands = true;
        for (uint32_t i = builder->first; i < builder->end; i++) {
            struct isa_regs reads, writes;
            isa_registers(&builder->program->instructions[i].isa, &reads, &writes);
            regs_unite(&builder->operands, &reads);
            regs_unite(&builder->operands, &writes);
        }
    }
    struct isa_regs set = builder->taken;
    regs_unite(&set, &builder->operands);
    regs_unite(&set, &builder->program->reserved);
    return set;
}

// Whatever is busy at the edit's end is busy at its start or named within it.
static struct isa_regs in_use(struct builder *builder, bool all_lanes) {
    struct program *program = builder->program;
    struct isa_regs set = *busy_before(program, builder->first);
    if (all_lanes)
        regs_unite_vectors(&set, held_outside_exec(program, builder->first));
    return set;
}

static struct isa_operand take(struct builder *builder, const struct isa_regs *avoided, enum isa_file file,
                               unsigned dwords) {
    struct isa_regs excluded = spoken_for(builder);
    regs_unite(&excluded, avoided);
    struct isa_operand found = find(builder->program, &excluded, file, dwords);
    keep_registers(builder, found);
    return found;
}

struct isa_operand temporary_if_free(struct builder *builder, enum isa_file file, unsigned dwords) {
    return take(builder, busy_before(builder->program, builder->first), file, dwords);
}

static struct isa_operand take_or_borrow(struct builder *builder, enum isa_file file, unsigned dwords, bool all_lanes) {
    struct program *program = builder->program;
    struct isa_regs used = in_use(builder, all_lanes);
    struct isa_operand found = take(builder, &used, file, dwords);
    if (found.file)
        return found;
    if (!(found = take(builder, loading_before(program, builder->first), file, dwords)).file) {
        emit_waits(builder, (uint8_t[ISA_COUNTERS]){0});
        found = take(builder, &(struct isa_regs){0}, file, dwords);
    }
    if (!found.file)
        program_refuse_at(program, builder->origin, "no %s is free or can be borrowed",
                          file == ISA_VGPR ? "VGPR" : "SGPR");
    for (unsigned i = 0; i < found.dwords; i++) {
        if (!isa_regs_has(&used, operand_reg(found) + i))
            continue;
        if (file == ISA_VGPR)
            borrow_vgpr(builder, found.index + i, all_lanes);
        else
            borrow_sgpr(builder, found.index + i);
    }
    return found;
}

struct isa_operand temporary(struct builder *builder, enum isa_file file, unsigned dwords) {
    return take_or_borrow(builder, file, dwords, false);
}

struct isa_operand temporary_in_all_lanes(struct builder *builder, unsigned dwords) {
    return take_or_borrow(builder, ISA_VGPR, dwords, true);
}

// gfx12's s_barrier_signal_isfirst sets SCC when the barrier answers.
void await_scc(struct builder *builder) {
    if (isa_regs_has(loading_before(builder->program, builder->first), ISA_REG_SCC))
        emit_wait(builder, ISA_CNT_KM, 0);
}

void save_scc(struct builder *builder, struct isa_operand to) {
    await_scc(builder);
    emit(builder, OP_s_cselect_b32, to, isa_imm(1), isa_imm(0));
}

struct isa_operand keep_scc(struct builder *builder) {
    struct program *program = builder->program;
    if (program->failed || (!isa_regs_has(busy_before(program, builder->first), ISA_REG_SCC) &&
                            !isa_regs_has(busy_before(program, builder->end), ISA_REG_SCC)))
        return NO_OPERAND;
    struct isa_operand kept = temporary(builder, ISA_SGPR, 1);
    save_scc(builder, kept);
    return kept;
}

void restore_scc(struct builder *builder, struct isa_operand kept) {
    if (kept.file)
        emit(builder, OP_s_cmp_lg_u32, NO_OPERAND, kept, isa_imm(0));
}
