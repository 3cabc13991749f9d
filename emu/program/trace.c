// Evaluates the scalar code that turns a program counter into the address of a function or a far label:
//
//     s_getpc_b64 s[4:5]                       s_getpc_b64 s[4:5]
//     s_add_u32 s4, s4, f@rel32@lo+4           s_add_i32 s6, label, 4
//     s_addc_u32 s5, s5, f@rel32@hi+12         s_abs_i32 s6, s6
//     s_swappc_b64 s[30:31], s[4:5]            s_sub_u32 s4, s4, s6
//                                              s_subb_u32 s5, s5, 0
//                                              s_setpc_b64 s[4:5]
#include "emu/program/trace.h"

#include "emu/object/object.h"
#include "emu/program/modules.h"

enum { SCALARS = 128 };

// Where the original counts as loaded. No path is chosen by a value that depends on it.
#define ANY_BASE UINT64_C(0x7f5a00000000)

struct machine {
    const struct program *program;
    struct module module;
    uint32_t values[SCALARS];
    bool known[SCALARS], scc, scc_known;
    struct isa_regs follows_base;
};

struct emu_reference getpc_half(const struct program *program, uint64_t address, unsigned half) {
    struct emu_reference reference = loaded_half(program, address + 4, half);
    if (half && program->target->generation >= ISA_GFX12)
        reference.part = EMU_HIGH_16;
    return reference;
}

static bool is_scalar(const struct isa_operand *operand) {
    return (operand->file == ISA_SGPR || operand->file == ISA_SPECIAL) && operand->index + operand->dwords <= ISA_M0;
}

static bool read_operand(const struct machine *machine, const struct isa_operand *operand, uint64_t *value) {
    *value = isa_is_immediate(operand) ? operand->value : 0;
    if (!is_scalar(operand))
        return isa_is_immediate(operand) || operand->file == ISA_NONE ||
               (operand->file == ISA_SPECIAL && operand->index == ISA_NULL);
    for (unsigned i = 0; i < operand->dwords; i++) {
        if (i > 1 || !machine->known[operand->index + i])
            return false;
        *value |= (uint64_t)machine->values[operand->index + i] << 32 * i;
    }
    return true;
}

static void write_operand(struct machine *machine, const struct isa_operand *operand, uint64_t value) {
    for (unsigned i = 0; is_scalar(operand) && i < operand->dwords && i < 2; i++) {
        machine->values[operand->index + i] = value >> 32 * i;
        machine->known[operand->index + i] = true;
    }
}

// A load from the global offset table.
static bool load_pointer(const struct machine *machine, const struct isa_inst *inst, uint64_t *result) {
    uint64_t base, offset;
    if (!read_operand(machine, &inst->base, &base) || !read_operand(machine, &inst->soffset, &offset))
        return false;
    const struct stored_pointer *pointer =
        object_code_pointer(machine->module.object, base + offset + inst->offset - ANY_BASE - machine->module.start);
    *result = pointer ? ANY_BASE + machine->module.start + pointer->target : 0;
    return pointer;
}

// `scc` is -1 where this does not tell.
static bool evaluate(const struct machine *machine, const struct isa_inst *inst, uint64_t *result, int *scc) {
    uint64_t wide_a, wide_b;
    if (!read_operand(machine, &inst->src[0], &wide_a) || !read_operand(machine, &inst->src[1], &wide_b) ||
        (isa_is(inst, ISA_READS_SCC) && !machine->scc_known))
        return false;
    uint32_t a = wide_a, b = wide_b, carry = isa_is(inst, ISA_READS_SCC) && machine->scc;
    switch (inst->op) {
    case OP_s_load_b64: return load_pointer(machine, inst, result);
    case OP_s_mov_b32:
    case OP_s_movk_i32:
    case OP_s_mov_b64: *result = wide_a; return true;
    case OP_s_sext_i32_i16: *result = (uint32_t)(int16_t)a; return true;
    case OP_s_abs_i32: *result = (int32_t)a < 0 ? -a : a; return true;
    case OP_s_add_i32: *result = a + b; return true;
    case OP_s_sub_i32: *result = a - b; return true;
    case OP_s_add_nc_u64: *result = wide_a + wide_b; return true;
    case OP_s_add_u32:
    case OP_s_addc_u32: *result = (uint64_t)a + b + carry; break;
    case OP_s_sub_u32:
    case OP_s_subb_u32: *result = (uint64_t)a - b - carry; break;
    default:
        if (!isa_info(inst)->compares || inst->src[0].type != ISA_I32 || isa_info(inst)->op_class != ISA_CLASS_SALU)
            return false;
        *scc = !!(isa_info(inst)->relation & ((int32_t)a < (int32_t)b ? ISA_LESS : a == b ? ISA_EQUAL : ISA_GREATER));
        return true;
    }
    *scc = *result >> 32 != 0;
    return true;
}

