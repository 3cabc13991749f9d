// The kernels' side of fine_grained.h: which atomics one has, and whether they can come to such memory.
#include <pthread.h>
#include <string.h>

#include "shim/hsa/calls.h"
#include "shim/hsa/fine_grained.h"
#include "shim/hsa/guards.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

const struct emu_scan *kernel_scan(const struct chip *chip, struct kernel *kernel) {
    const struct code_object *object = kernel->object;
    pthread_mutex_lock(&lock);
    if (!kernel->is_scanned)
        kernel->scan = emu_scan_loaded(chip->name, object->segments, object->size, kernel->handle - object->base);
    kernel->is_scanned = true;
    pthread_mutex_unlock(&lock);
    return &kernel->scan;
}

unsigned kernel_survey_atomics(const struct chip *chip, struct kernel *kernel) {
    uint64_t generation = modules_generation;
    unsigned kinds = 0;
    if (chip->supported && emu_drops_atomics(chip->name)) {
        kinds = kernel_metadata(kernel, NULL) ? calls_survey_atomics(chip, kernel) : kernel_scan(chip, kernel)->atomics;
        if (chip->target->features & ISA_IS_APU)
            kinds &= ~EMU_INTEGER_ATOMICS;
        if (!guards_are_needed_on(chip))
            kinds &= ~EMU_ANY_ATOMICS;
    }
    kernel->droppable_atomics = generation << 32 | kinds;
    return kinds;
}

bool kernel_may_reach_fine_grained(const struct chip *chip, struct kernel *kernel, const void *arguments) {
    const struct emu_scan *scan = kernel_scan(chip, kernel);
    bool may_reach = scan->may_load_pointers;
    void *word;
    for (uint32_t at = 0; arguments && !may_reach && at + sizeof word <= scan->kernarg_size; at += sizeof(uint32_t)) {
        memcpy((void *)&word, (const char *)arguments + at, sizeof word);
        may_reach = word && fine_grained_may_lie_at(word, NULL);
    }
    return may_reach;
}
