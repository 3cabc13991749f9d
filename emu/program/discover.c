// Walks the control flow from a kernel's start, and settles where each jump or call through a register can go:
// - to one address, if the only way to it leads from an s_getpc_b64 through arithmetic on constants;
// - back to a caller, if it jumps to a register in which calls, and nothing else, leave an address;
// - else to any address in code that this kernel computes, or, if it was compiled for calls that the compiler could not
//   see through, that its object or another module offers (offered.c).
#include "emu/program/discover.h"

#include "emu/object/object.h"
#include "emu/program/internal.h"
#include "emu/program/modules.h"
#include "emu/program/trace.h"

enum { KERNEL_ALIGNMENT = 256 };

static size_t slot_of(const struct discovery *discovery, uint64_t address) {
    // Neighbouring instructions share a cache line of the table.
    size_t slot = (address / 64 * UINT64_C(0x9e3779b97f4a7c15) >> 32) * 16 + address / 4 % 16;
    for (;; slot += 17) {
        uint32_t held = discovery->slots[slot &= discovery->slot_count - 1];
        if (!held || discovery->nodes.items[held - 1].address == address)
            return slot;
    }
}

uint32_t node_index(const struct discovery *discovery, uint64_t address) {
    return discovery->slots ? discovery->slots[slot_of(discovery, address)] - 1 : NO_INDEX;
}

static bool make_room(struct discovery *discovery) {
    struct program *program = discovery->program;
    if (discovery->nodes.count == EMU_MAX_INSTRUCTIONS)
        return program_refuse(program, NO_INDEX, "it has more than %u instructions", EMU_MAX_INSTRUCTIONS);
    struct instruction *decoded =
        table_resize(program, discovery->decoded, discovery->nodes.count + 1, sizeof *decoded);
    if (!decoded)
        return false;
    discovery->decoded = decoded;
    if (!ARRAY_RESERVE(&discovery->nodes, 1))
        return program_out_of_memory(program);
    if (2 * discovery->nodes.count < discovery->slot_count)
        return true;
    free(discovery->slots);
    discovery->slot_count = discovery->slot_count ? 4 * discovery->slot_count : 1024;
    if (!(discovery->slots = program_allocate(program, discovery->slot_count, sizeof *discovery->slots)))
        return false;
    for (uint32_t i = 0; i < discovery->nodes.count; i++)
        discovery->slots[slot_of(discovery, discovery->nodes.items[i].address)] = i + 1;
    return true;
}

static uint32_t add_node(struct discovery *discovery, uint64_t address) {
    struct program *program = discovery->program;
    if (!make_room(discovery))
        return NO_INDEX;
    uint32_t index = discovery->nodes.count;
    struct span code = program_code(program, address);
    const struct isa_target *target = program->object->compiled_for;
    discovery->decoded[index] = (struct instruction){.origin = address};
    if (!isa_decode(target, program->wave_size, code.bytes, code.size, &discovery->decoded[index].isa)) {
        program_refuse_at(program, address, "this is no instruction of %s", target->name);
        return NO_INDEX;
    }
    discovery->slots[slot_of(discovery, address)] = index + 1;
    discovery->nodes.items[index] = (struct node){.address = address};
    discovery->nodes.count++;
    return index;
}

static bool is_code(const struct discovery *discovery, uint64_t address) {
    return address % 4 == 0 && program_code(discovery->program, address).size;
}

static void reach(struct discovery *discovery, uint64_t address, uint32_t from) {
    if (!is_code(discovery, address))
        program_refuse_at(discovery->program, from, "it leads outside the object's code");
    else if (!ARRAY_PUSH(&discovery->pending, address))
        program_out_of_memory(discovery->program);
}

static void remember_pointers(struct discovery *discovery, const struct trace *trace) {
    for (unsigned i = 0; i < trace->pointer_count; i++) {
        discovery->hand_written |= !trace->adds_literal;
        if (!trace_spends(trace, trace->pointers[i]) && !ARRAY_PUSH(&discovery->made_pointers, trace->pointers[i]))
            program_out_of_memory(discovery->program);
    }
}

