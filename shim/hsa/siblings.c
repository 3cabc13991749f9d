#include "shim/hsa/siblings.h"

#include "shim/hsa/sight.h"
#include "shim/ledger.h"
#include "shim/log.h"

// The pass that mends gfx942's code is TF32's.
const struct isa_target *sibling_in_use(const struct chip *chip) {
    if (!chip->supported || !settings()->siblings || !packet_hook_is_live() ||
        (isa_is_cdna(chip->target) && settings()->tf32 == TF32_SETTING_OFF))
        return NULL;
    return isa_sibling_of(chip->target);
}

void sibling_announce(const struct chip *chip, const char *holder) {
    log_info("%s has code for %s but none for %s: each kernel is checked at its launch", holder,
             isa_sibling_of(chip->target)->name, chip->name);
}

bool sibling_judge(struct kernel *kernel, struct emu_refusal *refusal) {
    if (!kernel->built_for || kernel->sibling_verdict != NOT_JUDGED)
        return true;
    const struct emu_kernel *metadata = kernel_metadata(kernel, refusal);
    if (metadata)
        kernel->sibling_verdict = emu_needs_mending(kernel->object->parsed, metadata) ? NEEDS_MENDING : RUNS_UNCHANGED;
    return metadata;
}

void sibling_count_unchanged(const struct chip *chip, struct kernel *kernel, uint32_t lds_size) {
    struct ledger_entry *entry = kernel->unchanged_entry;
    if (!entry || entry->facts.lds_size != lds_size)
        kernel->unchanged_entry = entry = ledger_entry(&(struct ledger_facts){.kernel = kernel->metadata->name,
                                                                              .target = chip->name,
                                                                              .built_for = kernel->built_for,
                                                                              .lds_size = lds_size});
    ledger_count(entry);
}
