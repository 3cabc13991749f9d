// What can be told of a loaded kernel from its descriptor and its bytes alone, where it or its object cannot be read.
//
// Branches are followed from the entry. Past a jump through a register, or bytes that are no instruction, any code in
// the object may run.
#include "emu/object/object.h"
#include "emu/passes.h"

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
    struct emu_scan found;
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

// False if it cannot tell where the way leads.
static bool follow(struct walk *walk, struct way way) {
    int arguments = walk->setup.input[ISA_IN_KERNARG_PTR];
    for (struct isa_inst inst;; way.address += inst.size) {
        struct span code = span_from(walk->image, way.address);
        if (way.address % 4 || !isa_decode(walk->target, walk->setup.wave_size, code.bytes, code.size, &inst) ||
            isa_is(&inst, ISA_INDIRECT))
            return false;
        uint8_t *visited = &walk->visited[way.address / 4], bit = 1 << way.has_arguments;
        if (*visited & bit)
            return true;
        *visited |= bit;
        walk->found.atomics |= atomics_kinds_of(&inst);
        walk->found.may_load_pointers |= may_load_pointer(walk, &inst, way.has_arguments);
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

struct emu_scan emu_scan_loaded(const char *target, const void *segments, size_t size, uint64_t descriptor) {
    struct walk walk = {isa_target_named(target), .image = {segments, size}};
    struct isa_descriptor fields;
    if (!walk.target || !span_read(walk.image, descriptor, &fields, sizeof fields))
        return (struct emu_scan){.atomics = EMU_DROPPABLE_ATOMICS | EMU_ANY_ATOMICS, .may_load_pointers = true};
    isa_descriptor_read(walk.target, &fields, &walk.setup);
    struct way entry = {descriptor + fields.entry_offset, walk.setup.input[ISA_IN_KERNARG_PTR] >= 0};
    bool followed = (walk.visited = calloc(size / 4, 1)) && follow(&walk, entry);
    if (followed && walk.setup.preload_dwords)
        followed = follow(&walk, (struct way){entry.address + ISA_PRELOAD_ENTRY_BYTES, entry.has_arguments});
    while (followed && walk.pending.count)
        followed = follow(&walk, walk.pending.items[--walk.pending.count]);
    free(walk.visited);
    free(walk.pending.items);
    if (!followed)
        return (struct emu_scan){.atomics = walk.found.atomics | kinds_anywhere(&walk), .may_load_pointers = true};
    walk.found.kernarg_size = fields.kernarg_size;
    walk.found.may_load_pointers |= entry.has_arguments && !fields.kernarg_size;
    return walk.found;
}
