// Finds out which kinds of droppable atomic a kernel may run.
#include "emu/object/object.h"
#include "emu/passes.h"

unsigned atomics_kinds_of(const struct isa_inst *inst) {
    if (!isa_is(inst, ISA_ATOMIC) || isa_info(inst)->op_class == ISA_CLASS_DS)
        return 0;
    unsigned droppable = atomics_is_float(inst) ? EMU_FLOAT_ATOMICS : EMU_INTEGER_ATOMICS;
    return EMU_ANY_ATOMICS | (atomics_is_droppable(inst) ? droppable : 0);
}

bool emu_drops_atomics(const char *target) {
    const struct isa_target *known = isa_target_named(target);
    return known && atomics_are_dropped_on(known);
}

// One that cannot be read may hold any.
static unsigned kinds_in_object(const struct emu_object *object, unsigned wave_size) {
    if (!object || !object->target)
        return EMU_DROPPABLE_ATOMICS | EMU_ANY_ATOMICS;
    unsigned kinds = 0;
    for (unsigned index = 0; index < object->segment_count; index++)
        if (object->segments[index].executable)
            kinds |= atomics_kinds_in(object->target, wave_size, object->segments[index].contents);
    return kinds;
}

struct emu_survey emu_survey(const struct emu_object *object, const struct emu_kernel *kernel,
                             const struct emu_modules *others) {
    struct emu_survey survey = {0};
    if (!object->target || !atomics_are_dropped_on(object->target))
        return survey;
    struct program program = {0};
    struct emu_refusal refusal;
    if (program_read_with(&program, object, kernel, others, &refusal)) {
        survey.calls_out = program.calls_out;
        for (uint32_t index = 0; index < program.count; index++)
            survey.atomics |= atomics_kinds_of(&program.instructions[index].isa);
    } else {
        survey.calls_out = program.setup.dynamic_stack;
        survey.atomics = kinds_in_object(object, kernel->wave_size);
        for (size_t index = 0; others && index < others->count; index++)
            survey.atomics |= kinds_in_object(others->items[index].object, kernel->wave_size);
    }
    program_free(&program);
    return survey;
}
