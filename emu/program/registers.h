// Finds registers for inserted code. Tuples come aligned as the target demands.
#pragma once

#include "emu/program/builder.h"

// SGPRs or VGPRs that nothing else uses anywhere, for this pass to keep a value in throughout the kernel. The
// descriptor grows if it must, but only within the program's budget and while its largest workgroup fits.
// If there are none, the result's file is ISA_NONE; that is no refusal.
struct isa_operand reserve_registers(struct program *program, enum isa_file file, unsigned dwords);

// The vector registers that a pass may use wherever they are not busy: those that exist and are not reserved, and the
// VGPRs that the budget still has room for. It calls use_spare_registers() for each tuple that it takes.
struct isa_regs spare_registers(struct program *program);
void use_spare_registers(struct program *program, struct isa_operand registers);

// How many SGPRs there can be, from s0.
unsigned sgprs_within_budget(const struct program *program);

// For a pass that writes VCC. On gfx90a that is the top of the SGPRs, where a kernel without it may keep other values.
void make_room_for_vcc(struct program *program);

// A temporary is the builder's until edit_end(). It differs from every register that is busy where the edit starts or
// ends, and from all that the replaced instructions name. A vector one may be written only in lanes that were active
// at the start of the edit, so the replaced instructions must not widen EXEC.
//
// temporary_if_free() takes a dead register or a new one, and emits nothing; it yields ISA_NONE if there is neither.
struct isa_operand temporary_if_free(struct builder *builder, enum isa_file file, unsigned dwords);

// temporary() falls back on borrowing a live register: it emits code that saves it (an SGPR in a VGPR's lane, a VGPR
// in scratch), and edit_end() restores it. So call it on the edit's main path, while EXEC is as at its start and end.
// Saving and restoring keep SCC, VCC and M0, and may wait for memory counters. If that fails too, it refuses the
// kernel.
struct isa_operand temporary(struct builder *builder, enum isa_file file, unsigned dwords);

// VGPRs that may be written in every lane, whatever EXEC was.
struct isa_operand temporary_in_all_lanes(struct builder *builder, unsigned dwords);

static inline struct isa_operand temporary_mask(struct builder *builder) {
    return temporary(builder, ISA_SGPR, mask_dwords(builder));
}

// Keeps registers from becoming temporaries of this builder.
static inline void keep_registers(struct builder *builder, struct isa_operand registers) {
    isa_regs_add(&builder->taken, operand_reg(registers), registers.dwords);
}

// For code that clobbers SCC. keep_scc() yields ISA_NONE, and restore_scc() then emits nothing, if SCC is dead both
// where the edit starts and where it ends.
struct isa_operand keep_scc(struct builder *builder);
void save_scc(struct builder *builder, struct isa_operand to); // the same in a register of the caller's choice
void restore_scc(struct builder *builder, struct isa_operand kept);
