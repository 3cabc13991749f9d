// Decides what a launch needs. The shim and the command both ask here, so they cannot disagree.
#include "emu/object/object.h"
#include "emu/occupancy.h"
#include "emu/refusal.h"
#include "emu/spill/pool.h"

// A cut that the user has lowered is a self-check, which would check little if it spilled what the kernel never uses.
static uint32_t distance_from_top(const struct emu_chip *chip, const struct emu_settings *settings, uint32_t cut) {
    if (settings->spill_from == EMU_COLDEST)
        return settings->resident < chip->lds_bytes ? 0 : EMU_COLDEST;
    return settings->spill_from < cut ? cut - settings->spill_from / CUT_ALIGNMENT * CUT_ALIGNMENT : 0;
}

static bool plan_lds(const struct emu_kernel *kernel, const struct emu_chip *chip, uint64_t lds_size,
                     const struct emu_settings *settings, struct emu_spill *spill, struct emu_refusal *refusal) {
    if (lds_size > EMU_MAX_LDS_BYTES)
        return refuse(refusal, "it needs more than 1M of LDS, the most that the shim provides");
    if (!spill_plan(chip, kernel, lds_size, settings->resident, spill))
        return lds_size <= chip->lds_bytes || refuse(refusal, "no spill can be planned on %s", chip->target);
    spill->below_top = distance_from_top(chip, settings, spill->cut);
    return true;
}

bool emu_plan(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_chip *chip,
              const struct emu_launch *launch, const struct emu_settings *settings, struct emu_recipe *recipe,
              struct emu_refusal *refusal) {
    *recipe = (struct emu_recipe){0};
    if (settings->may_spill && !plan_lds(kernel, chip, launch->lds_size, settings, &recipe->spill, refusal))
        return false;
    if (object->target) {
        recipe->source = object->compiled_for->elf_mach;
        recipe->target = object->target->elf_mach;
    }
    if (recipe->source != recipe->target)
        recipe->tf32 = settings->tf32;
    else
        recipe->samples = launch->needs_mending;
    recipe->atomics = launch->atomics_at_risk;
    recipe->guards = launch->bus_drops_atomics;
    recipe->barriers = launch->bare_barriers;
    if (launch->private_size > kernel->private_size)
        recipe->stack_size = launch->private_size;
    if (emu_needs_rewrite(recipe))
        recipe->budget = register_budget(chip, kernel, launch->lds_size);
    return true;
}

bool emu_needs_rewrite(const struct emu_recipe *recipe) {
    for (enum emu_pass_id pass = 0; pass < EMU_PASSES; pass++)
        if (emu_emulates(recipe, pass))
            return true;
    return false;
}
