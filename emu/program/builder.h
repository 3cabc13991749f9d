// Queues edits to a program.
//
//     struct builder b = edit_replace(program, index, 1);
//     struct isa_operand saved = temporary_mask(&b);                     // registers.h
//     uint32_t again = program_label(program);
//     emit(&b, mask_op(&b, OP_s_mov_b32), saved, exec_mask(&b));
//     emit_label(&b, again);
//     EMIT(&b, OP_global_load_b32, .dst = old, .addr = address, .offset = 16);
//     emit_wait(&b, ISA_CNT_LOAD, 0);
//     emit_branch(&b, OP_s_cbranch_execnz, again);
//     edit_end(&b);
//
// Several builders may be open at once. An instruction that cannot be encoded refuses the kernel.
#pragma once

#include "emu/program/program.h"

enum { MAX_BORROWED = 32 };

struct builder {
    struct program *program;
    const char *tag; // given to each instruction emitted while it is set

    // The rest belongs to emu/program.
    uint32_t edit;
    uint32_t first, end; // the instructions that it replaces, or first == end
    uint32_t origin;
    struct isa_regs taken;    // temporaries, its parents' included
    struct isa_regs operands; // of the replaced instructions
    bool knows_operands;
    struct borrowed {
        uint16_t reg;   // in isa_regs' numbering
        uint8_t place;  // an SGPR's lane in `lane_holder`, or a VGPR's dword in the save area
        bool all_lanes; // a VGPR was saved whole
    } borrowed[MAX_BORROWED];
    unsigned borrowed_count, lanes_used, dwords_saved;
    struct isa_operand lane_holder, save_address;
};

// Edits at one place keep the order in which they were opened. Branches to an instruction reach what is put before
// it or replaces it, but not what is put after its predecessor.
struct builder edit_before(struct program *program, uint32_t index);
struct builder edit_after(struct program *program, uint32_t index);
struct builder edit_replace(struct program *program, uint32_t first, uint32_t count); // within one block
struct builder edit_entry(struct program *program); // runs once, before instruction 0 and earlier passes' prologues

// Code that is reached only by a branch to a label in it, and must not fall off its end. It is put out of the way,
// somewhere after `parent`'s code. It may use the parent's temporaries, and takes none of its own.
struct builder edit_out_of_line(const struct builder *parent);

// A stretch of `parent`'s code that stands for the instructions [first, first + count). It appends to the parent's code
// and leaves the parent's temporaries alone, but finds its own as if it replaced only those instructions.
struct builder edit_within(const struct builder *parent, uint32_t first, uint32_t count);

// Gives back borrowed registers, so every path through the edit must come to this point.
void edit_end(struct builder *builder);

void emit_label(struct builder *builder, uint32_t label);
void emit_branch(struct builder *builder, enum isa_op op, uint32_t label);
void emit_call(struct builder *builder, struct isa_operand return_address, uint32_t label);
void emit_original(struct builder *builder, uint32_t index); // a copy, which keeps its origin and branch target
void emit_changed(struct builder *builder, uint32_t index, struct isa_inst inst); // the same with other registers

// `inst` needs only its op and operands, and may be an edited copy of another instruction.
void emit_inst(struct builder *builder, struct isa_inst inst);
#define EMIT(builder, ...) emit_inst(builder, (struct isa_inst){.op = __VA_ARGS__})

// emit(builder, op, dst, sources...), for ALU ops. For a comparison `dst` is the lane mask, or NO_OPERAND if scalar.
#define emit(builder, op, ...) emit_operands(builder, op, (struct isa_operand[4]){__VA_ARGS__})
#define NO_OPERAND ((struct isa_operand){0})
void emit_operands(struct builder *builder, enum isa_op op, const struct isa_operand operands[4]);

// A scalar ALU op, one of whose sources is ADDRESS_PART: the literal that `reference` describes.
#define ADDRESS_PART isa_imm(0x0badadd0)
void emit_with_address(struct builder *builder, enum isa_op op, struct isa_operand dst, struct isa_operand first,
                       struct isa_operand second, struct emu_reference reference);

// Half 0 is the low one.
static inline struct emu_reference address_half(enum emu_symbol symbol, int64_t addend, unsigned half) {
    return (struct emu_reference){addend, symbol, half ? EMU_HIGH_32 : EMU_LOW_32};
}

// Waits until at most `count` operations are outstanding. The counter is folded for the target.
void emit_wait(struct builder *builder, enum isa_counter counter, unsigned count);
void emit_waits(struct builder *builder, const uint8_t counts[ISA_COUNTERS]);

// A scalar op on lane masks, named by its _b32 form: in a wave64 kernel this returns the _b64 form.
enum isa_op mask_op(const struct builder *builder, enum isa_op op);

static inline unsigned mask_dwords(const struct builder *builder) { return builder->program->wave_size / 32; }
static inline struct isa_operand exec_mask(const struct builder *builder) {
    return isa_special(ISA_EXEC, mask_dwords(builder));
}
static inline struct isa_operand vcc_mask(const struct builder *builder) {
    return isa_special(ISA_VCC, mask_dwords(builder));
}

// Some registers of a tuple.
static inline struct isa_operand operand_part(struct isa_operand tuple, unsigned first, unsigned dwords) {
    return isa_register(tuple.file, tuple.index + first, dwords);
}

// The operand's first register in isa_regs' numbering.
static inline unsigned operand_reg(struct isa_operand operand) {
    return operand.index + (operand.file == ISA_VGPR ? ISA_REG_VGPR : operand.file == ISA_AGPR ? ISA_REG_AGPR : 0);
}

static inline bool operands_overlap(struct isa_operand a, struct isa_operand b) {
    return a.file == b.file && a.file != ISA_NONE && !isa_is_immediate(&a) && a.index < b.index + b.dwords &&
           b.index < a.index + a.dwords;
}