static bool step(struct machine *machine, const struct isa_inst *inst) {
    uint64_t result = 0;
    int scc = -1;
    bool known = evaluate(machine, inst, &result, &scc);
    struct isa_regs reads, writes;
    isa_registers(inst, &reads, &writes);
    uint64_t follows = 0;
    for (unsigned word = 0; word <= ISA_REG_SCC / 64; word++)
        follows |= reads.bits[word] & machine->follows_base.bits[word];
    for (unsigned word = 0; word <= ISA_REG_SCC / 64; word++)
        machine->follows_base.bits[word] =
            (machine->follows_base.bits[word] & ~writes.bits[word]) | (follows ? writes.bits[word] : 0);
    known = known && !(follows && inst->op == OP_s_abs_i32);
    for (unsigned word = 0; word < SCALARS / 64; word++)
        for (uint64_t bits = writes.bits[word]; bits; bits &= bits - 1)
            machine->known[64 * word + __builtin_ctzll(bits)] = false;
    if (known)
        write_operand(machine, &inst->dst, result);
    if (isa_regs_has(&writes, ISA_REG_SCC)) {
        machine->scc_known = scc >= 0;
        machine->scc = scc > 0;
    }
    return known;
}

static bool add_pointer(const struct machine *machine, uint64_t value, struct trace *trace) {
    value -= ANY_BASE;
    if (!module_code(machine->module, value).size)
        return false;
    for (unsigned i = 0; i < trace->pointer_count; i++)
        if (trace->pointers[i] == value)
            return true;
    if (trace->pointer_count < TRACE_POINTERS)
        trace->pointers[trace->pointer_count++] = value;
    return true;
}

// An address is finished by the instruction that gives its high half. Compilers may put the halves anywhere.
static void note_pointer(const struct machine *machine, const struct isa_inst *inst, uint32_t low, uint32_t next,
                         struct trace *trace) {
    uint64_t value;
    if (!read_operand(machine, &inst->dst, &value))
        return;
    if (inst->op == OP_s_addc_u32 || inst->op == OP_s_subb_u32)
        value = value << 32 | low;
    else if (inst->op != OP_s_load_b64 && inst->op != OP_s_add_nc_u64)
        return;
    if (add_pointer(machine, value, trace) && !trace->finished_at) {
        trace->finished_at = next;
        trace->high_half = inst->dst.index + inst->dst.dwords - 1;
    }
}

bool trace_decode(const struct program *program, uint64_t address, struct isa_inst *inst) {
    struct span code = program_code(program, address);
    return code.bytes && isa_decode(program->object->compiled_for, program->wave_size, code.bytes, code.size, inst);
}

static void run(struct machine *machine, uint64_t address, struct trace *trace) {
    const struct program *program = machine->program;
    struct isa_inst inst;
    uint32_t low = 0;
    while (trace->length < TRACE_STEPS && trace_decode(program, address, &inst)) {
        trace->path[trace->length++] = address;
        if (inst.op == OP_s_setpc_b64 || inst.op == OP_s_swappc_b64) {
            trace->reaches_site = read_operand(machine, &inst.src[0], &trace->target);
            trace->site_calls = isa_is(&inst, ISA_CALL);
            trace->target -= ANY_BASE;
            // A jump uses its address up, and a call overwrites the register for its return.
            const struct isa_operand *gone = trace->site_calls ? &inst.dst : &inst.src[0];
            if (is_scalar(gone))
                machine->known[gone->index] = false;
            return;
        }
        if ((inst.op == OP_s_cbranch_scc0 || inst.op == OP_s_cbranch_scc1) && machine->scc_known &&
            !isa_regs_has(&machine->follows_base, ISA_REG_SCC)) {
            bool taken = machine->scc == (inst.op == OP_s_cbranch_scc1);
            address = taken ? isa_branch_target(&inst, address) : address + inst.size;
            trace->decides_branch = true;
            continue;
        }
        if (isa_is(&inst, ISA_BRANCH | ISA_INDIRECT | ISA_END | ISA_RELATIVE))
            return;
        if (step(machine, &inst) && is_scalar(&inst.dst)) {
            if (inst.op == OP_s_add_u32 || inst.op == OP_s_sub_u32) {
                low = machine->values[inst.dst.index];
                trace->adds_literal |= inst.src[1].file == ISA_LITERAL;
            }
            note_pointer(machine, &inst, low, address + inst.size, trace);
        }
        address += inst.size;
    }
}

void trace_from(const struct program *program, uint64_t address, struct trace *trace) {
    struct machine machine = {.program = program, .module = module_at(program, address)};
    struct isa_inst inst;
    *trace = (struct trace){0};
    if (!trace_decode(program, address, &inst) || inst.op != OP_s_getpc_b64)
        return;
    write_operand(&machine, &inst.dst, ANY_BASE + address + inst.size);
    isa_regs_add(&machine.follows_base, inst.dst.index, 2);
    run(&machine, address + inst.size, trace);
    for (unsigned first = 0; first < ISA_M0; first += 2) {
        struct isa_operand pair = isa_sgpr(first, 2);
        uint64_t value;
        if (read_operand(&machine, &pair, &value) && add_pointer(&machine, value, trace))
            trace->left_in |= UINT64_C(1) << first / 2;
    }
}
