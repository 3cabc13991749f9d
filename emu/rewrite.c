// Reads a kernel, runs the passes that a recipe asks for, and writes the result.
#include <stdio.h>

#include "emu/object/object.h"
#include "emu/program/program.h"

static bool follow(struct program *program, const struct emu_recipe *recipe) {
    if ((recipe->source != recipe->target) != (program->object->compiled_for != program->target))
        return program_refuse(program, NO_INDEX, "internal error: its recipe is for another target");
    program->budget = recipe->budget;
    if (recipe->stack_size > program->descriptor.private_segment_size)
        program->descriptor.private_segment_size = recipe->stack_size;
    return true;
}

static bool run_passes(struct program *program, const struct emu_recipe *recipe, const struct emu_inspector *inspector,
                       struct emu_result *result) {
    uint32_t private_size = program->descriptor.private_segment_size;
    for (enum emu_pass_id id = 0; id < EMU_PASSES; id++) {
        const struct emu_pass *pass = &emu_passes[id];
        if (pass->is_asked && !pass->is_asked(recipe))
            continue;
        program->pass = id;
        if (!pass->run(program, recipe, result) || !program_commit(program))
            return false;
        result->added_private_size = program->descriptor.private_segment_size - private_size;
        if (!inspector)
            continue;
        inspector->inspect(program, id, inspector->context);
        if (!program_commit(program))
            return false;
    }
    return true;
}

static bool write_result(struct program *program, struct emu_result *result) {
    struct assembly assembly;
    bool written = program_assemble(program, &assembly) &&
                   (object_write(program->object, program->kernel, &program->descriptor, &assembly, result) ||
                    program_refuse(program, NO_INDEX, "out of memory"));
    result->instructions_after = program->count;
    result->registers =
        (struct emu_registers){program->setup.vgprs + program->setup.agprs, program->setup.counted_sgprs};
    assembly_free(&assembly);
    return written;
}

static bool rewrite(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_recipe *recipe,
                    const struct emu_modules *others, const struct emu_inspector *inspector, struct emu_result *result,
                    struct emu_refusal *refusal) {
    struct program program;
    *result = (struct emu_result){0};
    bool done = program_read_with(&program, object, kernel, others, refusal) && follow(&program, recipe) &&
                run_passes(&program, recipe, inspector, result) && write_result(&program, result);
    bool may_need_more = !done && program.met_budget;
    program_free(&program);
    if (!may_need_more)
        return done;

    // Most launches do not need the room that the budget keeps.
    struct emu_recipe unbounded = *recipe;
    unbounded.budget = (struct emu_registers){0};
    done = rewrite(object, kernel, &unbounded, others, inspector, result, refusal);
    result->over_budget = done;
    return done;
}

bool emu_rewrite(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_recipe *recipe,
                 const struct emu_inspector *inspector, struct emu_result *result, struct emu_refusal *refusal) {
    return rewrite(object, kernel, recipe, NULL, inspector, result, refusal);
}

bool emu_rewrite_with(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_recipe *recipe,
                      const struct emu_modules *others, struct emu_result *result, struct emu_refusal *refusal) {
    if (rewrite(object, kernel, recipe, others, NULL, result, refusal))
        return true;
    struct emu_refusal plain = *refusal;
    snprintf(refusal->cause, sizeof refusal->cause, "with the functions of other code objects that it may call, %.190s",
             plain.cause);
    return false;
}

void emu_result_free(struct emu_result *result) {
    free(result->image);
    free(result->fixups);
}
