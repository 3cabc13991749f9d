/* The worker threads. Each joins the dispatches that still have workgroups to start, and takes turns between them. */
#include "sim/engine/job.h"
#include "sim/settings.h"

#include <fenv.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SPINNING_TURNS = 64, SHORTEST_NAP_NS = 20 * 1000, LONGEST_NAP_NS = 1000 * 1000 };

struct worker {
    struct territory territory;
    struct memory_port *port;
    struct fault_exit exit;
    uint64_t seen_changes;
    unsigned waiting_turns;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *open_jobs; /* oldest first */
    uint64_t opened_jobs;
    _Atomic uint64_t changes;
    unsigned workers, idle_workers;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static _Thread_local struct worker *this_worker;

static void finish_job(struct job *job) {
    struct dispatch *dispatch = job->dispatch;
    memory_dispatch_end(dispatch);
    kernel_release(job->kernel);
    free(job->plan.occupancy);
    free(job);
    dispatch_finished(dispatch);
}

static bool has_share(const struct worker *worker, const struct job *job) {
    const struct share *share = worker->territory.shares;
    while (share && share->job != job)
        share = share->next;
    return share != NULL;
}

/* A busy worker leaves a new job to an idle one, which is sure to wake for it. The pool's lock is held. */
static void join_jobs(struct worker *worker) {
    worker->seen_changes = pool.changes;
    for (struct job *job = pool.open_jobs; job; job = job->next) {
        bool left_to_idle = worker->territory.shares && !job->shares && pool.idle_workers;
        bool needless = !job->needs_all_workers && (left_to_idle || job->shares >= job->group_count);
        if (needless || has_share(worker, job) || !placement_serves(job, worker->territory.worker))
            continue;
        struct share *share = allocate_or_abort(sizeof *share);
        share_init(share, job, &worker->territory, worker->port, &worker->exit);
        share->next = worker->territory.shares;
        worker->territory.shares = share;
        job->shares++;
        pool.changes++;
    }
}

static void add_counts(struct dispatch_counts *sum, const struct dispatch_counts *part) {
    sum->instructions += part->instructions;
    sum->lds_instructions += part->lds_instructions;
    sum->global_instructions += part->global_instructions;
    sum->lds_bytes += part->lds_bytes;
    sum->lds_bytes_beyond_chip += part->lds_bytes_beyond_chip;
    sum->global_bytes += part->global_bytes;
    sum->full_drains += part->full_drains;
}

/* A share is done only when its job has nothing left to start, so the job closes with it. */
static void leave_job(struct share *share) {
    struct job *job = share->job;
    pthread_mutex_lock(&pool.lock);
    struct job **link = &pool.open_jobs;
    while (*link && *link != job)
        link = &(*link)->next;
    if (*link)
        *link = job->next;
    add_counts(&job->dispatch->counts, &share->counts);
    bool last = --job->shares == 0;
    pthread_mutex_unlock(&pool.lock);
    free(share);
    if (last)
        finish_job(job);
}

static void find_work(struct worker *worker) {
    pthread_mutex_lock(&pool.lock);
    for (join_jobs(worker); !worker->territory.shares; join_jobs(worker)) {
        pool.idle_workers++;
        pthread_cond_wait(&pool.changed, &pool.lock);
        pool.idle_workers--;
        pool.changes++; /* what busy workers left to this one is theirs to take again */
    }
    pthread_mutex_unlock(&pool.lock);
}

/* Every wave waits for the host or another thread: give them the core, for longer as it lasts. */
static void back_off(struct worker *worker) {
    if (++worker->waiting_turns < SPINNING_TURNS) {
        sched_yield();
        return;
    }
    long nap = SHORTEST_NAP_NS * (long)(worker->waiting_turns / SPINNING_TURNS);
    nanosleep(&(struct timespec){.tv_nsec = nap < LONGEST_NAP_NS ? nap : LONGEST_NAP_NS}, NULL);
}

/* The room that this worker lacks may be another's. */
static void call_all_workers(struct job *job) {
    pthread_mutex_lock(&pool.lock);
    job->needs_all_workers = true;
    pool.changes++;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.changed);
}

