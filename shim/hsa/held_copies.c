// Holds the copies that wait, and submits each when its turn has come.
//
// Many of HIP's signals raise no interrupt, so someone must poll: a thread of the program's that spins in a wait
// anyway, or else the watcher. ROCr's own thread for signals would not do: it runs the program's callbacks, which may
// wait for a copy.
#include <stdlib.h>
#include <sys/prctl.h>

#include "common/clock.h"
#include "shim/hip_library.h"
#include "shim/hsa/copies.h"
#include "shim/hsa/table.h"
#include "shim/thread.h"

// Each pause is a part of the time since a copy last came or went. On a busy host, a thread that sleeps gets a core
// back sooner than one that spins.
enum { PAUSE_DIVISOR = 64, SHORTEST_PAUSE_NS = 10000, LONGEST_PAUSE_NS = 250000, SLACK_NS = 1000 };
enum { RECENT_STARTS = 16 };

struct held_copy {
    struct held_copy *next;
    struct copy copy; // owns its batch
    uint32_t unmet;
    hsa_signal_t dependencies[]; // those that have yet to be seen at 0
};

atomic_size_t held_copy_count; // a copy counts until ROCr has it

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct held_copy *_Atomic arrivals, *last_arrival; // oldest first
static pthread_t watcher;
static atomic_bool is_watching;
static bool profiling_lingers;

// The long list has a lock of its own, which is taken first, so that it keeps no new copy waiting.
static pthread_mutex_t release_lock = PTHREAD_MUTEX_INITIALIZER;
static struct held_copy *held, **held_end = &held;
static THREAD_LOCAL bool is_releasing; // a tool below the shim may call back
static atomic_int contenders, attendants;
static _Atomic uint64_t last_change;

// ROCr reads this switch when it is handed a copy, and HIP has it on only during the call. So it stays on for the held.
HSA_HOOK(hsa_status_t, hsa_amd_profiling_async_copy_enable, (bool enable)) {
    pthread_mutex_lock(&lock);
    profiling_lingers = !enable && held_copy_count;
    hsa_status_t status =
        profiling_lingers ? HSA_STATUS_SUCCESS : HSA_NEXT(hsa_amd_profiling_async_copy_enable)(enable);
    pthread_mutex_unlock(&lock);
    return status;
}

static void free_held(struct held_copy *entry) {
    free((void *)entry->copy.batch);
    free(entry);
}

static void forget_first(struct held_copy **link) {
    struct held_copy *entry = *link;
    if (!(*link = entry->next))
        held_end = link;
    free_held(entry);
    last_change = host_clock_ns();
    pthread_mutex_lock(&lock);
    if (!--held_copy_count && profiling_lingers) {
        profiling_lingers = false;
        HSA_NEXT(hsa_amd_profiling_async_copy_enable)(false);
    }
    pthread_mutex_unlock(&lock);
}

static void take_arrivals(void) {
    if (!arrivals)
        return;
    pthread_mutex_lock(&lock);
    *held_end = arrivals;
    held_end = &last_arrival->next;
    arrivals = NULL;
    pthread_mutex_unlock(&lock);
}

// A signal that has been seen at 0 is never read again, since its owner may reuse it.
static uint32_t keep_unmet(uint32_t count, const hsa_signal_t *dependencies, hsa_signal_t *unmet) {
    uint32_t kept = 0;
    for (uint32_t index = 0; index < count; index++)
        if (HSA(hsa_signal_load_scacquire)(dependencies[index]))
            unmet[kept++] = dependencies[index];
    return kept;
}

static bool are_among(uint32_t count, const hsa_signal_t *signals, const hsa_signal_t started[RECENT_STARTS]) {
    unsigned place = 0;
    for (uint32_t index = 0; index < count && place < RECENT_STARTS; index++)
        for (place = 0; place < RECENT_STARTS && started[place].handle != signals[index].handle;)
            place++;
    return place < RECENT_STARTS;
}

// A copy that waits only for those which this pass has started follows them at once, as they are sure to end.
static void submit_ready(void) {
    hsa_signal_t started[RECENT_STARTS] = {0};
    unsigned starts = 0;
    for (struct held_copy **link = &held, *entry; (entry = *link);) {
        const struct copy *copy = &entry->copy;
        uint32_t unmet = entry->unmet = keep_unmet(entry->unmet, entry->dependencies, entry->dependencies);
        bool may_go = !unmet || (starts && !copy->batch && are_among(unmet, entry->dependencies, started));
        bool clears_signal = may_go && !copy->batch && HSA(hsa_signal_load_scacquire)(copy->done) == 1;
        if (!may_go || (unmet && copy_submit(copy, unmet, entry->dependencies) != HSA_STATUS_SUCCESS)) {
            link = &entry->next;
            continue;
        }
        if ((unmet || copy_submit_late(copy)) && clears_signal)
            started[starts++ % RECENT_STARTS] = copy->done;
        forget_first(link);
    }
}

