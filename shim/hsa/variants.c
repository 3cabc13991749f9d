// Places a rewrite, loads it beside the original, and keeps it while it is among its kernel's latest.
#include "shim/hsa/variants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/hsa/dump.h"
#include "shim/hsa/guards.h"
#include "shim/hsa/refusals.h"
#include "shim/hsa/sight.h"
#include "shim/log.h"

enum { KEPT_PER_KERNEL_AND_QUEUE = 32 };
enum { PAUSE_US = 1000, PAUSES_FOR_POOL = 10 * 1000 };

_Atomic uint64_t variants_generation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct variant *all_variants, *retired;
static atomic_bool any_is_retired;

static void unload(struct variant *variant) {
    if ((*variant->link = variant->next))
        variant->next->link = variant->link;
    if (variant->executable.handle && hsa_is_up())
        HSA(hsa_executable_destroy)(variant->executable);
    if (variant->reader.handle)
        HSA(hsa_code_object_reader_destroy)(variant->reader);
    if (variant->pool)
        pool_release(variant->pool);
    rewrite_release(variant->rewrite);
    free(variant->image);
    free(variant);
}

// Does nothing to one that is retired already.
static void retire(struct variant *variant) {
    struct variant **link = &variant->kernel->variants;
    while (*link && *link != variant)
        link = &(*link)->next_alike;
    if (!*link)
        return;
    *link = variant->next_alike;
    variants_generation++;
    variant->end = variant->queue->rewritten_end;
    variant->next_alike = retired;
    retired = variant;
    any_is_retired = true;
}

// Those of the kernel or the queue go whether or not their launches are seen to have ended.
static void unload_retired(const struct kernel *kernel, const struct queue *queue) {
    for (struct variant **link = &retired, *variant; (variant = *link);) {
        if (variant->kernel == kernel || variant->queue == queue || queue_has_passed(variant->queue, variant->end)) {
            *link = variant->next_alike;
            unload(variant);
        } else {
            link = &variant->next_alike;
        }
    }
    any_is_retired = retired;
}

static void retire_users(struct pool *pool) {
    pool->is_retired = true;
    for (struct variant *variant = all_variants; variant; variant = variant->next)
        if (variant->pool == pool)
            retire(variant);
}

