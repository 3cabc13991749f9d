// Turns the code that a kernel reaches into a program that does not depend on its own address.
//
//     s_getpc_b64 s[4:5]                  s_mov_b32 s4, low half of what the original would get
//                                         s_mov_b32 s5, high half
//
//     s_swappc_b64 s[30:31], s[4:5]       s_cmp_eq_u32 s4, low half of the original f's address
//                                         s_cbranch_scc0 1f
//                                         the same for s5 and the high half
//                                         s_call_b64 s[30:31], f
//                                         s_branch done
//                                      1: the same for each other function, then s_trap 2 (but see foreign.c)
//
// So globals, constants and function pointers keep the values that the original's code and data have.
#include "emu/object/object.h"
#include "emu/program/discover.h"
#include "emu/program/foreign.h"
#include "emu/program/internal.h"
#include "emu/program/liveness.h"
#include "emu/program/modules.h"
#include "emu/program/trace.h"

enum { TRAP_ABORT = 2 };

struct reader {
    struct program *program;
    struct discovery found;
    uint64_t *order;  // each node's distance from the start above its index, ascending
    uint32_t *labels; // by node
    uint32_t *places; // by node: its index in the program
    size_t comparisons;
};

static uint32_t label_for(struct reader *reader, uint32_t address) {
    uint32_t node = node_index(&reader->found, address);
    if (!reader->labels[node])
        reader->labels[node] = program_label_at(reader->program, reader->places[node]);
    return reader->labels[node];
}

static void emit_abort(struct builder *b) {
    EMIT(b, OP_s_trap, .imm = TRAP_ABORT);
    EMIT(b, OP_s_endpgm);
}

static void emit_transfer(struct builder *b, const struct isa_inst *original, uint32_t label) {
    if (isa_is(original, ISA_CALL))
        emit_call(b, original->dst, label);
    else
        emit_branch(b, OP_s_branch, label);
}

static void emit_dispatch(struct reader *reader, struct builder *b, const struct isa_inst *original, bool may_return) {
    const struct discovery *found = &reader->found;
    if ((reader->comparisons += found->pointers.count) > EMU_MAX_INSTRUCTIONS / 4)
        program_refuse(b->program, b->first, "its calls through pointers can reach too many functions (%zu each)",
                       found->pointers.count);
    uint32_t done = isa_is(original, ISA_CALL) ? program_label(b->program) : NO_LABEL;
    struct pointer_site site = {program_label_at(b->program, b->first), program_label(b->program), *original};
    if (!ARRAY_PUSH(&b->program->pointer_sites, site))
        program_out_of_memory(b->program);
    for (size_t i = 0; i < found->pointers.count && !b->program->failed; i++) {
        uint32_t next = program_label(b->program);
        for (unsigned half = 0; half < 2; half++) {
            emit_with_address(b, OP_s_cmp_eq_u32, NO_OPERAND, operand_part(original->src[0], half, 1), ADDRESS_PART,
                              loaded_half(b->program, found->pointers.items[i], half));
            emit_branch(b, OP_s_cbranch_scc0, next);
        }
        emit_transfer(b, original, label_for(reader, found->pointers.items[i]));
        if (done)
            emit_branch(b, OP_s_branch, done);
        emit_label(b, next);
    }
    emit_label(b, site.no_match);
    if (may_return)
        emit_inst(b, *original);
    else
        emit_abort(b);
    if (done)
        emit_label(b, done);
}

static void lower(struct reader *reader, uint32_t index, const struct node *node) {
    struct program *program = reader->program;
    const struct isa_inst *inst = &program->instructions[index].isa;
    struct builder b;
    if (inst->op == OP_s_getpc_b64) {
        b = edit_replace(program, index, 1);
        for (unsigned half = 0; half < 2; half++)
            emit_with_address(&b, OP_s_mov_b32, operand_part(inst->dst, half, 1), ADDRESS_PART, NO_OPERAND,
                              getpc_half(program, node->address, half));
    } else if (node->transfer == TRANSFER_KNOWN) {
        b = edit_replace(program, index, 1);
        emit_transfer(&b, inst, label_for(reader, node->target));
    } else if (node->transfer == TRANSFER_BY_POINTER) {
        b = edit_replace(program, index, 1);
        emit_dispatch(reader, &b, inst, node->may_return);
    } else if (isa_is(inst, ISA_BRANCH)) {
        program->editable[index].target = label_for(reader, node->target);
    }
    if (node->falls_off) {
        b = edit_after(program, index);
        emit_abort(&b);
    }
}

