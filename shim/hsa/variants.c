// Places a rewrite, loads it beside the original and keeps it until its pool or a module that it was made from goes.
//
// Launches search a kernel's list with no lock, so a record leaves it only with the kernel. One that is unloaded sooner
// stays there, free, for the next variant.
#include "shim/hsa/variants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim/hsa/dump.h"
#include "shim/hsa/refusals.h"
#include "shim/hsa/rewrites.h"
#include "shim/log.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct variant *all_variants;

static const void *owner_for(const struct kernel *kernel, const struct needs *needs) {
    return needs->pool ? (const void *)needs->pool : kernel;
}

static struct variant *find(struct kernel *kernel, const struct needs *needs) {
    const void *owner = owner_for(kernel, needs);
    for (struct variant *variant = kernel->variants; variant; variant = variant->next_of_kernel)
        if (variant->owner == owner && emu_recipes_are_equal(&variant->recipe, &needs->recipe))
            return variant;
    return NULL;
}

static struct variant *free_record(struct kernel *kernel) {
    struct variant *variant = kernel->variants;
    while (variant && variant->owner)
        variant = variant->next_of_kernel;
    if (variant || !(variant = calloc(1, sizeof *variant)))
        return variant;
    if ((variant->next = all_variants))
        all_variants->link = &variant->next;
    variant->link = &all_variants;
    variant->next_of_kernel = kernel->variants;
    return kernel->variants = all_variants = variant;
}

static void unload(struct variant *variant) {
    variant->owner = NULL;
    if (variant->executable.handle && hsa_is_up())
        HSA(hsa_executable_destroy)(variant->executable);
    if (variant->reader.handle)
        HSA(hsa_code_object_reader_destroy)(variant->reader);
    free(variant->image);
    variant->image = NULL;
    variant->handle = variant->executable.handle = variant->reader.handle = 0;
}

static hsa_status_t note_kernel(hsa_executable_t executable, hsa_agent_t agent, hsa_executable_symbol_t symbol,
                                void *handle) {
    (void)executable, (void)agent;
    hsa_symbol_kind_t kind = HSA_SYMBOL_KIND_VARIABLE;
    HSA(hsa_executable_symbol_get_info)(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, &kind);
    if (kind != HSA_SYMBOL_KIND_KERNEL)
        return HSA_STATUS_SUCCESS;
    return HSA(hsa_executable_symbol_get_info)(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, handle);
}

static hsa_status_t load(struct variant *variant, hsa_agent_t agent, size_t size) {
    hsa_profile_t profile = HSA_PROFILE_BASE;
    HSA(hsa_agent_get_info)(agent, HSA_AGENT_INFO_PROFILE, &profile);
    hsa_status_t status = HSA(hsa_code_object_reader_create_from_memory)(variant->image, size, &variant->reader);
    if (status == HSA_STATUS_SUCCESS)
        status = HSA(hsa_executable_create_alt)(profile, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                                &variant->executable);
    if (status == HSA_STATUS_SUCCESS)
        status = HSA(hsa_executable_load_agent_code_object)(variant->executable, agent, variant->reader, NULL, NULL);
    if (status == HSA_STATUS_SUCCESS)
        status = HSA(hsa_executable_freeze)(variant->executable, NULL);
    if (status == HSA_STATUS_SUCCESS)
        status = HSA(hsa_executable_iterate_agent_symbols)(variant->executable, agent, note_kernel, &variant->handle);
    return status == HSA_STATUS_SUCCESS && !variant->handle ? HSA_STATUS_ERROR_INVALID_SYMBOL_NAME : status;
}

static void warn_of_spill(const struct chip *chip, struct kernel *kernel, uint32_t wanted) {
    uint32_t resident = settings()->lds_resident;
    bool forced = resident < chip->lds;
    const char *hint = forced || settings()->shows_real_lds
                           ? ""
                           : ". If the program can do with less, ROCSHIM_LDS_SHOWN=real may make it choose to";
    if (!atomic_flag_test_and_set(&kernel->spill_logged))
        log_warn("kernel %s needs %u bytes of LDS, %u over %s %u: spilling to global memory, so it will run slower%s",
                 kernel->metadata->name, wanted, wanted - (forced ? resident : chip->lds),
                 forced ? "ROCSHIM_LDS_RESIDENT's" : "the GPU's", forced ? resident : chip->lds, hint);
}

