// Opens edits and emits instructions into them.
#include "emu/program/internal.h"

struct builder edit_open(struct program *program, enum edit_kind kind, uint32_t first, uint32_t end) {
    struct builder builder = {program, .edit = program->edits.count, .first = first, .end = end};
    if (end > program->count || first > end)
        program_refuse(program, NO_INDEX, "internal error: an edit lies outside the program");
    else if (!ARRAY_PUSH(&program->edits, (struct edit){first, end, builder.edit, .kind = kind}))
        program_out_of_memory(program);
    else
        builder.origin =
            program->instructions[first - (first && (kind == EDIT_AFTER_PREVIOUS || first == program->count))].origin;
    return builder;
}

void edits_free(struct program *program) {
    for (size_t i = 0; i < program->edits.count; i++) {
        free(program->edits.items[i].code.items);
        free(program->edits.items[i].labels.items);
    }
    free(program->edits.items);
    memset(&program->edits, 0, sizeof program->edits);
}

struct builder edit_before(struct program *program, uint32_t index) {
    return edit_open(program, EDIT_BEFORE, index, index);
}

struct builder edit_after(struct program *program, uint32_t index) {
    return edit_open(program, EDIT_AFTER_PREVIOUS, index + 1, index + 1);
}

struct builder edit_replace(struct program *program, uint32_t first, uint32_t count) {
    return edit_open(program, count ? EDIT_REPLACE : EDIT_BEFORE, first, first + count);
}

struct builder edit_entry(struct program *program) { return edit_open(program, EDIT_AFTER_PREVIOUS, 0, 0); }

struct builder edit_out_of_line(const struct builder *parent) {
    struct builder builder = edit_open(parent->program, EDIT_OUT_OF_LINE, parent->first, parent->first);
    builder.end = parent->end;
    builder.origin = parent->origin;
    builder.taken = parent->taken;
    builder.dwords_saved = parent->dwords_saved;
    return builder;
}

struct builder edit_within(const struct builder *parent, uint32_t first, uint32_t count) {
    struct program *program = parent->program;
    return (struct builder){.program = program,
                            .tag = parent->tag,
                            .edit = parent->edit,
                            .first = first,
                            .end = first + count,
                            .origin = first < program->count ? program->instructions[first].origin : parent->origin,
                            .taken = parent->taken,
                            .dwords_saved = parent->dwords_saved};
}

static struct edit *edit_of(const struct builder *builder) { return &builder->program->edits.items[builder->edit]; }

// Most edits hold an instruction or two more than they replace, and there can be many, so the array starts near that.
static struct instruction *append(struct builder *builder) {
    if (builder->program->failed)
        return NULL;
    struct edit *edit = edit_of(builder);
    size_t likely = 2 + (size_t)(edit->end - edit->first) * 3 / 2;
    if (!edit->code.capacity && (edit->code.items = malloc(likely * sizeof *edit->code.items)))
        edit->code.capacity = likely;
    if (ARRAY_RESERVE(&edit->code, 1))
        return &edit->code.items[edit->code.count++];
    program_out_of_memory(builder->program);
    return NULL;
}

// Passes emit the same few instructions again and again, and completing one is dear, so recent ones are kept.
enum { MADE_BITS = 8 };

struct made_instruction {
    struct isa_inst asked, complete;
};

static struct made_instruction *made_slot(struct program *program, const struct isa_inst *inst) {
    if (!program->made && !(program->made = program_allocate(program, 1 << MADE_BITS, sizeof *program->made)))
        return NULL;
    uint64_t hash = inst->op + 1021 * (uint64_t)(inst->offset + inst->imm);
    for (const struct isa_operand *operand = inst->operand; operand <= &inst->data; operand++)
        hash = hash * 131 + operand->index + operand->value;
    return &program->made[hash * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MADE_BITS)];
}

static bool complete(struct program *program, const struct isa_inst *asked, uint32_t origin, struct isa_inst *inst) {
    const char *why = "";
    *inst = *asked;
    if (isa_complete(inst, &why))
        return true;
    inst->encoding = ISA_ENC_AUTO; // an edited copy may no longer fit the encoding that it was decoded from
    return isa_complete(inst, &why) ||
           program_refuse_at(program, origin, "its replacement needs a %s that cannot be encoded: %s",
                             isa_op_name(program->target, asked->op), why);
}

bool instruction_make(struct program *program, struct isa_inst *inst, uint32_t origin, struct instruction *made) {
    inst->target = program->target;
    inst->wave_size = program->wave_size;
    struct made_instruction *slot = program->failed ? NULL : made_slot(program, inst);
    if (!slot || (memcmp(&slot->asked, inst, sizeof *inst) != 0 &&
                  !complete(program, memcpy(&slot->asked, inst, sizeof *inst), origin, &slot->complete)))
        return false;
    made->isa = slot->complete;
    made->origin = origin;
    made->target = NO_LABEL;
    made->inserted = true;
    made->pass = program->pass;
    made->reference.part = EMU_NO_PART;
    made->tag = NULL;
    return true;
}

