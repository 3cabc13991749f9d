#include "shim/mosaic/job.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "shim/collectives/board.h"
#include "shim/thread.h"

struct job_page {
    pthread_mutex_t lock;
    _Atomic uint32_t wakeups; // a futex
    _Alignas(64) char contents[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct job *current; // a launch may still use an earlier one, so none is freed

EXPORTED void rocshim_mosaic_job(const char *name, int process, int process_count, const int *devices);
void rocshim_mosaic_job(const char *name, int process, int process_count, const int *devices) {
    if (!name || !devices || process < 0 || process >= process_count)
        return;
    pthread_mutex_lock(&lock);
    bool is_known = current && *name && !strcmp(name, current->name);
    struct job *job = is_known ? NULL : calloc(1, sizeof *job + process_count * sizeof *devices);
    if (job) {
        *job = (struct job){.process = process, .process_count = process_count, .descriptor = -1};
        snprintf(job->name, sizeof job->name, "%s", name);
        memcpy(job->devices, devices, process_count * sizeof *devices);
        current = job;
    }
    pthread_mutex_unlock(&lock);
}

static void *keep_door(void *context) {
    const struct job *job = context;
    struct pollfd door = {.fd = job->door.socket, .events = POLLIN};
    while (poll(&door, 1, -1) < 0 || door.revents == POLLIN)
        door_admit(&job->door, job->descriptor);
    return NULL;
}

// The first to come makes the page, and lets in no other before it is ready. Returns an errno.
static int map_page(struct job *job, size_t size) {
    int error = 0;
    while (*job->name && (error = door_enter(&job->door, job->name, &job->descriptor)) == EAGAIN)
        usleep(1000);
    bool is_first = !*job->name || job->door.is_open;
    if (error || (job->door.is_open && (error = posix_fallocate(job->descriptor, 0, (off_t)size))))
        return error;
    struct job_page *page = mmap(NULL, size, PROT_READ | PROT_WRITE,
                                 *job->name ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, job->descriptor, 0);
    if (page == MAP_FAILED)
        return errno;
    if (is_first)
        board_init_robust(&page->lock);
    pthread_t keeper;
    if (job->door.is_open && (error = start_quiet_thread(&keeper, keep_door, job) ?: pthread_detach(keeper))) {
        munmap(page, size);
        return error;
    }
    job->page = page;
    return 0;
}

struct job *job_enter(struct call *call, size_t size) {
    pthread_mutex_lock(&lock);
    struct job *job = current;
    int error = job && !job->page ? map_page(job, sizeof(struct job_page) + size) : 0;
    if (job && job->descriptor >= 0 && (error || !job->door.is_open)) {
        door_close(&job->door);
        close(job->descriptor);
        job->descriptor = -1;
    }
    pthread_mutex_unlock(&lock);
    if (!job)
        call_fail(call, "it reaches other GPUs, and rocshim's companion has not seen JAX start");
    else if (error)
        call_fail(call, "cannot share memory with the other ranks: %s", strerror(error));
    return error ? NULL : job;
}

void *job_lock(const struct job *job) {
    if (pthread_mutex_lock(&job->page->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&job->page->lock);
    return job->page->contents;
}

void job_unlock(const struct job *job) { pthread_mutex_unlock(&job->page->lock); }

void job_sleep(const struct job *job, uint64_t nanoseconds) {
    uint32_t wakeups = job->page->wakeups;
    job_unlock(job);
    syscall(SYS_futex, &job->page->wakeups, FUTEX_WAIT, wakeups, &(struct timespec){.tv_nsec = (long)nanoseconds}, NULL,
            0);
    job_lock(job);
}

void job_wake(const struct job *job) {
    job->page->wakeups++;
    syscall(SYS_futex, &job->page->wakeups, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

// Nothing is sent. A process that cannot be asked counts as present.
static bool holds_socket(const struct job *job, int process, const char *kind) {
    int probe = process == job->process ? -1 : socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return true;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s-%d-%s", job->name, process, kind);
    bool is_absent = connect(probe, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) &&
                     errno == ECONNREFUSED;
    close(probe);
    return !is_absent;
}

bool job_has(const struct job *job, int process) { return holds_socket(job, process, "member"); }

bool job_has_lost(const struct job *job, int process) { return !holds_socket(job, process, "alive"); }
