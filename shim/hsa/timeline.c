// The GPU writes a dispatch's times into its completion signal. A packet with none is lent one. A packet that has one
// keeps it, and the times are collected before its owner can reset or destroy it. So nothing waits for the timeline.
#include "shim/hsa/timeline.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/at_exit.h"
#include "shim/hsa/dispatch.h"
#include "shim/hsa/timeline_file.h"
#include "shim/log.h"

enum { MOST_WAITING = 1 << 17, MOST_SPARE_SIGNALS = 256 };

struct event {
    struct open_launch open; // first, so that its `next` leads to an event
    hsa_signal_t signal;     // until the times have been collected
    bool lent;
};

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct open_launch *oldest, **end = &oldest; // not yet in the file, in the order of their submission
static struct open_launch *spare_events;
static size_t waiting;
static struct address_map events_by_signal;
static hsa_signal_t spare_signals[MOST_SPARE_SIGNALS];
static unsigned spare_count;

static bool has_ended(const struct event *event) { return HSA(hsa_signal_load_scacquire)(event->signal) <= 0; }

// A lent signal that the GPU may still write is never reused.
static void close_event(struct event *event) {
    if (!event || !event->signal.handle)
        return;
    hsa_amd_profiling_dispatch_time_t time = {0};
    bool ended = has_ended(event);
    if (ended &&
        !HSA(hsa_amd_profiling_get_dispatch_time)(gpus[event->open.launch.gpu].chip->agent, event->signal, &time) &&
        time.start && time.end >= time.start) {
        event->open.launch.start = time.start;
        event->open.launch.end = time.end;
    }
    if (!event->lent)
        address_map_remove(&events_by_signal, event->signal.handle);
    else if (ended && spare_count < MOST_SPARE_SIGNALS)
        spare_signals[spare_count++] = event->signal;
    else if (ended)
        HSA(hsa_signal_destroy)(event->signal);
    event->signal.handle = 0;
}

static void enqueue(struct open_launch *open) {
    open->next = NULL;
    *end = open;
    end = &open->next;
    waiting++;
}

static struct open_launch *dequeue(void) {
    struct open_launch *open = oldest;
    if (!(oldest = open->next))
        end = &oldest;
    waiting--;
    return open;
}

// A kernel that runs on and on must not keep all later launches in memory, so in the end they pass it.
static void file_events(bool all) {
    if (waiting > MOST_WAITING && ((struct event *)oldest)->signal.handle && !has_ended((struct event *)oldest))
        enqueue(dequeue());
    while (oldest && (all || !((struct event *)oldest)->signal.handle || has_ended((struct event *)oldest))) {
        struct open_launch *open = dequeue();
        close_event((struct event *)open);
        timeline_file_add(&open->launch);
        open->next = spare_events;
        spare_events = open;
    }
}

static struct event *new_event(void) {
    struct open_launch *spare = spare_events;
    if (spare)
        spare_events = spare->next;
    return spare ? (struct event *)spare : calloc(1, sizeof(struct event));
}

static hsa_signal_t lend_signal(void) {
    hsa_signal_t signal = {0};
    if (spare_count)
        HSA(hsa_signal_store_relaxed)(signal = spare_signals[--spare_count], 1);
    else
        HSA(hsa_amd_signal_create)(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal);
    return signal;
}

static void watch(struct event *event, hsa_kernel_dispatch_packet_t *packet) {
    hsa_signal_t own = {packet->completion_signal.handle & ~(uint64_t)SIGNAL_HINT_BITS};
    event->lent = !own.handle;
    if (event->lent) {
        event->signal = packet->completion_signal = lend_signal();
        return;
    }
    close_event(address_map_get(&events_by_signal, own.handle));
    if (address_map_put(&events_by_signal, own.handle, event))
        event->signal = own;
}

static int compare_names(const void *left, const void *right) { return strcmp(left, right); }

// The copy outlives the kernel's module, and serves it again when it is loaded anew.
static const char *lasting_name(struct kernel *kernel) {
    static void *names;
    if (kernel && !kernel->timeline_name) {
        char *copy = strdup(kernel_name(kernel)), **kept = copy ? (char **)tsearch(copy, &names, compare_names) : NULL;
        kernel->timeline_name = kept ? *kept : NULL;
        if (kernel->timeline_name != copy)
            free(copy);
    }
    return kernel && kernel->timeline_name ? kernel->timeline_name : kernel_name(NULL);
}

void timeline_record(struct queue *queue, struct kernel *kernel, hsa_kernel_dispatch_packet_t *packet,
                     uint32_t lds_size) {
    pthread_mutex_lock(&lock);
    file_events(false);
    struct event *event = new_event();
    if (event) {
        event->open.launch = (struct timed_launch){
            .name = lasting_name(kernel),
            .queue_serial = queue->serial,
            .lds_size = lds_size,
            .gpu = queue->gpu ? queue->gpu->index : queue->chip->index,
            .rewritten = kernel && packet->kernel_object != kernel->handle,
            .refused = !is_dispatch(packet),
        };
        HSA(hsa_system_get_info)(HSA_SYSTEM_INFO_TIMESTAMP, &event->open.launch.start);
        if (!event->open.launch.refused)
            watch(event, packet);
        enqueue(&event->open);
        timeline_file_update(oldest);
    } else {
        log_warn_once("the timeline lacks launches, since memory ran out");
    }
    pthread_mutex_unlock(&lock);
}

static void collect(hsa_signal_t signal) {
    if (!address_map_get(&events_by_signal, signal.handle))
        return;
    pthread_mutex_lock(&lock);
    close_event(address_map_get(&events_by_signal, signal.handle));
    pthread_mutex_unlock(&lock);
}

#define RESET(name)                                                                                                    \
    HSA_HOOK(void, name, (hsa_signal_t signal, hsa_signal_value_t value)) {                                            \
        collect(signal);                                                                                               \
        HSA_NEXT(name)(signal, value);                                                                                 \
    }
RESET(hsa_signal_store_relaxed)
RESET(hsa_signal_store_screlease)
RESET(hsa_signal_silent_store_relaxed)
RESET(hsa_signal_silent_store_screlease)

HSA_HOOK(hsa_status_t, hsa_signal_destroy, (hsa_signal_t signal)) {
    collect(signal);
    return HSA_NEXT(hsa_signal_destroy)(signal);
}

static void end_timeline(void) {
    if (!lock_at_exit(&lock))
        return;
    file_events(true);
    timeline_file_close();
    pthread_mutex_unlock(&lock);
}

void timeline_start(void) {
    static pid_t started_in;
    uint64_t ticks_per_second = 0;
    if (!settings()->timeline || HSA(hsa_system_get_info)(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &ticks_per_second) ||
        !ticks_per_second)
        return;
    pthread_mutex_lock(&lock);
    if (started_in != getpid())
        timeline_file_open(settings()->timeline, ticks_per_second);
    started_in = getpid();
    pthread_mutex_unlock(&lock);
    HSA_INSTALL(hsa_signal_store_relaxed);
    HSA_INSTALL(hsa_signal_store_screlease);
    HSA_INSTALL(hsa_signal_silent_store_relaxed);
    HSA_INSTALL(hsa_signal_silent_store_screlease);
    HSA_INSTALL(hsa_signal_destroy);
    at_own_exit(end_timeline);
}

void timeline_stop(void) {
    pthread_mutex_lock(&lock);
    file_events(true);
    if (is_own_process())
        timeline_file_flush();
    while (spare_count)
        HSA(hsa_signal_destroy)(spare_signals[--spare_count]);
    pthread_mutex_unlock(&lock);
}