// Marks the transfers on a traced path before the walk comes to them. confirm() checks later that nothing joins it.
static void follow_getpc(struct discovery *discovery, uint32_t address) {
    struct trace trace;
    trace_from(discovery->program, address, &trace);
    remember_pointers(discovery, &trace);
    discovery->pointer_pairs |= trace.left_in;
    if (trace.reaches_site && !ARRAY_PUSH(&discovery->getpcs, address))
        program_out_of_memory(discovery->program);
    for (unsigned i = 0; trace.reaches_site && i < trace.length; i++) {
        uint32_t index = node_index(discovery, trace.path[i]);
        if (index == NO_INDEX && (index = add_node(discovery, trace.path[i])) == NO_INDEX)
            return;
        struct node *node = &discovery->nodes.items[index];
        uint64_t target = i + 1 < trace.length ? trace.path[i + 1] : trace.target;
        if (node->arrivals || node->transfer || !isa_is(&discovery->decoded[index].isa, ISA_BRANCH | ISA_INDIRECT))
            continue;
        if (!is_code(discovery, target))
            program_refuse_at(discovery->program, node->address, "it leads outside the object's code");
        node->transfer = TRANSFER_KNOWN;
        node->target = target;
    }
}

static bool is_structured(const struct isa_inst *inst) {
    if (isa_is(inst, ISA_INDIRECT))
        return inst->op == OP_s_setpc_b64 || inst->op == OP_s_swappc_b64;
    return !isa_is(inst, ISA_BRANCH) || !isa_is(inst, ISA_WRITES_EXEC);
}

static void leave(struct discovery *discovery, uint32_t index) {
    struct node *node = &discovery->nodes.items[index];
    const struct isa_inst *inst = &discovery->decoded[index].isa;
    bool goes_on = isa_is(inst, ISA_CALL) || (isa_is(inst, ISA_CONDITIONAL) && !node->transfer) ||
                   !isa_is(inst, ISA_BRANCH | ISA_INDIRECT | ISA_END);
    uint64_t next = (uint64_t)node->address + inst->size;
    if (!is_structured(inst))
        program_refuse_at(discovery->program, node->address, "the rewriter cannot follow this kind of jump");
    if (node->transfer == TRANSFER_KNOWN) {
        reach(discovery, node->target, node->address);
    } else if (isa_is(inst, ISA_BRANCH)) {
        node->target = isa_branch_target(inst, node->address);
        reach(discovery, isa_branch_target(inst, node->address), node->address);
    }
    if (goes_on)
        node->falls_off =
            !is_code(discovery, next) || (next % KERNEL_ALIGNMENT == 0 && program_is_entry(discovery->program, next));
    if (goes_on && !node->falls_off)
        reach(discovery, next, node->address);
    if (inst->op == OP_s_getpc_b64)
        follow_getpc(discovery, node->address);
}

static void walk(struct discovery *discovery) {
    while (discovery->pending.count && !discovery->program->failed) {
        uint32_t address = discovery->pending.items[--discovery->pending.count];
        uint32_t index = node_index(discovery, address);
        if (index == NO_INDEX && (index = add_node(discovery, address)) == NO_INDEX)
            return;
        if (!discovery->nodes.items[index].arrivals++)
            leave(discovery, index);
    }
}

// A site that can also be reached by another way is no longer known. Returns whether it found one.
static bool confirm(struct discovery *discovery, uint32_t getpc) {
    struct trace trace;
    trace_from(discovery->program, getpc, &trace);
    bool joined = false;
    for (unsigned i = 0; i < trace.length; i++)
        joined |= discovery->nodes.items[node_index(discovery, trace.path[i])].arrivals > 1;
    struct node *site = &discovery->nodes.items[node_index(discovery, trace.path[trace.length - 1])];
    if (!joined)
        return false;
    if (trace.decides_branch)
        return program_refuse_at(discovery->program, site->address,
                                 "another branch joins the code that computes its target");
    site->transfer = TRANSFER_BY_POINTER;
    if (!is_code(discovery, trace.target) || !ARRAY_PUSH(&discovery->made_pointers, trace.target))
        program_refuse_at(discovery->program, site->address, "it leads outside the object's code");
    return true;
}