// The caller holds the release lock.
static void release(void) {
    is_releasing = true;
    take_arrivals();
    submit_ready();
    is_releasing = false;
}

static void lock_ahead_of_pollers(void) {
    contenders++;
    pthread_mutex_lock(&release_lock);
    contenders--;
}

void held_copies_release(void) {
    if (!held_copy_count || is_releasing)
        return;
    lock_ahead_of_pollers();
    release();
    pthread_mutex_unlock(&release_lock);
}

void held_copies_try_release(void) {
    if (contenders || is_releasing || pthread_mutex_trylock(&release_lock))
        return;
    release();
    pthread_mutex_unlock(&release_lock);
}

void held_copies_attend(int change) {
    if (!(attendants += change) && held_copy_count)
        pthread_cond_signal(&changed);
}

bool held_copies_need(hsa_signal_t signal) {
    if (!held_copy_count || is_releasing)
        return false;
    lock_ahead_of_pollers();
    release();
    bool is_needed = false;
    for (const struct held_copy *entry = held; entry && !is_needed; entry = entry->next) {
        is_needed = copy_completes(&entry->copy, signal);
        for (uint32_t index = 0; index < entry->unmet; index++)
            is_needed |= entry->dependencies[index].handle == signal.handle;
    }
    pthread_mutex_unlock(&release_lock);
    return is_needed;
}

static void pause_watching(void) {
    uint64_t since = last_change, length = attendants ? LONGEST_PAUSE_NS : (host_clock_ns() - since) / PAUSE_DIVISOR;
    length = length > SHORTEST_PAUSE_NS ? length : SHORTEST_PAUSE_NS;
    struct timespec until = deadline_in(length < LONGEST_PAUSE_NS ? length : LONGEST_PAUSE_NS);
    pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &until);
}

static void *watch(void *unused) {
    prctl(PR_SET_TIMERSLACK, (unsigned long)SLACK_NS);
    while (is_watching) {
        held_copies_try_release();
        pthread_mutex_lock(&lock);
        if (is_watching && held_copy_count)
            pause_watching();
        else if (is_watching)
            pthread_cond_wait(&changed, &lock);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static bool add_arrival(struct held_copy *entry) {
    pthread_mutex_lock(&lock);
    if (!atomic_exchange(&is_watching, true) && start_quiet_thread(&watcher, watch, NULL))
        is_watching = false;
    bool is_held = is_watching;
    if (is_held) {
        if (arrivals)
            last_arrival->next = entry;
        else
            arrivals = entry;
        last_arrival = entry;
        last_change = host_clock_ns();
        held_copy_count++;
    }
    pthread_mutex_unlock(&lock);
    if (is_held)
        pthread_cond_signal(&changed);
    return is_held;
}

// False if it need not wait, or cannot be held.
static bool hold(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies) {
    struct held_copy *entry = malloc(sizeof *entry + count * sizeof *dependencies);
    if (!entry)
        return false;
    *entry = (struct held_copy){.copy = *copy, .unmet = keep_unmet(count, dependencies, entry->dependencies)};
    entry->copy.batch = copy->batch && entry->unmet ? batch_duplicate(copy->batch, copy->size, true) : NULL;
    if (entry->unmet && !entry->copy.batch == !copy->batch && add_arrival(entry))
        return true;
    free_held(entry);
    return false;
}

// While one copy is held, no later one may wait in ROCr: it could stand in the way of the very copy that it waits for.
hsa_status_t copy_hold_or_submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies) {
    if (count && dependencies && copy_is_sound(copy, count, dependencies) &&
        (held_copy_count || (copy_has_pieces(copy) && !copy_has_own_queue(copy)))) {
        if (!hip_errors.late_refusals)
            hip_watch_late_refusals();
        if (hold(copy, count, dependencies))
            return HSA_STATUS_SUCCESS;
    }
    return copy_submit(copy, count, dependencies);
}

// A forked child has no watcher and no queues, and may have inherited the locks held.
static void start_afresh(void) {
    lock = release_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    arrivals = held = NULL;
    held_end = &held;
    held_copy_count = contenders = attendants = 0;
    is_watching = profiling_lingers = false;
}

void held_copies_start(void) {
    static atomic_flag has_started = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_started))
        pthread_atfork(NULL, NULL, start_afresh);
    HSA_INSTALL(hsa_amd_profiling_async_copy_enable);
}

void held_copies_stop(void) {
    pthread_mutex_lock(&lock);
    bool was_watching = atomic_exchange(&is_watching, false);
    pthread_mutex_unlock(&lock);
    if (!was_watching)
        return;
    pthread_cond_signal(&changed);
    pthread_join(watcher, NULL);
    lock_ahead_of_pollers();
    for (take_arrivals(); held;)
        forget_first(&held);
    pthread_mutex_unlock(&release_lock);
}