static void emit_with_target(struct builder *builder, struct isa_inst *inst, uint32_t label) {
    struct instruction *made = append(builder);
    if (!made || !instruction_make(builder->program, inst, builder->origin, made))
        return;
    made->target = label;
    made->tag = builder->tag;
}

void emit_inst(struct builder *builder, struct isa_inst inst) { emit_with_target(builder, &inst, NO_LABEL); }

void emit_branch(struct builder *builder, enum isa_op op, uint32_t label) {
    emit_with_target(builder, &(struct isa_inst){.op = op}, label);
}

void emit_call(struct builder *builder, struct isa_operand return_address, uint32_t label) {
    emit_with_target(builder, &(struct isa_inst){.op = OP_s_call_b64, .dst = return_address}, label);
}

void emit_original(struct builder *builder, uint32_t index) {
    struct instruction *copy = append(builder);
    if (copy)
        *copy = builder->program->instructions[index];
}

void emit_changed(struct builder *builder, uint32_t index, struct isa_inst inst) {
    const struct instruction *original = &builder->program->instructions[index];
    struct instruction *made = append(builder);
    if (made && instruction_make(builder->program, &inst, original->origin, made))
        made->tag = original->tag;
}

void emit_label(struct builder *builder, uint32_t label) {
    if (builder->program->failed)
        return;
    struct edit *edit = edit_of(builder);
    if (!ARRAY_PUSH(&edit->labels, (struct placed_label){label, edit->code.count}))
        program_out_of_memory(builder->program);
}

void emit_operands(struct builder *builder, enum isa_op op, const struct isa_operand operands[4]) {
    struct isa_inst inst = {.op = op, .src = {operands[1], operands[2], operands[3]}};
    *(isa_ops[op].compares ? &inst.sdst : &inst.dst) = operands[0];
    emit_with_target(builder, &inst, NO_LABEL);
}

void emit_with_address(struct builder *builder, enum isa_op op, struct isa_operand dst, struct isa_operand first,
                       struct isa_operand second, struct emu_reference reference) {
    emit(builder, op, dst, first, second);
    if (!builder->program->failed)
        edit_of(builder)->code.items[edit_of(builder)->code.count - 1].reference = reference;
}

void emit_waits(struct builder *builder, const uint8_t counts[ISA_COUNTERS]) {
    struct isa_inst waits[ISA_MAX_WAITS];
    unsigned count = isa_make_waits(builder->program->target, builder->program->wave_size, counts, waits);
    for (unsigned i = 0; i < count; i++)
        emit_with_target(builder, &waits[i], NO_LABEL);
}

void emit_wait(struct builder *builder, enum isa_counter counter, unsigned count) {
    uint8_t counts[ISA_COUNTERS];
    memset(counts, ISA_NO_WAIT, sizeof counts);
    counts[counter] = count < ISA_NO_WAIT ? count : ISA_NO_WAIT - 1;
    emit_waits(builder, counts);
}

enum isa_op mask_op(const struct builder *builder, enum isa_op op) {
    if (builder->program->wave_size == 32)
        return op;
#define WIDE(name)                                                                                                     \
    case OP_s_##name##_b32: return OP_s_##name##_b64;
    switch (op) {
        // clang-format off
        WIDE(mov) WIDE(cmov) WIDE(cselect) WIDE(not) WIDE(and) WIDE(or) WIDE(xor) WIDE(nand) WIDE(nor) WIDE(xnor)
        WIDE(and_not1) WIDE(or_not1) WIDE(lshl) WIDE(lshr) WIDE(bfm) WIDE(bitset0) WIDE(bitset1) WIDE(bitcmp0)
        WIDE(bitcmp1) WIDE(ctz_i32) WIDE(bcnt1_i32) WIDE(and_saveexec) WIDE(or_saveexec) WIDE(xor_saveexec)
        WIDE(and_not0_saveexec) WIDE(and_not1_saveexec) WIDE(or_not0_saveexec) WIDE(or_not1_saveexec)
        WIDE(and_not0_wrexec) WIDE(and_not1_wrexec)
    case OP_s_cmp_eq_u32: return OP_s_cmp_eq_u64;
    case OP_s_cmp_lg_u32: return OP_s_cmp_lg_u64;
        // clang-format on
        default : program_refuse(builder->program, NO_INDEX, "internal error: %s has no wave64 form", isa_ops[op].name);
        return op;
    }
}
