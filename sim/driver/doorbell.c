// The thread that notices new packets.
//
// A doorbell is a plain store to a page. While packets keep coming, the thread polls the queues. Once they stop, it
// drops the doorbell pages, registers them with userfaultfd and sleeps, so the next store wakes it. Where the system
// forbids userfaultfd, and while a barrier waits for a signal, it polls with growing pauses instead.
#include "sim/driver/doorbell.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/driver/queues.h"

#define SHORTEST_PAUSE_NS 20000L
#define LINGER_PAUSE_NS 160000L // the longest pause before the doorbells are armed
#define BARRIER_PAUSE_NS 2000000L
#define UNARMED_PAUSE_NS 10000000L
#define USER_FAULTS_ONLY 1 // needs no privilege, from Linux 5.11 on

enum watch { WATCH_CLOSELY, WATCH_RARELY, WATCH_DOORBELLS_ONLY };

static struct {
    pthread_mutex_t lock;
    bool started;
    int faults, wakeups;
    struct uffdio_range pages[MAX_GPUS];
    _Atomic enum watch watch;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

void doorbell_reset_after_fork(void) {
    if (state.started) {
        close(state.faults);
        close(state.wakeups);
    }
    state = (__typeof__(state)){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void wake_if(enum watch expected) {
    if (atomic_load(&state.watch) == expected && atomic_compare_exchange_strong(&state.watch, &expected, WATCH_CLOSELY))
        eventfd_write(state.wakeups, 1);
}

void doorbell_poll_needed(void) { wake_if(WATCH_DOORBELLS_ONLY); }
void doorbell_hint(void) { wake_if(WATCH_RARELY); }

void doorbell_mapped(off_t offset, void *address, size_t length) {
    pthread_mutex_lock(&state.lock);
    for (unsigned i = 0; i < machine()->count; i++)
        if ((uint64_t)offset == doorbell_mmap_offset(&machine()->devices[i]))
            state.pages[i] = (struct uffdio_range){(uintptr_t)address, length};
    pthread_mutex_unlock(&state.lock);
    doorbell_poll_needed();
}

void doorbell_memory_freed(uint64_t address, uint64_t size) {
    pthread_mutex_lock(&state.lock);
    for (unsigned i = 0; i < MAX_GPUS; i++)
        if (state.pages[i].start - address < size)
            state.pages[i] = (struct uffdio_range){0};
    pthread_mutex_unlock(&state.lock);
}

// Unregistering also lets the threads go on that rang.
static void disarm(void) {
    pthread_mutex_lock(&state.lock);
    for (struct uffdio_range *pages = state.pages; pages < state.pages + MAX_GPUS; pages++)
        if (pages->len)
            ioctl(state.faults, UFFDIO_UNREGISTER, pages);
    pthread_mutex_unlock(&state.lock);
}

static bool arm(void) {
    bool armed = true;
    pthread_mutex_lock(&state.lock);
    for (struct uffdio_range *pages = state.pages; armed && pages < state.pages + MAX_GPUS; pages++) {
        struct uffdio_register request = {.range = *pages, .mode = UFFDIO_REGISTER_MODE_MISSING};
        armed = !pages->len || (ioctl(state.faults, UFFDIO_REGISTER, &request) == 0 &&
                                madvise((void *)pages->start, pages->len, MADV_DONTNEED) == 0);
    }
    pthread_mutex_unlock(&state.lock);
    return armed;
}

// Returns whether something cut the pause short. A negative pause has no end.
static bool pause_for(long nanoseconds) {
    struct pollfd sources[] = {{.fd = state.wakeups, .events = POLLIN}, {.fd = state.faults, .events = POLLIN}};
    int ready = ppoll(sources, 2, nanoseconds < 0 ? NULL : &(struct timespec){.tv_nsec = nanoseconds}, NULL);
    if (sources[0].revents)
        eventfd_read(state.wakeups, &(eventfd_t){0});
    return ready > 0;
}

// Returns once there may be something to do. Each look at the queues follows the change of `watch` and the arming, so
// that what came before either is not missed.
static void sleep_while_quiet(void) {
    long pause = LINGER_PAUSE_NS;
    bool armed = false;
    for (;;) {
        atomic_store(&state.watch, WATCH_DOORBELLS_ONLY);
        armed = armed || (state.faults >= 0 && arm());
        struct queue_activity activity = queues_advance();
        if (activity.progressed)
            break;
        if (armed && !activity.polling) {
            pause_for(-1);
            break;
        }
        atomic_store(&state.watch, WATCH_RARELY);
        long longest = activity.polling ? BARRIER_PAUSE_NS : UNARMED_PAUSE_NS;
        pause = pause + pause / 4 < longest ? pause + pause / 4 : longest;
        if (pause_for(pause))
            break;
    }
    atomic_store(&state.watch, WATCH_CLOSELY);
    if (state.faults >= 0)
        disarm();
}

static void *watch_queues(void *unused) {
    prctl(PR_SET_TIMERSLACK, SHORTEST_PAUSE_NS / 4);
    for (long pause = SHORTEST_PAUSE_NS;;) {
        if (queues_advance().progressed)
            pause = SHORTEST_PAUSE_NS;
        if (pause <= LINGER_PAUSE_NS) {
            pause_for(pause);
            pause *= 2;
        } else {
            sleep_while_quiet();
            pause = SHORTEST_PAUSE_NS;
        }
    }
    return unused;
}

static int open_userfaultfd(void) {
    int descriptor = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_FAULTS_ONLY);
    if (descriptor < 0)
        descriptor = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (descriptor >= 0 && ioctl(descriptor, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) != 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

int doorbell_start(void) {
    int error = 0;
    pthread_mutex_lock(&state.lock);
    if (!state.started) {
        state.faults = open_userfaultfd();
        state.wakeups = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        error = state.wakeups < 0 ? errno : sim_start_thread("rocsim-queues", watch_queues, NULL);
        state.started = error == 0;
        if (error) {
            close(state.faults);
            close(state.wakeups);
        }
    }
    pthread_mutex_unlock(&state.lock);
    return -error;
}
