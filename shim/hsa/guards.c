// Keeps a guard for each GPU that needs one. Kernels read its ranges while they change, so an entry's `end` is the
// first word to go and the last to come.
#include "shim/hsa/guards.h"

#include <pthread.h>
#include <string.h>

#include "shim/hsa/packet_copies.h"
#include "shim/hsa/refusals.h"
#include "shim/hsa/sight.h"

enum { MOST_RANGES = 1 << 16, VACANT = 1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool any_is_needed, any_is_made;
static struct bus {
    bool lacks_atomics, has_failed;
    struct emu_guard *_Atomic guard;
    unsigned count;
} buses[MOST_CHIPS];

bool guards_start(void) {
    for (struct chip *chip = chips; chip < chips + chip_count; chip++)
        if (chip->supported && emu_drops_atomics(chip->name) && !(chip->target->features & ISA_IS_APU))
            any_is_needed |= buses[chip->index].lacks_atomics = chip->lacks_pcie_atomics;
    return any_is_needed;
}

// ROCr frees the guards itself.
void guards_stop(void) {
    guards_collect();
    any_is_needed = any_is_made = false;
    memset(buses, 0, sizeof buses);
}

bool guards_are_needed_on(const struct chip *chip) { return buses[chip->index].lacks_atomics; }

static bool make_guard(const struct chip *chip, struct bus *bus) {
    if (bus->guard || bus->has_failed)
        return !bus->has_failed;
    size_t bytes = sizeof(struct emu_guard) + (MOST_RANGES + 1) * sizeof(struct emu_range);
    void *memory = NULL;
    bus->has_failed = allocate_like_arguments(chip, bytes, &memory) != HSA_STATUS_SUCCESS;
    if (!bus->has_failed)
        bus->guard = memset(memory, 0, bytes);
    any_is_made = true;
    return !bus->has_failed;
}

static void add(struct bus *bus, uint64_t start, uint64_t end) {
    volatile struct emu_range *ranges = bus->guard->ranges;
    unsigned index = 0;
    while (ranges[index].end > VACANT)
        index++;
    if ((bus->has_failed |= index == MOST_RANGES))
        return;
    ranges[index].start = start;
    ranges[index].end = end;
    bus->count += index == bus->count;
}

// What stays of a range is added before the range goes.
static void take_out(struct bus *bus, uint64_t start, uint64_t end) {
    volatile struct emu_range *ranges = bus->guard->ranges;
    for (unsigned index = 0; index < bus->count; index++) {
        struct emu_range range = ranges[index];
        if (range.end <= start || range.start >= end)
            continue;
        if (range.end > end)
            add(bus, end, range.end);
        ranges[index].end = range.start < start ? start : VACANT;
    }
    while (bus->count && ranges[bus->count - 1].end == VACANT)
        ranges[--bus->count].end = 0;
}

void guards_set(uint64_t start, uint64_t size, bool fine_grained, const struct chip *owner) {
    if (!any_is_needed || !size)
        return;
    pthread_mutex_lock(&lock);
    for (const struct chip *chip = chips; chip < chips + chip_count; chip++) {
        struct bus *bus = &buses[chip->index];
        if (!bus->lacks_atomics || !make_guard(chip, bus))
            continue;
        take_out(bus, start, start + size);
        if (fine_grained && owner != chip && (!owner || chip_link_lacks_atomics(chip, owner->memory)))
            add(bus, start, start + size);
    }
    pthread_mutex_unlock(&lock);
}

const struct emu_guard *guard_of(const struct chip *chip) {
    struct bus *bus = &buses[chip->index];
    pthread_mutex_lock(&lock);
    bool is_whole = make_guard(chip, bus);
    pthread_mutex_unlock(&lock);
    return is_whole ? bus->guard : NULL;
}

static void collect(const struct chip *chip, uint32_t *report, const char *cause) {
    uint32_t mark = __atomic_exchange_n(report, 0, __ATOMIC_ACQUIRE);
    if (mark)
        refuse_afterwards(chip, kernel_by_low_half(mark - 1), cause);
}

// Also at the exit, since most programs never shut ROCr down. A forked child has no such memory.
__attribute__((destructor)) void guards_collect(void) {
    if (!any_is_made || sight_is_inherited())
        return;
    for (const struct chip *chip = chips; chip < chips + chip_count; chip++) {
        struct emu_guard *guard = buses[chip->index].guard;
        if (!guard)
            continue;
        collect(chip, &guard->loser,
                "it ran, and its results are wrong: its GPU has no PCIe atomics, and dropped an atomic on fine-grained "
                "memory behind PCIe. Keep that data in device memory");
        collect(chip, &guard->caller,
                "it ran, and called a function of another code object that cannot be rewritten, whose atomics on "
                "fine-grained memory are dropped. If they touch none, set ROCSHIM_ATOMICS=off");
    }
}
