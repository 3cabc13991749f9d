// A callee needs the same emulation as its caller, so the functions that other modules offer are rewritten with the
// kernel.
//
//     they can be rewritten                    they are, again after each change among them
//     they cannot, and the kernel must spill   the launch is refused
//     they cannot, and it need not             it does not spill, and those that cannot run as they are; the call is an
//                                              error if they may have atomics at risk
#include "shim/hsa/calls.h"

#include <pthread.h>
#include <string.h>

#include "shim/hsa/modules.h"
#include "shim/hsa/siblings.h"
#include "shim/hsa/under_way.h"
#include "shim/hsa/variants.h"
#include "shim/log.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kernel *watched; // kernels that call out, and have been launched with a need for emulation

// Before the modules are listed, so that none is both missed there and unannounced.
static void watch(const struct chip *chip, struct kernel *kernel, bool stops) {
    pthread_mutex_lock(&lock);
    if (!kernel->calls.chip) {
        kernel->calls.next_watched = watched;
        watched = kernel;
    }
    kernel->calls.chip = chip;
    kernel->calls.stops |= stops;
    kernel->calls.reach_out = true;
    pthread_mutex_unlock(&lock);
}

void calls_drop_kernel(struct kernel *kernel) {
    if (!kernel->calls.reach_out)
        return;
    pthread_mutex_lock(&lock);
    struct kernel **link = &watched;
    while (*link != kernel)
        link = &(*link)->calls.next_watched;
    *link = kernel->calls.next_watched;
    pthread_mutex_unlock(&lock);
}

// Most loads leave the list as it was, so the last answer is kept.
static unsigned survey_with(struct kernel *kernel, const struct emu_modules *others) {
    pthread_mutex_lock(&lock);
    bool known = !memcmp(&kernel->calls.surveyed_with, &others->name, sizeof others->name);
    unsigned kinds = kernel->calls.atomics_with;
    pthread_mutex_unlock(&lock);
    if (known)
        return kinds;
    struct emu_survey survey = emu_survey(kernel->object->parsed, kernel->metadata, others);
    pthread_mutex_lock(&lock);
    kernel->calls.surveyed_with = others->name;
    kinds = kernel->calls.atomics_with = survey.atomics;
    pthread_mutex_unlock(&lock);
    return kinds;
}

unsigned calls_survey_atomics(const struct chip *chip, struct kernel *kernel) {
    if (!kernel->calls.is_surveyed) {
        struct emu_survey own = emu_survey(kernel->object->parsed, kernel->metadata, NULL);
        kernel->calls.own_atomics = own.atomics;
        if (own.calls_out)
            watch(chip, kernel, false);
        kernel->calls.is_surveyed = true;
    }
    if (!kernel->calls.reach_out)
        return kernel->calls.own_atomics;
    struct held_modules held;
    unsigned kinds = EMU_DROPPABLE_ATOMICS | EMU_ANY_ATOMICS; // for lack of memory, which then refuses the launch
    if (modules_hold(chip, kernel->object, NULL, &held))
        kinds = held.list.count ? survey_with(kernel, &held.list) : 0;
    modules_release(&held);
    return kernel->calls.own_atomics | kinds;
}

// NULL if memory runs out.
static struct rewrite *rewrite_with_modules(const struct chip *chip, struct kernel *kernel, struct emu_recipe recipe) {
    watch(chip, kernel, !emu_calls_may_leave(&recipe));
    struct held_modules held;
    struct rewrite *rewrite = NULL;
    if (modules_hold(chip, kernel->object, NULL, &held)) {
        recipe.modules = held.list.name;
        rewrite = rewrite_for(kernel, &recipe, held.list.count ? &held.list : NULL);
    }
    modules_release(&held);
    return rewrite;
}

bool calls_rewrite(const struct chip *chip, struct kernel *kernel, uint32_t lds_size, struct emu_recipe recipe,
                   struct rewrite **rewrite) {
    *rewrite = NULL;
    if (!emu_needs_rewrite(&recipe))
        return true;
    if (!kernel->calls.reach_out) {
        *rewrite = rewrite_for(kernel, &recipe, NULL);
        if (!*rewrite || (*rewrite)->refused || !(*rewrite)->result.calls_out)
            return *rewrite;
        rewrite_release(*rewrite);
    }
    struct rewrite *whole = *rewrite = rewrite_with_modules(chip, kernel, recipe);
    if (!whole || !whole->refused || !names_modules(&whole->recipe) || lds_size > chip->lds || needs_mending(kernel) ||
        !recipe.spill.lds_size)
        return whole;
    if (!atomic_flag_test_and_set(&kernel->calls.spill_logged))
        log_warn("kernel %s is not spilled, despite ROCSHIM_LDS_RESIDENT: %s", kernel->metadata->name,
                 whole->refusal.cause);
    rewrite_release(whole);
    recipe.spill = (struct emu_spill){0};
    return calls_rewrite(chip, kernel, lds_size, recipe, rewrite);
}

bool calls_may_reach_unfit(const struct chip *chip, struct kernel *kernel) {
    if (!modules_unfit || needs_mending(kernel) || !modules_have_unfit(chip) || !kernel_metadata(kernel, NULL))
        return false;
    if (!kernel->calls.reach_out && !kernel->calls.stays_within) {
        if (emu_calls_out(kernel->object->parsed, kernel->metadata))
            watch(chip, kernel, false);
        else
            kernel->calls.stays_within = true;
    }
    if (kernel->calls.reach_out)
        kernel->code_is_sound = false;
    return kernel->calls.reach_out;
}

// This may warn of a launch that has ended.
void calls_note_load(hsa_executable_t executable) {
    pthread_mutex_lock(&lock);
    bool any_calls_out = watched;
    for (struct kernel *kernel = watched; kernel; kernel = kernel->calls.next_watched) {
        if (!kernel->calls.stops || kernel->calls.load_logged)
            continue;
        struct held_modules held;
        kernel->calls.load_logged =
            modules_hold(kernel->calls.chip, kernel->object, &executable, &held) && held.list.count;
        modules_release(&held);
        if (kernel->calls.load_logged)
            log_warn(
                "kernel %s calls through pointers, and another code object was loaded after its launch. New "
                "launches can call that object's functions; if one that is still under way does, it stops with a trap",
                kernel->metadata->name);
    }
    pthread_mutex_unlock(&lock);
    if (any_calls_out) {
        under_way_note_load(executable);
        under_way_await();
    }
}

void calls_note_unload(void) {
    variants_retire_if(modules_are_gone);
    rewrites_drop_if(modules_are_gone);
}