static void announce(const char *name, const struct rewrite *rewrite) {
    const struct emu_result *result = &rewrite->result;
    if (rewrite->recipe.spill.lds_size)
        log_info("kernel %s: rewritten for %u bytes of LDS, cut at %u; %u instructions became %u", name,
                 rewrite->recipe.spill.lds_size, rewrite->recipe.spill.cut, result->instructions_before,
                 result->instructions_after);
    for (enum emu_pass_id pass = EMU_PASSES; pass--;)
        if (result->counts[pass])
            log_info("kernel %s: %u %s", name, result->counts[pass], emu_passes[pass].counts);
}

static bool build(struct variant *variant, const struct chip *chip, struct kernel *kernel, const struct needs *needs,
                  const struct emu_result *result, struct emu_refusal *refusal) {
    const uint64_t addresses[EMU_SYMBOLS] = {
        [EMU_ORIGINAL] = kernel->object->base,
        [EMU_POOL] = needs->pool ? (uintptr_t)needs->pool->memory : 0,
    };
    variant->image = emu_place(result, addresses);
    hsa_status_t status = variant->image ? load(variant, chip->agent, result->size) : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    if (status != HSA_STATUS_SUCCESS) {
        snprintf(refusal->cause, sizeof refusal->cause, "cannot load its rewritten code: %s", hsa_status_text(status));
        unload(variant);
        return false;
    }
    struct ledger_facts facts = {.kernel = kernel->metadata->name,
                                 .target = chip->name,
                                 .lds_size = needs->pool ? needs->recipe.spill.lds_size : needs->requested_lds};
    memcpy(facts.counts, result->counts, sizeof facts.counts);
    variant->entry = ledger_entry(&facts);
    if (needs->pool)
        warn_of_spill(chip, kernel, needs->requested_lds);
    return true;
}

static struct variant *add(const struct chip *chip, struct kernel *kernel, const struct needs *needs,
                           const struct rewrite *rewrite, struct emu_refusal *refusal) {
    struct variant *variant = free_record(kernel);
    if (!variant)
        return NULL;
    if (rewrite->refused)
        variant->entry = refusal_record(chip, kernel, needs->requested_lds, &rewrite->refusal, true);
    else if (!build(variant, chip, kernel, needs, &rewrite->result, refusal))
        return NULL;
    variant->kernel = kernel;
    variant->recipe = needs->recipe;
    variant->result = &rewrite->result;
    variant->owner = owner_for(kernel, needs); // last: this shows it to other threads
    return variant;
}

const struct variant *variant_for(const struct chip *chip, struct kernel *kernel, const struct needs *needs,
                                  struct emu_refusal *refusal) {
    struct variant *variant = find(kernel, needs);
    if (variant)
        return variant;
    *refusal = (struct emu_refusal){.cause = "out of memory"};
    struct rewrite *rewrite = rewrite_for(kernel, &needs->recipe, NULL);
    if (!rewrite)
        return NULL;
    pthread_mutex_lock(&lock);
    if (!(variant = find(kernel, needs)))
        variant = add(chip, kernel, needs, rewrite, refusal);
    pthread_mutex_unlock(&lock);
    if (variant && !atomic_flag_test_and_set(&rewrite->announced)) {
        if (variant->handle)
            announce(kernel->metadata->name, rewrite);
        dump_rewrite(kernel, rewrite, variant->image);
    }
    return variant;
}

void variants_visit(uint64_t handle, void (*visit)(const struct variant *variant), const struct timespec *deadline) {
    if (pthread_mutex_timedlock(&lock, deadline))
        return;
    for (const struct variant *variant = all_variants; variant; variant = variant->next)
        if (variant->owner && variant->handle && variant->handle == handle)
            visit(variant);
    pthread_mutex_unlock(&lock);
}

void variants_drop_kernel(struct kernel *kernel) {
    if (!kernel->variants)
        return;
    pthread_mutex_lock(&lock);
    for (struct variant *variant; (variant = kernel->variants); free(variant)) {
        kernel->variants = variant->next_of_kernel;
        if ((*variant->link = variant->next))
            variant->next->link = variant->link;
        unload(variant);
    }
    pthread_mutex_unlock(&lock);
}

void variants_drop_pool(const struct pool *pool) {
    pthread_mutex_lock(&lock);
    for (struct variant *variant = all_variants; variant; variant = variant->next)
        if (variant->owner == pool)
            unload(variant);
    pthread_mutex_unlock(&lock);
}

void variants_drop_if(bool (*is_outdated)(const struct emu_recipe *recipe)) {
    pthread_mutex_lock(&lock);
    for (struct variant *variant = all_variants; variant; variant = variant->next)
        if (variant->owner && is_outdated(&variant->recipe))
            unload(variant);
    pthread_mutex_unlock(&lock);
}