static void take_turns(struct worker *worker) {
    bool worked = false;
    for (struct share **link = &worker->territory.shares; *link;) {
        struct share *share = *link;
        enum share_outcome outcome = share_run(share);
        watchdog_check(share);
        worked |= outcome != SHARE_WAITED;
        if (outcome == SHARE_DONE) {
            *link = share->next;
            leave_job(share);
            continue;
        }
        if (share->blocked && !share->job->needs_all_workers)
            call_all_workers(share->job);
        link = &share->next;
    }
    if (worked)
        worker->waiting_turns = 0;
    else
        back_off(worker);
}

static void *work(void *index) {
    struct worker worker = {.territory.worker = (uintptr_t)index, .port = memory_port_create()};
    this_worker = &worker;
    fesetenv(FE_DFL_ENV); /* a thread inherits its creator's rounding and flushing */
    for (;;) {
        if (!worker.territory.shares || worker.seen_changes != pool.changes)
            find_work(&worker);
        take_turns(&worker);
    }
    return NULL;
}

static unsigned start_workers(void) {
    pthread_mutex_lock(&pool.lock);
    if (pool.workers == 0)
        while (pool.workers < sim_settings()->threads &&
               sim_start_thread("rocsim-worker", work, (void *)(uintptr_t)pool.workers) == 0)
            pool.workers++;
    unsigned workers = pool.workers;
    pthread_mutex_unlock(&pool.lock);
    return workers;
}

static struct job *create_job(struct dispatch *dispatch) {
    struct job *job = allocate_or_abort(sizeof *job);
    uint64_t seed = sim_settings()->seed;
    job->dispatch = dispatch;
    job->kernel = kernel_acquire(dispatch);
    seed = random_next(&seed) + dispatch->packet_index;
    job->seed = random_next(&seed);
    job->group_count = 1;
    for (unsigned axis = 0; axis < 3; axis++) {
        job->groups[axis] = (dispatch->grid_size[axis] - 1) / dispatch->workgroup_size[axis] + 1;
        if (__builtin_mul_overflow(job->group_count, job->groups[axis], &job->group_count) ||
            job->group_count > INT64_MAX)
            job->group_count = INT64_MAX;
    }
    return job;
}

static void open_job(struct job *job) {
    pthread_mutex_lock(&pool.lock);
    struct job **link = &pool.open_jobs;
    while (*link)
        link = &(*link)->next;
    *link = job;
    job->serial = pool.opened_jobs++;
    pool.changes++;
    bool for_several = job->group_count > 1 || job->needs_all_workers;
    /* A worker that has just finished its only job takes the next itself. */
    bool taken_here = this_worker && !this_worker->territory.shares && link == &pool.open_jobs;
    pthread_mutex_unlock(&pool.lock);
    if (for_several)
        pthread_cond_broadcast(&pool.changed);
    else if (!taken_here)
        pthread_cond_signal(&pool.changed);
}

void engine_submit(struct dispatch *dispatch) {
    unsigned workers = start_workers();
    struct job *job = create_job(dispatch);
    const char *obstacle = workers ? launch_obstacle(job->kernel, dispatch) : "no worker thread could be started";
    if (!obstacle)
        obstacle = floor_plan_init(job, workers);
    memory_dispatch_begin(dispatch);
    if (obstacle) {
        dispatch->fault.kind = FAULT_PACKET;
        strncpy(dispatch->fault.cause, obstacle, sizeof dispatch->fault.cause - 1);
        finish_job(job);
        return;
    }
    open_job(job);
}

void engine_reset_after_fork(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.changed, NULL);
    this_worker = NULL;
    kernel_cache_reset_after_fork();
}
