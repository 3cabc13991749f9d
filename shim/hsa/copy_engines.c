// Tells the copies that may wait in ROCr as they do without the shim.
//
// A copy to or from a card goes to one of its SDMA engines, if it has any. ROCr loads kernels through another queue,
// which it also uses for copies within the card, and for the others where there is no engine.
#include <stdlib.h>

#include "shim/hsa/copies.h"
#include "shim/hsa/gpu_list.h"

static _Atomic enum { UNTRIED, ABSENT, PRESENT } engines[MOST_CHIPS];
static atomic_bool are_shared;

void copy_engines_share(void) { are_shared = true; }

// Only an engine can copy a rectangle.
static bool try_engine(const struct chip *chip) {
    uint32_t *words;
    if (HSA(hsa_amd_memory_pool_allocate)(chip->memory, 2 * sizeof *words, 0, (void **)&words) != HSA_STATUS_SUCCESS)
        return false;
    struct copy copy = {.kind = COPY_RECTANGLE,
                        .to = {words, sizeof *words, sizeof *words},
                        .from = {words + 1, sizeof *words, sizeof *words},
                        .to_agent = chip->agent,
                        .range = {sizeof *words, 1, 1},
                        .direction = hsaDeviceToDevice};
    bool works = HSA(hsa_signal_create)(1, 0, NULL, &copy.done) == HSA_STATUS_SUCCESS &&
                 copy_submit(&copy, 0, NULL) == HSA_STATUS_SUCCESS;
    while (works &&
           HSA(hsa_signal_wait_scacquire)(copy.done, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_ACTIVE) > 0)
        continue;
    if (copy.done.handle)
        HSA(hsa_signal_destroy)(copy.done);
    HSA(hsa_amd_memory_pool_free)(words);
    return works;
}

// A thread that comes during the trial holds its copy, so that the trial never stands behind one that waits.
static bool has_engines(const struct chip *chip) {
    __typeof__((void)0, *engines) untried = UNTRIED;
    if (atomic_compare_exchange_strong(&engines[chip->index], &untried, ABSENT) && try_engine(chip))
        engines[chip->index] = PRESENT;
    return engines[chip->index] == PRESENT;
}

bool copy_has_own_queue(const struct copy *copy) {
    if (gpu_count > chip_count || are_shared || copy->kind == COPY_BATCH)
        return false;
    const struct chip *to = chip_of_agent(copy->to_agent), *from = chip_of_agent(copy->from_agent);
    return to != from && !(to && from && getenv("HSA_ENABLE_PEER_SDMA")) && has_engines(from ? from : to);
}