void variants_retire_pool(struct pool *pool) {
    retire_users(pool);
    unload_retired(NULL, NULL);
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

static void warn_of_spill(const struct chip *chip, struct kernel *kernel, uint32_t wanted,
                          const struct emu_result *result) {
    uint32_t resident = settings()->lds_resident;
    bool forced = resident < chip->lds;
    const char *hint = forced || settings()->shows_real_lds
                           ? ""
                           : ". If the program can do with less, ROCSHIM_LDS_SHOWN=real may make it choose to";
    if (!atomic_flag_test_and_set(&kernel->spill_logged))
        log_warn("kernel %s needs %u bytes of LDS, %u over %s %u: spilling to global memory, so it will run slower. "
                 "Addresses %u to %u spill, with an estimated %u%% of its LDS traffic%s",
                 kernel->metadata->name, wanted, wanted - (forced ? resident : chip->lds),
                 forced ? "ROCSHIM_LDS_RESIDENT's" : "the GPU's", forced ? resident : chip->lds, result->spilled_from,
                 result->spilled_to, emu_percent(result->spilled_share), hint);
}

static void announce(const char *name, const struct rewrite *rewrite) {
    const struct emu_result *result = &rewrite->result;
    if (rewrite->recipe.spill.lds_size)
        log_info("kernel %s: rewritten for %u bytes of LDS, cut at %u; %u instructions became %u", name,
                 rewrite->recipe.spill.lds_size, result->spilled_from, result->instructions_before,
                 result->instructions_after);
    for (enum emu_pass_id pass = EMU_PASSES; pass--;)
        if (result->counts[pass])
            log_info("kernel %s: %u %s", name, result->counts[pass], emu_passes[pass].counts);
}

static bool build(struct variant *variant, const struct needs *needs, struct emu_refusal *refusal) {
    const struct chip *chip = needs->queue->chip;
    const struct emu_recipe *recipe = &needs->rewrite->recipe;
    const struct emu_result *result = &needs->rewrite->result;
    const struct pool *pool = variant->pool;
    const uint64_t addresses[EMU_SYMBOLS] = {
        [EMU_ORIGINAL] = needs->kernel->object->base,
        [EMU_POOL] = pool ? (uintptr_t)pool->header : 0,
        [EMU_SLOTS] = pool ? (uintptr_t)pool->slots : 0,
        [EMU_SLOT_DOUBLINGS] = pool ? __builtin_ctz(pool->shape.slot_bytes / result->slot_bytes) : 0,
        [EMU_GUARD] = result->needs_guard ? (uintptr_t)guard_of(chip) : 0,
    };
    variant->image = emu_place(result, addresses);
    hsa_status_t status = variant->image ? load(variant, chip->agent, result->size) : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    if (status != HSA_STATUS_SUCCESS) {
        snprintf(refusal->cause, sizeof refusal->cause, "cannot load its rewritten code: %s", hsa_status_text(status));
        return false;
    }
    struct ledger_facts facts = {.kernel = needs->kernel->metadata->name,
                                 .target = chip->name,
                                 .built_for = needs->kernel->built_for,
                                 .lds_size = recipe->spill.lds_size ? recipe->spill.lds_size : needs->requested_lds};
    memcpy(facts.counts, result->counts, sizeof facts.counts);
    variant->entry = ledger_entry(&facts);
    if (recipe->spill.lds_size)
        warn_of_spill(chip, needs->kernel, needs->requested_lds, result);
    return true;
}

// `*waits` comes in as whether the launch may wait for a pool, and goes out as whether it must.
static struct variant *make(const struct needs *needs, bool *waits, struct emu_refusal *refusal) {
    struct variant *variant = malloc(sizeof *variant);
    if (!variant)
        return NULL;
    struct rewrite *rewrite = needs->rewrite;
    *variant = (struct variant){needs->kernel, rewrite, needs->queue, .next = all_variants, .link = &all_variants};
    if (all_variants)
        all_variants->link = &variant->next;
    all_variants = variant;
    rewrite_hold(rewrite);
    if (rewrite->refused)
        return variant;
    enum pool_outcome outcome = POOL_FOUND;
    if (rewrite->result.slot_bytes) {
        struct emu_pool shape = emu_least_pool(&rewrite->recipe.spill, &rewrite->result);
        outcome = pool_hold(needs->queue, &shape, *waits, &variant->pool, refusal);
    }
    *waits = outcome == POOL_MUST_WAIT;
    if (outcome == POOL_FOUND && build(variant, needs, refusal))
        return variant;
    unload(variant);
    return NULL;
}

static void retire_surplus(struct kernel *kernel, const struct queue *queue) {
    unsigned count = 0;
    for (struct variant *variant = kernel->variants; variant; variant = variant->next_alike)
        if (variant->queue == queue && ++count > KEPT_PER_KERNEL_AND_QUEUE)
            return retire(variant);
}

static struct variant *find_or_make(const struct needs *needs, bool *waits, struct emu_refusal *refusal) {
    struct kernel *kernel = needs->kernel;
    unload_retired(NULL, NULL);
    struct variant **link = &kernel->variants, *variant;
    while ((variant = *link) && (variant->rewrite != needs->rewrite || variant->queue != needs->queue))
        link = &variant->next_alike;
    if (variant)
        *link = variant->next_alike;
    else if (!(variant = make(needs, waits, refusal)))
        return NULL;
    variant->next_alike = kernel->variants;
    kernel->variants = variant;
    kernel->was_rewritten = true;
    retire_surplus(kernel, needs->queue);
    queue_note_rewritten(needs->queue, needs->index);
    return variant;
}

const struct variant *variant_for(const struct needs *needs, uint64_t *generation, struct emu_refusal *refusal) {
    struct variant *variant;
    for (unsigned pauses = 0;; pauses++, usleep(PAUSE_US)) {
        bool waits = pauses < PAUSES_FOR_POOL;
        *refusal = (struct emu_refusal){.cause = "out of memory"};
        pthread_mutex_lock(&lock);
        variant = find_or_make(needs, &waits, refusal);
        *generation = variants_generation;
        pthread_mutex_unlock(&lock);
        if (variant || !waits || needs->queue->is_ending)
            break;
    }
    if (variant && !atomic_flag_test_and_set(&needs->rewrite->announced)) {
        if (variant->handle)
            announce(needs->kernel->metadata->name, needs->rewrite);
        dump_rewrite(needs->kernel, needs->rewrite, variant->image);
    }
    return variant;
}

void variants_visit(uint64_t handle, void (*visit)(const struct variant *variant), const struct timespec *deadline) {
    if (pthread_mutex_timedlock(&lock, deadline))
        return;
    for (const struct variant *variant = all_variants; variant; variant = variant->next)
        if (variant->handle && variant->handle == handle)
            visit(variant);
    pthread_mutex_unlock(&lock);
}

void variants_retire_if(bool (*is_outdated)(const struct emu_recipe *recipe)) {
    pthread_mutex_lock(&lock);
    for (struct variant *variant = all_variants; variant; variant = variant->next)
        if (is_outdated(&variant->rewrite->recipe))
            retire(variant);
    unload_retired(NULL, NULL);
    pthread_mutex_unlock(&lock);
}

void variants_reclaim(void) {
    if (!any_is_retired || sight_is_inherited() || pthread_mutex_trylock(&lock))
        return;
    unload_retired(NULL, NULL);
    pthread_mutex_unlock(&lock);
}

void variants_close_queue(struct queue *queue) {
    pthread_mutex_lock(&lock);
    queue->is_closed = true;
    pthread_mutex_unlock(&lock);
}

static bool is_too_large_without(const struct pool *pool, const struct kernel *kernel) {
    for (const struct variant *variant = all_variants; variant; variant = variant->next)
        if (variant->pool == pool && variant->kernel != kernel &&
            variant->rewrite->result.slot_bytes == pool->shape.slot_bytes)
            return false;
    return true;
}

// Under a profiler a pool that is retired stays long, so there it goes only with its last kernel.
void variants_drop_kernel(struct kernel *kernel) {
    if (!kernel->was_rewritten)
        return;
    pthread_mutex_lock(&lock);
    for (struct variant *variant; (variant = kernel->variants); retire(variant))
        if (variant->pool && !variant->queue->is_relayed && is_too_large_without(variant->pool, kernel))
            retire_users(variant->pool);
    unload_retired(kernel, NULL);
    pthread_mutex_unlock(&lock);
}

void variants_drop_queue(const struct queue *queue) {
    if (!queue->rewritten_end)
        return;
    pthread_mutex_lock(&lock);
    for (struct variant *variant = all_variants; variant; variant = variant->next)
        if (variant->queue == queue)
            retire(variant);
    unload_retired(NULL, queue);
    pthread_mutex_unlock(&lock);
}
