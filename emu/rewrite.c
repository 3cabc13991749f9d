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
    *result = (struct emu_result){.leaves_atomics = others && others->lacks_some_with_atomics};
    bool done = program_read_with(&program, object, kernel, others, refusal) && follow(&program, recipe) &&
                run_passes(&program, recipe, inspector, result) && write_result(&program, result);
    bool may_need_more = !done && program.met_budget;
    program_free(&program);

    // Moving the addresses above the spilled range takes registers, which the kernel may lack.
    if (!done && result->spilled_to && recipe->spill.below_top) {
        struct emu_recipe top = *recipe;
        top.spill.below_top = 0;
        return rewrite(object, kernel, &top, others, inspector, result, refusal);
    }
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

// The other modules' functions, numbered through, and those of them that go into the result.
struct choice {
    const struct emu_object *object;
    const struct emu_kernel *kernel;
    const struct emu_recipe *recipe;
    const struct emu_modules *all;
    bool *is_taken;
    uint32_t *functions;
    struct emu_module *items;
    unsigned tries_left;
    struct emu_result best;
};

static bool try_choice(struct choice *choice) {
    struct emu_modules taken = {choice->all->name, .items = choice->items};
    unsigned kinds = emu_emulated_atomics(choice->recipe);
    size_t number = 0, used = 0;
    for (const struct emu_module *module = choice->all->items; module < choice->all->items + choice->all->count;
         module++) {
        size_t first = used;
        taken.lacks_some_with_atomics |= kinds && !module->object;
        for (size_t i = 0; i < module->function_count; i++)
            if (choice->is_taken[number++])
                choice->functions[used++] = module->functions[i];
            else if (kinds && !taken.lacks_some_with_atomics)
                taken.lacks_some_with_atomics =
                    emu_function_atomics(module->object, choice->kernel->wave_size, module->functions[i]) & kinds;
        if (used > first)
            taken.items[taken.count++] =
                (struct emu_module){module->object, module->loaded_base, choice->functions + first, used - first};
    }
    struct emu_result result;
    if (!rewrite(choice->object, choice->kernel, choice->recipe, &taken, NULL, &result, &(struct emu_refusal){0}))
        return false;
    emu_result_free(&choice->best);
    choice->best = result;
    return true;
}

static void take_what_fits(struct choice *choice, size_t first, size_t count) {
    if (!count || !choice->tries_left)
        return;
    choice->tries_left--;
    memset(choice->is_taken + first, true, count);
    if (try_choice(choice))
        return;
    memset(choice->is_taken + first, false, count);
    if (count > 1) {
        take_what_fits(choice, first, count / 2);
        take_what_fits(choice, first + count / 2, count - count / 2);
    }
}

// One function that cannot be rewritten must not cost the others their emulation.
static bool rewrite_with_some(struct choice choice, struct emu_result *result) {
    size_t count = 0;
    for (size_t i = 0; i < choice.all->count; i++)
        count += choice.all->items[i].function_count;
    choice.is_taken = calloc(count + 1, sizeof *choice.is_taken);
    choice.functions = calloc(count + 1, sizeof *choice.functions);
    choice.items = calloc(choice.all->count + 1, sizeof *choice.items);
    bool done = choice.is_taken && choice.functions && choice.items && try_choice(&choice);
    if (done) {
        take_what_fits(&choice, 0, count);
        *result = choice.best;
    }
    free(choice.is_taken);
    free(choice.functions);
    free(choice.items);
    return done;
}

bool emu_rewrite_with(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_recipe *recipe,
                      const struct emu_modules *others, struct emu_result *result, struct emu_refusal *refusal) {
    enum { MOST_TRIES = 48 };
    if (rewrite(object, kernel, recipe, others, NULL, result, refusal) ||
        (emu_calls_may_leave(recipe) &&
         rewrite_with_some((struct choice){object, kernel, recipe, others, .tries_left = MOST_TRIES}, result)))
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
