// KFD's events. As in the kernel, setting one wakes every thread that waits on it, and an auto-reset event stays set
// only if nobody was waiting. An event's age counts its settings, so a waiter can tell that it has missed one.
#include "sim/driver/events.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "sim/driver/buffers.h"
#include "sim/driver/doorbell.h"

#define MAX_EVENTS KFD_SIGNAL_EVENT_LIMIT
#define EMPTY_MAILBOX UINT64_MAX
#define WAIT_FOREVER UINT32_MAX

struct waiter {
    pthread_cond_t woken;
    uint32_t missing; // how many more events must be set
    bool lost_event;
};

// One event of one waiter.
struct subscription {
    struct waiter *waiter;
    struct event *event; // NULL once it is off that event's list
    struct subscription *next;
    bool set;
};

struct event {
    bool used, set, auto_reset;
    uint32_t type;
    uint64_t age;
    struct subscription *subscriptions;
};

// An event's id is its index, and its slot in the page of mailboxes. Id 0 means none.
static struct {
    pthread_mutex_t lock;
    struct event events[MAX_EVENTS];
    uint32_t first_unused;
    struct storage *mailboxes;
    struct kfd_memory_fault memory_fault;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

void events_reset_after_fork(void) {
    memset(&state, 0, sizeof state);
    pthread_mutex_init(&state.lock, NULL);
}

static struct event *find(uint32_t id) { return id < MAX_EVENTS && state.events[id].used ? &state.events[id] : NULL; }

static void wake_subscribers(struct event *event, bool destroyed) {
    for (struct subscription *each = event->subscriptions; each; each = each->next) {
        struct waiter *waiter = each->waiter;
        each->event = NULL;
        each->set = true;
        waiter->lost_event |= destroyed;
        waiter->missing -= waiter->missing > 0;
        if (!waiter->missing || destroyed)
            pthread_cond_signal(&waiter->woken);
    }
    event->subscriptions = NULL;
}

static void set(struct event *event) {
    event->age++;
    event->set = !event->auto_reset || !event->subscriptions;
    wake_subscribers(event, false);
}

static void reset(struct event *event) { event->set = false; }

static void destroy(struct event *event) {
    uint32_t id = event - state.events;
    wake_subscribers(event, true);
    event->used = false;
    if (id < state.first_unused)
        state.first_unused = id;
}

static int apply(uint32_t id, void (*change)(struct event *)) {
    pthread_mutex_lock(&state.lock);
    struct event *event = find(id);
    if (event)
        change(event);
    pthread_mutex_unlock(&state.lock);
    return event ? 0 : -EINVAL;
}

void event_set(uint32_t id) { apply(id, set); }

// ROCr sets an event after it changes a signal that a barrier packet may be waiting for.
int kfd_set_event(void *arguments) {
    doorbell_hint();
    return apply(*(uint32_t *)arguments, set);
}

int kfd_reset_event(void *arguments) { return apply(*(uint32_t *)arguments, reset); }

int kfd_destroy_event(void *arguments) { return apply(*(uint32_t *)arguments, destroy); }

void events_report_memory_fault(const struct device *device, uint64_t address, bool read_only) {
    pthread_mutex_lock(&state.lock);
    state.memory_fault = (struct kfd_memory_fault){
        .not_present = !read_only,
        .read_only = read_only,
        .address = address & -PAGE_BYTES,
        .gpu_id = device->id,
    };
    for (struct event *event = state.events; event < state.events + MAX_EVENTS; event++)
        if (event->used && event->type == KFD_EVENT_MEMORY)
            set(event);
    pthread_mutex_unlock(&state.lock);
}

// M0 holds as few as 8 bits of the event's id. The kernel has written the event's mailbox too, and that is exact.
void dispatch_interrupt(const struct dispatch *dispatch, uint32_t m0) {
    (void)dispatch;
    pthread_mutex_lock(&state.lock);
    for (uint32_t id = m0 & 0xff; state.mailboxes && id < MAX_EVENTS; id += 0x100) {
        _Atomic uint64_t *mailbox = (_Atomic uint64_t *)state.mailboxes->host + id;
        if (find(id) && (atomic_exchange(mailbox, EMPTY_MAILBOX) != EMPTY_MAILBOX || id == m0))
            set(&state.events[id]);
    }
    pthread_mutex_unlock(&state.lock);
}

static int adopt_mailboxes(uint64_t handle) {
    struct storage *page = buffer_storage(handle);
    if (!page)
        return -EINVAL;
    if (!page->host || page->label.size < MAX_EVENTS * sizeof(uint64_t)) {
        storage_release(page);
        return -EINVAL;
    }
    memset(page->host, 0xff, MAX_EVENTS * sizeof(uint64_t));
    pthread_mutex_lock(&state.lock);
    struct storage *previous = state.mailboxes;
    state.mailboxes = page;
    pthread_mutex_unlock(&state.lock);
    if (previous)
        storage_release(previous);
    return 0;
}

int kfd_create_event(void *arguments) {
    struct kfd_create_event *request = arguments;
    if (request->page && adopt_mailboxes(request->page) != 0)
        return -EINVAL;
    pthread_mutex_lock(&state.lock);
    uint32_t id = state.first_unused ? state.first_unused : 1;
    while (find(id))
        id++;
    state.first_unused = id;
    if (id < MAX_EVENTS)
        state.events[id] =
            (struct event){.used = true, .auto_reset = request->auto_reset, .type = request->type, .age = 1};
    pthread_mutex_unlock(&state.lock);
    request->event_id = request->slot = request->trigger_data = id;
    request->page = request->type == KFD_EVENT_SIGNAL ? PAGE_BYTES : 0;
    return id < MAX_EVENTS ? 0 : -ENOSPC;
}

static void subscribe(struct subscription *subscription, struct waiter *waiter,
                      const struct kfd_awaited_event *awaited) {
    struct event *event = find(awaited->event_id);
    *subscription = (struct subscription){.waiter = waiter};
    if (!event) {
        waiter->lost_event = true;
    } else if (event->set || (event->type == KFD_EVENT_SIGNAL && awaited->age && awaited->age != event->age)) {
        event->set &= !event->auto_reset;
        subscription->set = true;
        waiter->missing -= waiter->missing > 0;
    } else {
        subscription->event = event;
        subscription->next = event->subscriptions;
        event->subscriptions = subscription;
    }
}

static void unsubscribe(struct subscription *subscription) {
    if (!subscription->event)
        return;
    struct subscription **link = &subscription->event->subscriptions;
    while (*link != subscription)
        link = &(*link)->next;
    *link = subscription->next;
}

static void describe(struct kfd_awaited_event *awaited) {
    const struct event *event = find(awaited->event_id);
    if (event && event->type == KFD_EVENT_MEMORY)
        awaited->memory_fault = state.memory_fault;
    else if (event && event->type == KFD_EVENT_SIGNAL && awaited->age)
        awaited->age = event->age;
}

static void sleep_until_woken(struct waiter *waiter, uint32_t timeout_ms) {
    uint64_t end = host_clock_ns() + timeout_ms * UINT64_C(1000000);
    struct timespec deadline = {.tv_sec = end / 1000000000, .tv_nsec = end % 1000000000};
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); // an ioctl is no cancellation point
    while (waiter->missing && !waiter->lost_event && timeout_ms)
        if (pthread_cond_clockwait(&waiter->woken, &state.lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT &&
            timeout_ms != WAIT_FOREVER)
            break;
    pthread_setcancelstate(cancel_state, NULL);
}

int kfd_wait_events(void *arguments) {
    struct kfd_wait_events *request = arguments;
    struct kfd_awaited_event *events = request->events;
    struct subscription *subscriptions = calloc(request->count + (size_t)1, sizeof *subscriptions);
    if (!subscriptions)
        return -ENOMEM;
    struct waiter waiter = {PTHREAD_COND_INITIALIZER, request->wait_for_all ? request->count : 1, false};
    doorbell_hint();

    pthread_mutex_lock(&state.lock);
    for (uint32_t i = 0; i < request->count; i++)
        subscribe(&subscriptions[i], &waiter, &events[i]);
    sleep_until_woken(&waiter, request->timeout_ms);
    for (uint32_t i = 0; i < request->count; i++) {
        unsubscribe(&subscriptions[i]);
        if (subscriptions[i].set && !waiter.missing)
            describe(&events[i]);
    }
    pthread_mutex_unlock(&state.lock);

    pthread_cond_destroy(&waiter.woken);
    free(subscriptions);
    request->result = waiter.lost_event ? KFD_WAIT_FAIL : waiter.missing ? KFD_WAIT_TIMEOUT : KFD_WAIT_COMPLETE;
    return waiter.lost_event ? -EIO : 0;
}
