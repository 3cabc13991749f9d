// The GPU writes a dispatch's times into its completion signal. A packet with none is lent one. A packet that has one
// keeps it, and the times are collected before its owner can reset or destroy it. So nothing waits for the timeline.
#include "shim/hsa/timeline.h"

#include <stdlib.h>
#include <string.h>

#include "shim/at_exit.h"
#include "shim/hsa/dispatch.h"
#include "shim/hsa/timeline_json.h"
#include "shim/log.h"

enum { MOST_EVENTS = 1 << 20, MOST_SPARE_SIGNALS = 256 };

struct event {
    struct timed_launch launch;
    hsa_signal_t signal; // until the times have been collected
    bool lent;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct event *events; // room for MOST_EVENTS, of which only the used pages are real
static size_t event_count, first_open;
static struct address_map events_by_signal;
static hsa_signal_t spare_signals[MOST_SPARE_SIGNALS];
static unsigned spare_count;
static uint64_t ticks_per_second;

static bool has_ended(const struct event *event) { return HSA(hsa_signal_load_scacquire)(event->signal) <= 0; }

// A lent signal that the GPU may still write is never reused.
static void close_event(struct event *event) {
    if (!event || !event->signal.handle)
        return;
    hsa_amd_profiling_dispatch_time_t time = {0};
    bool ended = has_ended(event);
    if (ended && !HSA(hsa_amd_profiling_get_dispatch_time)(gpus[event->launch.gpu].chip->agent, event->signal, &time) &&
        time.start && time.end >= time.start) {
        event->launch.start = time.start;
        event->launch.end = time.end;
    }
    if (!event->lent)
        address_map_remove(&events_by_signal, event->signal.handle);
    else if (ended && spare_count < MOST_SPARE_SIGNALS)
        spare_signals[spare_count++] = event->signal;
    else if (ended)
        HSA(hsa_signal_destroy)(event->signal);
    event->signal.handle = 0;
}

static void close_events(bool all) {
    for (; first_open < event_count; first_open++) {
        struct event *event = &events[first_open];
        if (!all && event->signal.handle && !has_ended(event))
            break;
        close_event(event);
    }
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

// The copy outlives the kernel's module.
static const char *lasting_name(struct kernel *kernel) {
    if (kernel && !kernel->timeline_name)
        kernel->timeline_name = strdup(kernel_name(kernel));
    return kernel && kernel->timeline_name ? kernel->timeline_name : kernel_name(NULL);
}

void timeline_record(struct queue *queue, struct kernel *kernel, hsa_kernel_dispatch_packet_t *packet,
                     uint32_t lds_size) {
    pthread_mutex_lock(&lock);
    close_events(false);
    if (events && event_count < MOST_EVENTS) {
        struct event *event = &events[event_count++];
        event->launch = (struct timed_launch){
            .name = lasting_name(kernel),
            .queue_serial = queue->serial,
            .lds_size = lds_size,
            .gpu = queue->gpu ? queue->gpu->index : queue->chip->index,
            .rewritten = kernel && packet->kernel_object != kernel->handle,
            .refused = !is_dispatch(packet),
        };
        HSA(hsa_system_get_info)(HSA_SYSTEM_INFO_TIMESTAMP, &event->launch.start);
        if (!event->launch.refused)
            watch(event, packet);
    } else {
        log_warn_once("the timeline is full: it keeps the first %zu launches", event_count);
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

static const struct timed_launch *launch_at(size_t index) { return &events[index].launch; }

static void write_timeline(void) {
    struct text json = {0};
    pthread_mutex_lock(&lock);
    close_events(true);
    timeline_json(&json, launch_at, event_count, ticks_per_second);
    pthread_mutex_unlock(&lock);
    write_at_exit("timeline", settings()->timeline, &json);
}

void timeline_start(void) {
    if (!settings()->timeline || HSA(hsa_system_get_info)(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &ticks_per_second))
        return;
    if (!events && ticks_per_second)
        events = calloc(MOST_EVENTS, sizeof *events);
    HSA_INSTALL(hsa_signal_store_relaxed);
    HSA_INSTALL(hsa_signal_store_screlease);
    HSA_INSTALL(hsa_signal_silent_store_relaxed);
    HSA_INSTALL(hsa_signal_silent_store_screlease);
    HSA_INSTALL(hsa_signal_destroy);
    at_own_exit(write_timeline);
}

void timeline_stop(void) {
    pthread_mutex_lock(&lock);
    close_events(true);
    while (spare_count)
        HSA(hsa_signal_destroy)(spare_signals[--spare_count]);
    pthread_mutex_unlock(&lock);
}