// Sorts the transfers that are not known into returns and those by pointer. Returns whether one is by pointer.
static bool classify(struct discovery *discovery) {
    for (size_t i = 0; i < discovery->getpcs.count; i++)
        if (confirm(discovery, discovery->getpcs.items[i]))
            discovery->getpcs.items[i--] = discovery->getpcs.items[--discovery->getpcs.count];
    bool holds_return[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < discovery->nodes.count; i++)
        if (isa_is(&discovery->decoded[i].isa, ISA_CALL))
            holds_return[discovery->decoded[i].isa.dst.index] = holds_return[ABI_RETURN_ADDRESS] = true;
    bool by_pointer = false;
    for (size_t i = 0; i < discovery->nodes.count; i++) {
        struct node *node = &discovery->nodes.items[i];
        const struct isa_inst *inst = &discovery->decoded[i].isa;
        if (!isa_is(inst, ISA_INDIRECT) || node->transfer == TRANSFER_KNOWN)
            continue;
        unsigned held_in = inst->src[0].index;
        node->may_return = !isa_is(inst, ISA_CALL) && holds_return[held_in];
        bool may_be_pointer = !node->may_return || (held_in < ISA_M0 && discovery->pointer_pairs >> held_in / 2 & 1);
        if (node->transfer != TRANSFER_BY_POINTER)
            node->transfer = may_be_pointer ? TRANSFER_BY_POINTER : TRANSFER_RETURN;
        by_pointer |= node->transfer == TRANSFER_BY_POINTER;
    }
    return by_pointer;
}

static void remember_functions(struct discovery *discovery, uint32_t start, const uint32_t *functions, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!ARRAY_PUSH(&discovery->made_pointers, start + functions[i]))
            program_out_of_memory(discovery->program);
}

static void remember_offered(struct discovery *discovery) {
    struct program *program = discovery->program;
    uint32_t *own = NULL;
    size_t count = 0;
    if (!emu_offered_functions(program->object, &own, &count))
        program_out_of_memory(program);
    remember_functions(discovery, 0, own, count);
    free(own);
    for (size_t i = 0; i < program->other_count; i++) {
        const struct module *module = &program->others[i];
        remember_functions(discovery, module->start, module->other->functions, module->other->function_count);
    }
}

// Returns whether any was new.
static bool walk_pointers(struct discovery *discovery) {
    size_t before = discovery->pointers.count;
    while (discovery->made_pointers.count && !discovery->program->failed) {
        uint32_t address = discovery->made_pointers.items[--discovery->made_pointers.count];
        uint32_t index = node_index(discovery, address);
        if (!is_code(discovery, address) || program_is_entry(discovery->program, address) ||
            (index != NO_INDEX && discovery->nodes.items[index].is_pointer))
            continue;
        reach(discovery, address, address);
        walk(discovery);
        if (!discovery->program->failed && ARRAY_PUSH(&discovery->pointers, address))
            discovery->nodes.items[node_index(discovery, address)].is_pointer = true;
        else
            program_out_of_memory(discovery->program);
    }
    return discovery->pointers.count > before;
}

static void walk_from_entry(struct discovery *discovery, uint64_t entry) {
    if (!is_code(discovery, entry))
        program_refuse(discovery->program, NO_INDEX, "its entry lies outside the object's code");
    reach(discovery, entry, entry);
    walk(discovery);
}

bool discover(struct discovery *discovery) {
    struct program *program = discovery->program;
    walk_from_entry(discovery, program->kernel->entry);
    if (program->setup.preload_dwords)
        walk_from_entry(discovery, program->kernel->entry + ISA_PRELOAD_ENTRY_BYTES);
    bool searched_all = false;
    while (!program->failed && classify(discovery)) {
        // Before version 5 a descriptor does not tell whether the compiler saw every callee.
        bool open_ended = program->others || program->setup.dynamic_stack ||
                          (emu_object_version(program->object) < 5 && !discovery->hand_written);
        if (!searched_all && (open_ended || !(discovery->made_pointers.count + discovery->pointers.count))) {
            searched_all = true;
            remember_offered(discovery);
        }
        if (!walk_pointers(discovery))
            break;
    }
    return !program->failed;
}

void discovery_free(struct discovery *discovery) {
    free(discovery->nodes.items);
    table_free(discovery->decoded);
    free(discovery->pointers.items);
    free(discovery->slots);
    free(discovery->made_pointers.items);
    free(discovery->getpcs.items);
    free(discovery->pending.items);
}
