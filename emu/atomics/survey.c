// Finds out which kinds of droppable atomic a kernel may run.
#include "emu/object/object.h"
#include "emu/passes.h"

static unsigned kind_of(const struct isa_inst *inst) {
    return !atomics_is_droppable(inst) ? 0 : atomics_is_float(inst) ? EMU_FLOAT_ATOMICS : EMU_INTEGER_ATOMICS;
}

// Data among the code may hide where an instruction starts, so bytes that do not decode are stepped over.
static unsigned kinds_in(const struct isa_target *target, unsigned wave_size, struct span code) {
    unsigned kinds = 0;
    for (size_t at = 0, size; at + 4 <= code.size; at += size ? size : 4) {
        struct isa_inst inst;
        if ((size = isa_decode(target, wave_size, (const char *)code.bytes + at, code.size - at, &inst)))
            kinds |= kind_of(&inst);
    }
    return kinds;
}

bool emu_drops_atomics(const char *target) {
    const struct isa_target *known = isa_target_named(target);
    return known && atomics_are_dropped_on(known);
}

unsigned emu_droppable_atomics(const struct emu_object *object, const struct emu_kernel *kernel) {
    if (!object->target || !atomics_are_dropped_on(object->target))
        return 0;
    struct program program = {0};
    struct emu_refusal refusal;
    unsigned kinds = 0;
    if (program_read(&program, object, kernel, &refusal)) {
        for (uint32_t index = 0; index < program.count; index++)
            kinds |= kind_of(&program.instructions[index].isa);
    } else {
        for (unsigned index = 0; index < object->segment_count; index++)
            if (object->segments[index].executable)
                kinds |= kinds_in(object->target, kernel->wave_size, object->segments[index].contents);
    }
    program_free(&program);
    return kinds;
}
