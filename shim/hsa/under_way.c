// Finds such launches in the queues' rings. While the lock is held, no memory and no code object of theirs is freed.
#include "shim/hsa/under_way.h"

#include <hsa/amd_hsa_signal.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "emu/array.h"
#include "shim/hsa/fine_grained.h"
#include "shim/hsa/packets.h"
#include "shim/hsa/reach.h"
#include "shim/hsa/refusals.h"
#include "shim/hsa/sight.h"
#include "shim/hsa/variants.h"

enum { PATIENCE_SECONDS = 2, PAUSE_US = 200 };

struct suspect {
    uint64_t queue_serial, index, kernel_handle;
    hsa_signal_t completion;
    const struct chip *chip;
    void *arguments; // a copy
    uint32_t argument_bytes;
    bool is_awaited, has_ended;
    bool through_late_code; // it is safe unless it calls into a module that was loaded after it
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static ARRAY(struct suspect) suspects;
static struct late_code late_code;
static atomic_bool any_is_suspect;
static double patience_ends;

static struct timespec in_a_minute(void) { return (struct timespec){.tv_sec = time(NULL) + 60}; }

// The read index may move only after the signal that a wait has returned for. ROCr keeps signals' memory mapped.
static bool has_ended(const struct queue *queue, uint64_t index, hsa_signal_t completion) {
    return HSA(hsa_queue_load_read_index_scacquire)(queue->hsa) > index ||
           (completion.handle && !__atomic_load_n(&((amd_signal_t *)completion.handle)->value, __ATOMIC_ACQUIRE));
}

// What a packet runs.
static struct launched {
    struct kernel *kernel;
    unsigned emulated; // kinds of atomic
    bool has_packet_copy;
} launched;

static void note_variant(const struct variant *variant) {
    launched = (struct launched){variant->kernel, emu_emulated_atomics(&variant->rewrite->recipe),
                                 variant->rewrite->result.needs_packet_copy};
}

struct listing {
    unsigned kinds;
    const hsa_executable_t *loaded; // NULL if memory has brought the risk
    const struct chip *read_for;    // the chip for which that was last read
    bool loaded_has_atomics;
};

static bool is_at_risk(struct listing *listing, const struct chip *chip) {
    struct kernel *kernel = launched.kernel;
    if (!listing->loaded)
        return kernel_atomics_at_risk(chip, kernel, listing->kinds & ~launched.emulated);
    if (!kernel->calls.reach_out || !kernel_atomics_at_risk(chip, kernel, listing->kinds))
        return false;
    if (listing->read_for != chip)
        listing->loaded_has_atomics = late_code_add(&late_code, chip, kernel, listing->loaded, listing->kinds);
    listing->read_for = chip;
    return listing->loaded_has_atomics;
}

static void list_packet(struct listing *listing, const struct queue *queue, uint64_t index) {
    const hsa_kernel_dispatch_packet_t *slot = &queue->ring[index & (queue->size - 1)];
    if (!is_dispatch(slot))
        return;
    hsa_kernel_dispatch_packet_t packet = *slot;
    if (has_ended(queue, index, (hsa_signal_t){0}))
        return;
    struct timespec deadline = in_a_minute();
    launched = (struct launched){.kernel = address_map_get(&launched_kernels, packet.kernel_object)};
    if (!launched.kernel)
        variants_visit(packet.kernel_object, note_variant, &deadline);
    if (!launched.kernel || !is_at_risk(listing, queue->chip))
        return;
    const void *arguments = packet.kernarg_address;
    if (launched.has_packet_copy)
        arguments = ((const hsa_kernel_dispatch_packet_t *)arguments)->kernarg_address;
    const struct emu_kernel *metadata = kernel_metadata(launched.kernel, NULL);
    uint32_t bytes = metadata ? metadata->kernarg_size : kernel_scan(queue->chip, launched.kernel)->kernarg_size;
    struct suspect suspect = {queue->serial,
                              index,
                              launched.kernel->handle,
                              packet.completion_signal,
                              queue->chip,
                              .through_late_code = listing->loaded};
    if (arguments && (suspect.arguments = malloc(bytes + 1)))
        memcpy(suspect.arguments, arguments, suspect.argument_bytes = bytes);
    suspect.is_awaited = listing->loaded || kernel_scan(queue->chip, launched.kernel)->may_load_pointers;
    if (suspect.is_awaited)
        patience_ends = seconds_now() + PATIENCE_SECONDS;
    if (!ARRAY_PUSH(&suspects, suspect))
        free(suspect.arguments);
}

// A packet that is not written yet will be planned with the risk known.
static void list_queue(const struct queue *queue, void *listing) {
    uint64_t first = HSA(hsa_queue_load_read_index_scacquire)(queue->hsa), end = queue->reserved;
    for (uint64_t index = first; index < end && index < first + queue->size; index++)
        list_packet(listing, queue, index);
}

static void list(struct listing listing) {
    struct timespec deadline = in_a_minute();
    if (listing.kinds && hsa_is_up())
        queues_visit(list_queue, &listing, &deadline);
    any_is_suspect = suspects.count;
}

// The kinds are taken under the lock, so a thread that finds none waits for the one that took them.
void under_way_note_risk(_Atomic unsigned *kinds) {
    if (sight_is_inherited())
        return;
    pthread_mutex_lock(&lock);
    list((struct listing){.kinds = atomic_exchange(kinds, 0)});
    pthread_mutex_unlock(&lock);
}

void under_way_note_load(hsa_executable_t executable) {
    if (sight_is_inherited())
        return;
    pthread_mutex_lock(&lock);
    list((struct listing){atomics_at_risk, .loaded = &executable});
    pthread_mutex_unlock(&lock);
}

static void note_running(const struct queue *queue, void *unused) {
    (void)unused;
    for (struct suspect *suspect = suspects.items; suspect < suspects.items + suspects.count; suspect++)
        if (suspect->queue_serial == queue->serial)
            suspect->has_ended = has_ended(queue, suspect->index, suspect->completion);
}

static void judge(const struct suspect *suspect, struct reach *reach) {
    struct kernel *kernel = address_map_get(&launched_kernels, suspect->kernel_handle);
    if (!kernel)
        return;
    bool loads = kernel_scan(suspect->chip, kernel)->may_load_pointers;
    unsigned found = reach_from(reach, (struct span){suspect->arguments, suspect->argument_bytes}, loads);
    if (loads)
        found |= reach_from(reach, (struct span){(const uint8_t *)&kernel->object->base, sizeof(uint64_t)}, true);
    if (!(found & REACHES_FINE_GRAINED) || (suspect->through_late_code && !(found & REACHES_LATE_CODE)))
        return;
    refuse_afterwards(suspect->chip, kernel,
                      suspect->through_late_code
                          ? "it ran, and was handed a function that was loaded after its launch, whose atomics on "
                            "fine-grained memory are dropped. Load that code object before the launch"
                          : "it ran, and was handed fine-grained memory, on which its atomics are dropped, since the "
                            "program had none at its launch. Allocate that memory before the launch");
}

// Returns whether some launch is still waited for. One that ends within the wait has been handed nothing.
static bool settle(void) {
    struct timespec deadline = in_a_minute();
    for (size_t i = 0; i < suspects.count; i++)
        suspects.items[i].has_ended = true; // if its queue is gone
    queues_visit(note_running, NULL, &deadline);
    bool is_patient = seconds_now() < patience_ends, waits = false;
    struct reach reach = {.late_code = &late_code};
    size_t kept = 0;
    for (size_t i = 0; i < suspects.count; i++) {
        struct suspect suspect = suspects.items[i];
        if (!suspect.has_ended) {
            waits |= suspect.is_awaited &= is_patient;
            suspects.items[kept++] = suspect;
            continue;
        }
        if (!suspect.is_awaited)
            judge(&suspect, &reach);
        free(suspect.arguments);
    }
    reach_free(&reach);
    suspects.count = kept;
    any_is_suspect = kept;
    if (!kept)
        late_code_free(&late_code);
    return waits;
}

void under_way_await(void) {
    for (bool waits = any_is_suspect && !sight_is_inherited(); waits;) {
        pthread_mutex_lock(&lock);
        waits = settle();
        pthread_mutex_unlock(&lock);
        if (waits)
            usleep(PAUSE_US);
    }
}

void under_way_judge(void) {
    if (UNLIKELY(any_is_suspect))
        under_way_release(under_way_hold());
}

// With no suspect, it is enough that a listing has ended: what is freed is in no later one's launches.
bool under_way_hold(void) {
    if (sight_is_inherited())
        return false;
    pthread_mutex_lock(&lock);
    if (!suspects.count) {
        pthread_mutex_unlock(&lock);
        return false;
    }
    settle();
    return true;
}

void under_way_release(bool held) {
    if (held)
        pthread_mutex_unlock(&lock);
}

void under_way_stop(void) {
    if (!under_way_hold())
        return;
    while (suspects.count)
        free(suspects.items[--suspects.count].arguments);
    any_is_suspect = false;
    late_code_free(&late_code);
    under_way_release(true);
}