static int ascending(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

// Follows each cycle of the permutation. An instruction that is in its place has that node's address.
static void sort_in_place(struct reader *reader) {
    struct instruction *list = reader->program->editable;
    for (uint32_t first = 0; first < reader->program->count; first++) {
        if (list[first].origin == reader->found.nodes.items[(uint32_t)reader->order[first]].address)
            continue;
        struct instruction displaced = list[first];
        uint32_t to = first;
        for (uint32_t from; (from = reader->order[to]) != first; to = from)
            list[to] = list[from];
        list[to] = displaced;
    }
}

// The kernel's start comes first, and code that lies before it last.
static bool list_instructions(struct reader *reader) {
    struct program *program = reader->program;
    const struct node *nodes = reader->found.nodes.items;
    uint32_t count = reader->found.nodes.count;
    reader->order = program_allocate(program, count, sizeof *reader->order);
    reader->labels = program_allocate(program, count, sizeof *reader->labels);
    reader->places = program_allocate(program, count, sizeof *reader->places);
    if (program->failed)
        return false;
    bool sorted = true;
    for (uint32_t i = 0; i < count; i++) {
        reader->order[i] = (uint64_t)(nodes[i].address - nodes[0].address) << 32 | i;
        sorted = sorted && (!i || reader->order[i - 1] < reader->order[i]);
    }
    if (!sorted)
        qsort(reader->order, count, sizeof *reader->order, ascending);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t node = reader->order[i], next = reader->order[(i + 1) % count];
        const struct isa_inst *inst = &reader->found.decoded[node].isa;
        if (count > 1 && nodes[next].address - nodes[node].address < inst->size)
            return program_refuse_at(program, nodes[node].address, "a branch leads into the middle of it");
        reader->places[node] = i;
    }
    program->instructions = reader->found.decoded;
    reader->found.decoded = NULL;
    program->count = count;
    sort_in_place(reader);
    return true;
}

// Firmware that cannot preload arguments starts a kernel at its entry, and other firmware 256 bytes later. Layout makes
// both set a flag and go to instruction 0, so that a pass has one place for its prologue.
static void join_entries(struct reader *reader) {
    struct program *program = reader->program;
    // The SGPR after the inputs stays free for the scratch offset, which borrowing may turn on.
    program->preload_flag = isa_sgpr(program->setup.input_sgprs + 1, 1);
    struct builder b = edit_entry(program);
    emit(&b, OP_s_cmp_eq_u32, NO_OPERAND, program->preload_flag, isa_imm(1));
    emit_branch(&b, OP_s_cbranch_scc1, label_for(reader, program->kernel->entry + ISA_PRELOAD_ENTRY_BYTES));
}

// The comparisons before a transfer by pointer clobber SCC, which no calling convention keeps.
static void check_scc(struct reader *reader) {
    struct program *program = reader->program;
    for (size_t i = 0; i < reader->found.pointers.count && !program->failed; i++) {
        uint32_t index = program_label_index(program, label_for(reader, reader->found.pointers.items[i]));
        if (isa_regs_has(busy_before(program, index), ISA_REG_SCC))
            program_refuse(program, index, "it is reached through a pointer while SCC holds a value");
    }
    for (uint32_t i = 0; reader->found.pointers.count && i < program->count && !program->failed; i++)
        if (instruction_is_return(&program->instructions[i]) && program->instructions[i].inserted &&
            isa_regs_has(busy_before(program, i), ISA_REG_SCC))
            program_refuse(program, i, "it may jump through a pointer while SCC holds a value");
}

// With no caller, its register can only hold an address in the original, and going there would undo the rewriting.
static void stop_stray_returns(struct program *program) {
    for (uint32_t i = 0; i < program->block_count; i++) {
        uint32_t last = program->blocks[i].first + program->blocks[i].count - 1;
        if (!instruction_is_return(&program->instructions[last]) || program->blocks[i].successor_count)
            continue;
        struct builder b = edit_replace(program, last, 1);
        emit_abort(&b);
    }
}

static bool read_kernel(struct program *program, const struct emu_object *object, const struct emu_kernel *kernel,
                        const struct emu_modules *others, struct emu_refusal *refusal) {
    *program = (struct program){.object = object,
                                .kernel = kernel,
                                .target = object->target,
                                .wave_size = kernel->wave_size,
                                .xnack = object->header.e_flags & ELF_XNACK_POSSIBLE,
                                .descriptor = kernel_record(kernel)->descriptor,
                                .refusal = refusal};
    if (!program->target)
        return program_refuse(program, NO_INDEX, "its target (ELF machine 0x%x) is not supported",
                              object->header.e_flags & ELF_MACH_MASK);
    program_descriptor_changed(program);
    struct reader reader = {program, .found = {.program = program}};
    if (modules_lay_out(program, others) && discover(&reader.found) && list_instructions(&reader)) {
        for (uint32_t i = 0; i < program->count; i++)
            lower(&reader, i, &reader.found.nodes.items[(uint32_t)reader.order[i]]);
        if (program->setup.preload_dwords)
            join_entries(&reader);
        if (program_commit(program))
            stop_stray_returns(program);
        if (program_commit(program))
            find_pointer_sources(program);
        check_scc(&reader);
        if (program->preload_flag.file)
            grow_registers(program, ISA_SGPR, program->preload_flag.index + 1);
    }
    discovery_free(&reader.found);
    free(reader.order);
    free(reader.labels);
    free(reader.places);
    return !program->failed;
}

bool program_read_with(struct program *program, const struct emu_object *object, const struct emu_kernel *kernel,
                       const struct emu_modules *others, struct emu_refusal *refusal) {
    if (!read_kernel(program, object, kernel, others, refusal) || others || !program->calls_out ||
        program->setup.dynamic_stack)
        return !program->failed;
    // Its descriptor did not tell that it calls out. An empty list makes discover() take all that its own object
    // offers.
    program_free(program);
    return read_kernel(program, object, kernel, &(struct emu_modules){0}, refusal);
}

bool program_read(struct program *program, const struct emu_object *object, const struct emu_kernel *kernel,
                  struct emu_refusal *refusal) {
    return program_read_with(program, object, kernel, NULL, refusal);
}
