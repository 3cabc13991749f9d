#include "shim/hsa/siblings.h"

#include <stdio.h>
#include <string.h>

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

enum { SAW_SIBLINGS_NAME = 1, SAW_OWN_NAME = 2 };
static atomic_uint rocprim_hosts[MOST_CHIPS];

// GPUs of one kind count together, since a host may ask about one and launch on another.
static atomic_uint *rocprim_hosts_of(const struct chip *chip) {
    const struct chip *first = chips;
    while (first->target != chip->target)
        first++;
    return &rocprim_hosts[first->index];
}

void sibling_note_rocprim(const struct chip *chip, bool sees_siblings_name) {
    *rocprim_hosts_of(chip) |= sees_siblings_name ? SAW_SIBLINGS_NAME : SAW_OWN_NAME;
}

bool sibling_admits(const struct chip *chip, const struct kernel *kernel, uint64_t work_items,
                    struct emu_refusal *refusal) {
    if (strncmp(kernel->metadata->name, ROCPRIM_KERNELS, strlen(ROCPRIM_KERNELS)) != 0 ||
        *rocprim_hosts_of(chip) == SAW_SIBLINGS_NAME)
        return emu_workgroup_fits(kernel->object->parsed, kernel->metadata, work_items, refusal);
    *refusal = (struct emu_refusal){0};
    snprintf(refusal->cause, sizeof refusal->cause,
             "it was built for %s, and rocPRIM may have shaped its launch for %s; build it for this GPU, or with "
             "-fvisibility=hidden",
             kernel->built_for, chip->target->name);
    return false;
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
