// A callee needs the same emulation as its caller, so the functions that other modules offer are rewritten with the
// kernel.
//
//     they can be rewritten                    they are, again after each change among them
//     they cannot, and the kernel must spill   the launch is refused
//     they cannot, and it need not             a warning; it does not spill, and they run as they are
#include "shim/hsa/calls.h"

#include <pthread.h>
#include <string.h>

#include "shim/hsa/modules.h"
#include "shim/hsa/queues.h"
#include "shim/hsa/rewrites.h"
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
    kernel->calls.reach = CALLS_OUT;
    pthread_mutex_unlock(&lock);
}

void calls_drop_kernel(struct kernel *kernel) {
    if (kernel->calls.reach != CALLS_OUT)
        return;
    pthread_mutex_lock(&lock);
    struct kernel **link = &watched;
    while (*link != kernel)
        link = &(*link)->calls.next_watched;
    *link = kernel->calls.next_watched;
    pthread_mutex_unlock(&lock);
}

static void warn_of_atomics(struct kernel *kernel) {
    if (!atomic_flag_test_and_set(&kernel->calls.atomics_logged))
        log_warn(
            "kernel %s calls through pointers, and the functions of other code objects cannot be rewritten with it: "
            "if it calls one, that runs as it is, and its atomics on fine-grained memory may be dropped",
            kernel->metadata->name);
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
    if (!survey.followed)
        warn_of_atomics(kernel);
    pthread_mutex_lock(&lock);
    kernel->calls.surveyed_with = others->name;
    kinds = kernel->calls.atomics_with = survey.followed ? survey.atomics : 0;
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
    if (kernel->calls.reach != CALLS_OUT)
        return kernel->calls.own_atomics;
    struct held_modules held;
    unsigned kinds = 0;
    if (modules_hold(chip, kernel->object, NULL, &held))
        kinds = held.list.count ? survey_with(kernel, &held.list) : 0;
    else
        warn_of_atomics(kernel);
    modules_release(&held);
    return kernel->calls.own_atomics | kinds;
}

// NULL if memory runs out.
static const struct rewrite *rewrite_with_modules(const struct chip *chip, struct kernel *kernel,
                                                  struct emu_recipe *recipe) {
    watch(chip, kernel, !emu_calls_may_leave(recipe));
    struct held_modules held;
    const struct rewrite *rewrite = NULL;
    if (modules_hold(chip, kernel->object, NULL, &held)) {
        recipe->modules = held.list.name;
        rewrite = rewrite_for(kernel, recipe, held.list.count ? &held.list : NULL);
    }
    modules_release(&held);
    return rewrite;
}

bool calls_complete_recipe(const struct chip *chip, struct kernel *kernel, uint32_t lds_size, unsigned atomics_at_risk,
                           struct emu_recipe *recipe) {
    if (kernel->calls.reach == CALLS_WITHIN)
        return true;
    if (kernel->calls.reach == CALLS_UNKNOWN) {
        const struct rewrite *alone = rewrite_for(kernel, recipe, NULL);
        if (!alone || alone->refused)
            return alone;
        if (!alone->result.calls_out) {
            kernel->calls.reach = CALLS_WITHIN;
            return true;
        }
    }
    const struct rewrite *rewrite = rewrite_with_modules(chip, kernel, recipe);
    if (!rewrite || !rewrite->refused || lds_size > chip->lds || kernel->retargeted)
        return rewrite;
    bool has_others = names_modules(recipe);
    recipe->modules = (struct emu_modules_name){0};
    if (!has_others)
        return true;
    if (recipe->spill.lds_size) {
        if (!atomic_flag_test_and_set(&kernel->calls.spill_logged))
            log_warn("kernel %s is not spilled, despite ROCSHIM_LDS_RESIDENT: %s", kernel->metadata->name,
                     rewrite->refusal.cause);
        recipe->spill = (struct emu_spill){0};
        return !recipe->atomics || calls_complete_recipe(chip, kernel, lds_size, atomics_at_risk, recipe);
    }
    warn_of_atomics(kernel);
    recipe->atomics = (kernel->calls.own_atomics & atomics_at_risk) != 0;
    return true;
}

// Nothing tells the shim when a launch has ended, so this may warn of one that has.
static bool warn_of_load(struct kernel *kernel, const struct emu_modules *loaded) {
    if (!kernel->calls.stops) {
        struct emu_survey survey = emu_survey(kernel->object->parsed, kernel->metadata, loaded);
        if (survey.followed && !survey.others_lead_to_atomics)
            return false;
    }
    log_warn("kernel %s calls through pointers, and another code object was loaded after its launch. New launches can "
             "call that object's functions; if one that is still under way does, %s",
             kernel->metadata->name,
             kernel->calls.stops ? "it stops with a trap" : "their atomics on fine-grained memory may be dropped");
    return true;
}

void calls_note_load(hsa_executable_t executable) {
    pthread_mutex_lock(&lock);
    for (struct kernel *kernel = watched; kernel; kernel = kernel->calls.next_watched) {
        if (kernel->calls.load_logged[kernel->calls.stops])
            continue;
        struct held_modules held;
        if (modules_hold(kernel->calls.chip, kernel->object, &executable, &held) && held.list.count)
            kernel->calls.load_logged[kernel->calls.stops] = warn_of_load(kernel, &held.list);
        modules_release(&held);
    }
    pthread_mutex_unlock(&lock);
}

// In this order, since another module may go in between, and no variant may outlast its rewrite.
static void drop_outdated(void) {
    rewrites_drop_if(modules_are_gone);
    variants_drop_if(modules_are_gone);
}

void calls_note_unload(void) { queues_between_calls(drop_outdated); }
