// What can be told of a loaded kernel from its descriptor and its bytes alone, where it or its object cannot be read.
//
// Branches are followed from the entry. Past a jump through a register, or bytes that are no instruction, any code in
// the object may run.
#include "emu/object/object.h"
#include "emu/passes.h"
#include "emu/program/trace.h"

struct way {
    uint64_t address;
    bool has_arguments; // their pointer is still in the SGPRs that it came in
};

struct walk {
    const struct isa_target *target;
    struct isa_kernel_setup setup;
    struct span image;
    uint8_t *visited; // by word: a bit for each value of `has_arguments`
    ARRAY(struct way) pending;
    bool is_function;
    unsigned atomics;
    bool loads_scalar_pointer, loads_vector_pointer;
    bool uses_vector_pointer; // for an atomic, or it may move one to SGPRs
};

// Data among the code may hide where an instruction starts, so bytes that do not decode are stepped over.
unsigned atomics_kinds_in(const struct isa_target *target, unsigned wave_size, struct span code) {
    unsigned kinds = 0;
    for (size_t at = 0, size; at + 4 <= code.size; at += size ? size : 4) {
        struct isa_inst inst;
        if ((size = isa_decode(target, wave_size, (const char *)code.bytes + at, code.size - at, &inst)))
            kinds |= atomics_kinds_of(&inst);
    }
    return kinds;
}

static unsigned kinds_anywhere(const struct walk *walk) {
    Elf64_Ehdr header = {0};
    Elf64_Phdr segment;
    unsigned kinds = 0, count = 0;
    span_read(walk->image, 0, &header, sizeof header);
    for (unsigned i = 0; i < header.e_phnum; i++) {
        if (!span_read(walk->image, header.e_phoff + i * sizeof segment, &segment, sizeof segment))
            break;
        struct span code = span_part(walk->image, segment.p_vaddr, segment.p_filesz);
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && code.size) {
            kinds |= atomics_kinds_in(walk->target, walk->setup.wave_size, code);
            count++;
        }
    }
    return count ? kinds : atomics_kinds_in(walk->target, walk->setup.wave_size, walk->image);
}

// A compiler loads a pointer whole. What LDS and scratch hold, the kernel has put there.
static bool may_load_pointer(const struct walk *walk, const struct isa_inst *inst, bool has_arguments) {
    enum isa_class class = isa_info(inst)->op_class;
    if (class == ISA_CLASS_GRAPHICS || inst->lds)
        return true;
    if (class == ISA_CLASS_DS || class == ISA_CLASS_SCRATCH || !isa_is(inst, ISA_LOAD | ISA_ATOMIC))
        return false;
    bool of_arguments =
        class == ISA_CLASS_SMEM && has_arguments && inst->base.index == walk->setup.input[ISA_IN_KERNARG_PTR];
    return inst->dst.dwords >= 2 && !of_arguments;
}

// An atomic with a scalar base adds only 32 bits to it.
static void note_pointers(struct walk *walk, const struct isa_inst *inst, bool has_arguments) {
    bool loads = may_load_pointer(walk, inst, has_arguments), is_scalar = isa_info(inst)->op_class == ISA_CLASS_SMEM;
    walk->loads_scalar_pointer |= loads && is_scalar;
    walk->loads_vector_pointer |= loads && !is_scalar;
    walk->uses_vector_pointer |= (atomics_kinds_of(inst) && inst->base.file == ISA_NONE) ||
                                 inst->op == OP_v_readlane_b32 || inst->op == OP_v_readfirstlane_b32;
}

// False if it cannot tell where the way leads.
static bool follow(struct walk *walk, struct way way) {
    int arguments = walk->setup.input[ISA_IN_KERNARG_PTR];
    for (struct isa_inst inst;; way.address += inst.size) {
        struct span code = span_from(walk->image, way.address);
        if (way.address % 4 || !isa_decode(walk->target, walk->setup.wave_size, code.bytes, code.size, &inst))
            return false;
        if (isa_is(&inst, ISA_INDIRECT))
            return walk->is_function && inst.op == OP_s_setpc_b64 && inst.src[0].index == ABI_RETURN_ADDRESS;
        uint8_t *visited = &walk->visited[way.address / 4], bit = 1 << way.has_arguments;
        if (*visited & bit)
            return true;
        *visited |= bit;
        walk->atomics |= atomics_kinds_of(&inst);
        note_pointers(walk, &inst, way.has_arguments);
        struct isa_regs reads, writes;
        isa_registers(&inst, &reads, &writes);
        way.has_arguments =
            way.has_arguments && !isa_regs_has(&writes, arguments) && !isa_regs_has(&writes, arguments + 1);
        if (isa_is(&inst, ISA_BRANCH) &&
            !ARRAY_PUSH(&walk->pending, (struct way){isa_branch_target(&inst, way.address), way.has_arguments}))
            return false;
        if (isa_is(&inst, ISA_BRANCH | ISA_END) && !isa_is(&inst, ISA_CONDITIONAL | ISA_CALL))
            return true;
    }
}

static bool follow_all(struct walk *walk, struct way entry) {
    bool followed = (walk->visited = calloc(walk->image.size / 4 + 1, 1)) && follow(walk, entry);
    if (followed && walk->setup.preload_dwords)
        followed = follow(walk, (struct way){entry.address + ISA_PRELOAD_ENTRY_BYTES, entry.has_arguments});
    while (followed && walk->pending.count)
        followed = follow(walk, walk->pending.items[--walk->pending.count]);
    free(walk->visited);
    free(walk->pending.items);
    return followed;
}

unsigned emu_function_atomics(const struct emu_object *object, unsigned wave_size, uint32_t address) {
    struct walk walk = {object->target, {.wave_size = wave_size}, object_code(object, address), .is_function = true};
    return follow_all(&walk, (struct way){0}) ? walk.atomics : EMU_DROPPABLE_ATOMICS | EMU_ANY_ATOMICS;
}

struct emu_scan emu_scan_loaded(const char *target, const void *segments, size_t size, uint64_t descriptor) {
    struct walk walk = {isa_target_named(target), .image = {segments, size}};
    struct isa_descriptor fields;
    if (!walk.target || !span_read(walk.image, descriptor, &fields, sizeof fields))
        return (struct emu_scan){.atomics = EMU_DROPPABLE_ATOMICS | EMU_ANY_ATOMICS, .may_load_pointers = true};
    isa_descriptor_read(walk.target, &fields, &walk.setup);
    struct way entry = {descriptor + fields.entry_offset, walk.setup.input[ISA_IN_KERNARG_PTR] >= 0};
    if (!follow_all(&walk, entry))
        return (struct emu_scan){walk.atomics | kinds_anywhere(&walk), true, fields.kernarg_size};
    bool may_load = walk.loads_scalar_pointer || (walk.loads_vector_pointer && walk.uses_vector_pointer);
    return (struct emu_scan){walk.atomics, may_load || (entry.has_arguments && !fields.kernarg_size),
                             fields.kernarg_size};
}
