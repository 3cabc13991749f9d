// These are ordinary allocations. A graph with allocation nodes cannot be cloned, nested or instantiated twice. And
// hipFreeAsync of a block that was used before waits for that earlier work, whose stream may be waiting for the caller.
//
// hipFree waits for every stream of the memory's device, and so for all work that still uses the memory. For the same
// reason, a thread of the shim's calls it.
#include "shim/hip/held_memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "shim/thread.h"

enum { CALL_PATIENCE_MS = 50, EXIT_PATIENCE_MS = 10 * 1000, TICK_MS = 100, IDLE_TICKS = 2, NO_DEVICE = -1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t freed = PTHREAD_COND_INITIALIZER, wanted = PTHREAD_COND_INITIALIZER;
static struct held_memory *_Atomic entries;
static struct held_memory *being_freed;
static atomic_bool has_orphans;
static bool has_thread, freeing, exiting;
static int awaited_device = NO_DEVICE; // while the thread is inside HIP
static _Atomic pid_t owning_process;

bool any_held_memory(void) { return entries != NULL; }

static void add_if_on(const struct chip *chip, const struct held_memory *entry, struct held_total *total) {
    if (entry && entry->size && hip_device_gpu(entry->made_at.device)->chip == chip) {
        total->size += entry->size;
        total->count++;
    }
}

struct held_total held_memory_on(const struct chip *chip) {
    struct held_total total = {0};
    pthread_mutex_lock(&lock);
    add_if_on(chip, being_freed, &total);
    for (struct held_memory *entry = entries; entry; entry = entry->next)
        add_if_on(chip, entry, &total);
    pthread_mutex_unlock(&lock);
    return total;
}

// ---- Holds

struct held_memory *held_memory_hold(uint64_t serial) {
    pthread_mutex_lock(&lock);
    struct held_memory *entry = entries;
    while (entry && entry->serial != serial)
        entry = entry->next;
    if (entry)
        entry->holds++;
    pthread_mutex_unlock(&lock);
    return entry;
}

void held_memory_drop(struct held_memory *held) {
    if (--held->holds == 0)
        has_orphans = true;
}

static bool start_freeing(void);

// HIP calls this under locks of its own. For an instance that was destroyed while it ran, no call of the program's
// follows.
static void drop_for_hip(void *held) {
    held_memory_drop(held);
    if (owning_process != getpid())
        return;
    pthread_mutex_lock(&lock);
    start_freeing();
    pthread_mutex_unlock(&lock);
}

hipError_t held_memory_give(struct held_memory *held, hipGraph_t graph) {
    hipUserObject_t object;
    hipError_t error = HIP(hipUserObjectCreate)(&object, held, drop_for_hip, 1, hipUserObjectNoDestructorSync);
    if (error != hipSuccess)
        held_memory_drop(held);
    else if ((error = HIP(hipGraphRetainUserObject)(graph, object, 1, hipGraphUserObjectMove)) != hipSuccess)
        HIP(hipUserObjectRelease)(object, 1);
    return error;
}

void held_memory_chain(struct held_memory *held, struct held_memory *predecessor) {
    pthread_mutex_lock(&lock);
    bool is_held_already = held == predecessor;
    for (size_t at = 0; at < predecessor->successor_count; at++)
        is_held_already |= predecessor->successors[at] == held;
    struct held_memory **successors = NULL;
    if (is_held_already)
        held_memory_drop(held);
    else
        successors =
            reallocarray(predecessor->successors, predecessor->successor_count + 1, sizeof(struct held_memory *));
    if (successors) {
        successors[predecessor->successor_count++] = held;
        predecessor->successors = successors;
    }
    pthread_mutex_unlock(&lock);
}

// ---- Freeing. The static functions are called with the lock held.

static struct held_memory *take_orphan(void) {
    has_orphans = false;
    for (struct held_memory *entry = entries, *before = NULL; entry; before = entry, entry = entry->next) {
        if (entry->holds)
            continue;
        if (before)
            before->next = entry->next;
        else
            entries = entry->next;
        return entry;
    }
    return NULL;
}

// The thread calls HIP only between these two, and never once the process is exiting. In the relaxed mode its calls
// break no other thread's capture.
static void enter_hip(int device) {
    awaited_device = device;
    pthread_mutex_unlock(&lock);
    HIP(hipThreadExchangeStreamCaptureMode)(&(hipStreamCaptureMode){hipStreamCaptureModeRelaxed});
}

static void leave_hip(void) {
    pthread_mutex_lock(&lock);
    awaited_device = NO_DEVICE;
    pthread_cond_broadcast(&freed);
}

static void free_orphans(void) {
    while (!exiting && (being_freed = take_orphan())) {
        enter_hip(being_freed->made_at.device);
        HIP(hipFree)(being_freed->memory);
        leave_hip();
        for (size_t at = 0; at < being_freed->successor_count; at++)
            held_memory_drop(being_freed->successors[at]);
        free(being_freed->successors);
        free(being_freed);
        being_freed = NULL;
    }
}

static bool is_of_stream(const struct held_memory *entry) { return !entry->made_at.graph && entry->holds; }

static bool any_is_of_stream(void) {
    struct held_memory *entry = entries;
    while (entry && !is_of_stream(entry))
        entry = entry->next;
    return entry != NULL;
}

// Unlike a query of an event or a stream, hipFree does no harm to a capture.
static void await_device(int device) {
    void *token = NULL;
    enter_hip(device);
    if (HIP(hipSetDevice)(device) == hipSuccess && HIP(hipMalloc)(&token, 1) == hipSuccess)
        HIP(hipFree)(token);
    leave_hip();
}

// A stream keeps its memory until its work has run, so that a stream which lags needs no more than one which does not.
static void retire_idle(void) {
    for (struct held_memory *entry = entries; entry && !exiting; entry = entry->next) {
        if (!is_of_stream(entry) || entry->is_in_use || ++entry->idle_ticks < IDLE_TICKS)
            continue;
        await_device(entry->made_at.device);
        if (is_of_stream(entry) && entry->idle_ticks >= IDLE_TICKS)
            held_memory_drop(entry);
    }
}

// The only one to remove entries.
static void *run_freeing(void *unused) {
    struct timespec tick = deadline_in(TICK_MS * 1000000L);
    pthread_mutex_lock(&lock);
    while (!exiting && (freeing || has_orphans || any_is_of_stream())) {
        if (!freeing && pthread_cond_clockwait(&wanted, &lock, CLOCK_MONOTONIC, &tick) == ETIMEDOUT) {
            freeing = true;
            retire_idle();
            tick = deadline_in(TICK_MS * 1000000L);
        }
        if (freeing)
            free_orphans();
        freeing = false;
        pthread_cond_broadcast(&freed);
    }
    has_thread = freeing = false;
    pthread_cond_broadcast(&freed);
    pthread_mutex_unlock(&lock);
    return unused;
}

static bool start_freeing(void) {
    pthread_t thread;
    if (!has_thread && !exiting && start_quiet_thread(&thread, run_freeing, NULL) == 0) {
        pthread_detach(thread);
        has_thread = true;
    }
    return has_thread && !exiting;
}

static void await_freeing(long milliseconds) {
    struct timespec end = deadline_in(milliseconds * 1000000);
    while (freeing && pthread_cond_clockwait(&freed, &lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
}

// Registered while HIP runs, it comes before HIP's own destructors. It takes the lock itself.
static void finish_freeing(void) {
    if (owning_process != getpid())
        return;
    pthread_mutex_lock(&lock);
    exiting = true;
    await_freeing(EXIT_PATIENCE_MS);
    pthread_mutex_unlock(&lock);
}

// The caller gives the thread a moment, in which an idle device has its memory back.
void held_memory_collect(void) {
    if (!has_orphans || owning_process != getpid())
        return;
    pthread_mutex_lock(&lock);
    if (!freeing && start_freeing()) {
        freeing = true;
        pthread_cond_signal(&wanted);
        await_freeing(CALL_PATIENCE_MS);
    }
    pthread_mutex_unlock(&lock);
}

void held_memory_trim(void) {
    pthread_mutex_lock(&lock);
    for (struct held_memory *entry = entries; entry; entry = entry->next)
        if (is_of_stream(entry) && !entry->is_in_use)
            held_memory_drop(entry);
    pthread_mutex_unlock(&lock);
    held_memory_collect();
}

// The thread must be out of this device's hipFree before HIP frees the same memory. That waits for no more than the
// reset itself does.
void held_memory_forget(int device) {
    if (owning_process != getpid())
        return;
    pthread_mutex_lock(&lock);
    for (struct held_memory *entry = entries; entry; entry = entry->next) {
        if (entry->made_at.device != device)
            continue;
        entry->memory = NULL;
        entry->size = 0;
        if (is_of_stream(entry))
            held_memory_drop(entry);
    }
    while (awaited_device == device)
        pthread_cond_wait(&freed, &lock);
    pthread_mutex_unlock(&lock);
}

// ---- Making and sharing

hipError_t held_memory_make(const struct position *position, size_t size, struct held_memory **made) {
    static uint64_t serials;
    void *memory;
    struct held_memory *entry = malloc(sizeof *entry);
    hipError_t error = entry ? HIP(hipMalloc)(&memory, size) : hipErrorOutOfMemory;
    if (error != hipSuccess) {
        free(entry);
        return error;
    }
    if (!atomic_exchange(&owning_process, getpid()))
        atexit(finish_freeing);
    pthread_mutex_lock(&lock);
    *entry = (struct held_memory){.next = entries,
                                  .serial = ++serials,
                                  .memory = memory,
                                  .size = size,
                                  .made_at = *position,
                                  .is_in_use = true,
                                  .holds = 1};
    entries = entry;
    if (!position->graph)
        start_freeing();
    pthread_mutex_unlock(&lock);
    if (position->graph)
        error = held_memory_give(entry, position->graph);
    *made = error == hipSuccess ? entry : NULL;
    return error;
}

void held_memory_put_back(struct held_memory *held) {
    pthread_mutex_lock(&lock);
    held->is_in_use = false;
    pthread_mutex_unlock(&lock);
}

// A graph's edges do not order its work against that of another launch, instance, clone or parent. So it shares memory
// only for one recipe: uses that overlap in time then read the same inputs, and write the same bytes.
//
// A stream's handle can come again, but hipStreamDestroy has then waited for the earlier stream.
static bool would_do(const struct held_memory *entry, const struct position *position, size_t size) {
    const struct position *made_at = &entry->made_at;
    if (!entry->holds || entry->is_in_use || entry->size < size || made_at->device != position->device ||
        made_at->graph != position->graph)
        return false;
    if (position->graph)
        return made_at->capture == position->capture &&
               !memcmp(&made_at->recipe, &position->recipe, sizeof(struct recipe));
    return made_at->stream == position->stream &&
           (position->stream != hipStreamPerThread || pthread_equal(made_at->thread, position->thread));
}

// Takes the smallest, so that a larger one can retire.
struct held_memory *held_memory_reuse(const struct position *position, size_t size) {
    struct held_memory *best = NULL;
    pthread_mutex_lock(&lock);
    for (struct held_memory *entry = entries; entry; entry = entry->next)
        if (would_do(entry, position, size) && (!best || entry->size < best->size))
            best = entry;
    if (best) {
        best->is_in_use = true;
        best->idle_ticks = 0;
    }
    pthread_mutex_unlock(&lock);
    return best;
}
