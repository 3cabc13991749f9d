// Finds out which kinds of droppable atomic a kernel may run.
#include "emu/object/object.h"
#include "emu/passes.h"
#include "emu/program/foreign.h"
#include "emu/program/modules.h"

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

static void survey_program(const struct program *program, struct emu_survey *survey) {
    *survey = (struct emu_survey){.followed = true, .calls_out = program->calls_out};
    for (uint32_t index = 0; index < program->count; index++) {
        const struct instruction *instruction = &program->instructions[index];
        unsigned kind = kind_of(&instruction->isa);
        survey->atomics |= kind;
        survey->others_lead_to_atomics |= kind && module_at(program, instruction->origin).other;
    }
    for (size_t i = 0; i < program->pointer_sites.count && survey->atomics; i++) {
        uint32_t index = program_label_index(program, program->pointer_sites.items[i].start);
        survey->others_lead_to_atomics |= module_at(program, program->instructions[index].origin).other != NULL;
    }
}

struct emu_survey emu_survey(const struct emu_object *object, const struct emu_kernel *kernel,
                             const struct emu_modules *others) {
    struct emu_survey survey = {0};
    if (!object->target || !atomics_are_dropped_on(object->target))
        return survey;
    struct program program = {0};
    struct emu_refusal refusal;
    if (program_read_with(&program, object, kernel, others, &refusal)) {
        survey_program(&program, &survey);
    } else {
        for (unsigned index = 0; index < object->segment_count; index++)
            if (object->segments[index].executable)
                survey.atomics |= kinds_in(object->target, kernel->wave_size, object->segments[index].contents);
    }
    program_free(&program);
    return survey;
}
