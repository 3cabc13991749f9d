// Holds the copies that wait, and runs a thread that submits each when its dependencies are met.
//
// Many of HIP's signals raise no interrupt, so the thread polls. ROCr's own thread for signals would not do: it runs
// the program's callbacks, which may wait for a copy.
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "shim/hip_library.h"
#include "shim/hsa/copies.h"
#include "shim/hsa/table.h"
#include "shim/thread.h"

// Each pause is a part of the time since a copy last came or went. On a busy host, a thread that sleeps gets a core
// back sooner than one that spins.
enum { PAUSE_DIVISOR = 16, SHORTEST_PAUSE_NS = 10000, LONGEST_PAUSE_NS = 500000, SLACK_NS = 1000 };
enum { SECOND_NS = 1000000000 };

struct held_copy {
    struct held_copy *next;
    struct copy copy; // owns its batch
    uint32_t unmet;   // how many of the first dependencies have yet to be seen at 0
    hsa_signal_t dependencies[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct held_copy *arrivals, **arrivals_end = &arrivals; // oldest first
static pthread_t watcher;
static _Atomic pid_t watched_process; // 0 while there is no watcher, or it is to stop

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static uint32_t count_unmet(uint32_t count, const hsa_signal_t *dependencies) {
    while (count && !HSA(hsa_signal_load_scacquire)(dependencies[count - 1]))
        count--;
    return count;
}

static void free_held(struct held_copy *entry) {
    free((void *)entry->copy.batch);
    free(entry);
}

// Returns the end of the list.
static struct held_copy **submit_ready(struct held_copy **link, int64_t *last_change) {
    for (struct held_copy *entry; (entry = *link);) {
        if ((entry->unmet = count_unmet(entry->unmet, entry->dependencies))) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        copy_submit_late(&entry->copy);
        free_held(entry);
        *last_change = now();
    }
    return link;
}

static void pause_for(int64_t length) {
    length = length > SHORTEST_PAUSE_NS ? length : SHORTEST_PAUSE_NS;
    int64_t until = now() + (length < LONGEST_PAUSE_NS ? length : LONGEST_PAUSE_NS);
    pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &(struct timespec){until / SECOND_NS, until % SECOND_NS});
}

// Its list is its own, so that a long one keeps no caller waiting for the lock.
static void *watch(void *unused) {
    prctl(PR_SET_TIMERSLACK, (unsigned long)SLACK_NS);
    struct held_copy *held = NULL;
    int64_t last_change = 0;
    for (bool goes_on = true; goes_on;) {
        struct held_copy **end = submit_ready(&held, &last_change);
        pthread_mutex_lock(&lock);
        if (!arrivals && watched_process && held)
            pause_for((now() - last_change) / PAUSE_DIVISOR);
        else if (!arrivals && watched_process)
            pthread_cond_wait(&changed, &lock);
        if ((*end = arrivals))
            last_change = now();
        arrivals = NULL;
        arrivals_end = &arrivals;
        goes_on = watched_process;
        pthread_mutex_unlock(&lock);
    }
    for (struct held_copy *entry; (entry = held); free_held(entry))
        held = entry->next;
    return unused;
}

static bool hold(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies) {
    struct held_copy *entry = malloc(sizeof *entry + count * sizeof *dependencies);
    if (!entry)
        return false;
    *entry = (struct held_copy){.copy = *copy, .unmet = count};
    memcpy(entry->dependencies, dependencies, count * sizeof *dependencies);
    bool is_whole = !copy->batch || (entry->copy.batch = batch_duplicate(copy->batch, copy->size, true));
    pthread_mutex_lock(&lock);
    if (is_whole && !watched_process && !start_quiet_thread(&watcher, watch, NULL))
        watched_process = getpid();
    bool is_held = is_whole && watched_process;
    if (is_held) {
        *arrivals_end = entry;
        arrivals_end = &entry->next;
    }
    pthread_mutex_unlock(&lock);
    if (is_held)
        pthread_cond_signal(&changed);
    else
        free_held(entry);
    return is_held;
}

// A copy that ROCr rejects gets its answer, and one that cannot be held waits in ROCr's queue after all.
hsa_status_t copy_hold_or_submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies) {
    if (count && dependencies && copy_may_be_late(copy) &&
        copy_check(copy, count, dependencies) == HSA_STATUS_SUCCESS) {
        if (!hip_errors.late_refusals)
            hip_watch_late_refusals();
        uint32_t unmet = count_unmet(count, dependencies);
        if (unmet && hold(copy, unmet, dependencies))
            return HSA_STATUS_SUCCESS;
    }
    return copy_submit(copy, count, dependencies);
}

// A forked child has no watcher, and may have inherited the lock held.
void held_copies_stop(void) {
    if (watched_process != getpid())
        return;
    pthread_mutex_lock(&lock);
    watched_process = 0;
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&changed);
    pthread_join(watcher, NULL);
}
