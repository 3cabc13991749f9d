// Finds the functions that an object offers: those that a pointer made anywhere in it can lead to.
//
// They are the ones that it exports, whose address it stores, or whose address its code computes and does more with
// than call it. So a library that only calls its helpers offers none, and costs other modules' kernels nothing.
#include "emu/object/object.h"
#include "emu/program/trace.h"

enum { GETPC_DESTINATION_BITS = 0x7f << 16, MOST_STEPS = 4096, MOST_BRANCHES = 256 };

typedef ARRAY(uint32_t) addresses;

struct ways {
    uint32_t starts[MOST_BRANCHES];
    unsigned count;
};

static bool add_way(struct ways *ways, uint32_t start) {
    for (unsigned i = 0; i < ways->count; i++)
        if (ways->starts[i] == start)
            return true;
    if (ways->count == MOST_BRANCHES)
        return false;
    ways->starts[ways->count++] = start;
    return true;
}

// Follows the register with the address's high half, which every use needs, until it is overwritten on each way.
static bool is_only_called(const struct program *program, const struct trace *trace) {
    struct ways ways = {{trace->finished_at}, 1};
    unsigned steps = 0;
    bool called = false;
    for (unsigned way = 0; way < ways.count; way++) {
        struct isa_inst inst;
        for (uint32_t address = ways.starts[way];; address += inst.size) {
            if (++steps > MOST_STEPS || !trace_decode(program, address, &inst) || isa_is(&inst, ISA_RELATIVE))
                return false;
            struct isa_regs reads, writes;
            isa_registers(&inst, &reads, &writes);
            bool uses = isa_regs_has(&reads, trace->high_half), jumps = inst.op == OP_s_setpc_b64;
            called |= uses;
            if (uses ? !isa_is(&inst, ISA_INDIRECT) : jumps && inst.src[0].index != ABI_RETURN_ADDRESS)
                return false;
            if (jumps || isa_regs_has(&writes, trace->high_half) || isa_is(&inst, ISA_END))
                break;
            if (isa_is(&inst, ISA_BRANCH) && !add_way(&ways, isa_branch_target(&inst, address)))
                return false;
            if (inst.op == OP_s_branch)
                break;
        }
    }
    return called;
}

static bool offer(addresses *offered, const struct emu_object *object, uint32_t address) {
    return address % 4 || object_is_entry(object, address) || ARRAY_PUSH(offered, address);
}

static bool offer_computed(addresses *offered, const struct program *program, uint32_t getpc) {
    struct trace trace;
    trace_from(program, getpc, &trace);
    if (!trace.adds_literal || (trace.pointer_count == 1 && trace.finished_at && is_only_called(program, &trace)))
        return true;
    for (unsigned i = 0; i < trace.pointer_count; i++)
        if (!trace_spends(&trace, trace.pointers[i]) && !offer(offered, program->object, trace.pointers[i]))
            return false;
    return true;
}

// Any word that looks like an s_getpc_b64 is tried: a literal that does gives at worst one function too many.
static bool offer_all(addresses *offered, const struct emu_object *object) {
    for (size_t i = 0; i < object->code_pointers.count; i++)
        if (!offer(offered, object, object->code_pointers.items[i].target))
            return false;
    const struct program program = {.object = object,
                                    .target = object->target,
                                    .wave_size = object->kernels.count ? object->kernels.items->facts.wave_size : 64};
    uint8_t bytes[ISA_MAX_BYTES];
    uint32_t getpc, word;
    isa_encode(
        &(struct isa_inst){object->compiled_for, OP_s_getpc_b64, .wave_size = program.wave_size, .dst = isa_sgpr(0, 2)},
        bytes, NULL);
    memcpy(&getpc, bytes, sizeof getpc);
    for (const struct segment *segment = object->segments; segment < object->segments + object->segment_count;
         segment++)
        for (uint64_t at = 0; segment->executable && span_read(segment->contents, at, &word, sizeof word); at += 4)
            if ((word & ~GETPC_DESTINATION_BITS) == getpc && !offer_computed(offered, &program, segment->address + at))
                return false;
    return true;
}

bool emu_offered_functions(const struct emu_object *object, uint32_t **functions, size_t *count) {
    addresses offered = {0};
    if (!object->target || !offer_all(&offered, object)) {
        free(offered.items);
        return false;
    }
    *functions = offered.items;
    *count = offered.count;
    return true;
}
