#include "shim/mosaic/meeting.h"

#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "shim/collectives/communicator.h"
#include "shim/log.h"

#define CHECK_NS (NANOSECONDS_PER_SECOND / 20)
#define STUCK_NS (5 * NANOSECONDS_PER_SECOND) // another thread of a process that waits may be just about to come
#define WARNING_NS (30 * NANOSECONDS_PER_SECOND)

enum { MOST_MEETINGS = 128, MOST_FAILED_RUNS = 16, WHOLE_JOB = -1 };

// A meeting with no arrivals is free. One that has failed stays, while there is room, for its ranks that are yet to
// come.
struct hall {
    struct meeting meetings[MOST_MEETINGS];
    int used;
    struct failed_run {
        int64_t run_id;
        int process;
        char cause[CAUSE_BYTES];
    } failed_runs[MOST_FAILED_RUNS]; // the latest
    unsigned failed_run_count;
};

#define EACH_MEETING(each, hall)                                                                                       \
    for (struct meeting *each = (hall)->meetings; each < (hall)->meetings + (hall)->used; each++)
#define EACH_SEAT(each, meeting)                                                                                       \
    for (struct seat *each = (meeting)->seats; each < (meeting)->seats + (meeting)->arrivals; each++)

bool is_overdue(uint64_t since_ns) {
    return settings()->mosaic_timeout &&
           (host_clock_ns() - since_ns) / NANOSECONDS_PER_SECOND >= settings()->mosaic_timeout;
}

static bool is_attended(struct meeting *meeting) {
    EACH_SEAT (seat, meeting)
        if (!seat->is_gone)
            return true;
    return false;
}

static bool lacks_ranks(const struct meeting *meeting) {
    return meeting->arrivals && meeting->arrivals < meeting->ranks;
}

static bool awaits_ranks(const struct meeting *meeting) { return lacks_ranks(meeting) && !*meeting->cause; }

static struct meeting *vacant_meeting(struct hall *hall) {
    struct meeting *oldest = NULL;
    EACH_MEETING (meeting, hall)
        if (!is_attended(meeting) && !lacks_ranks(meeting))
            return meeting;
        else if (!is_attended(meeting) && (!oldest || meeting->opened_ns < oldest->opened_ns))
            oldest = meeting;
    return hall->used < MOST_MEETINGS ? &hall->meetings[hall->used++] : oldest;
}

// Processes that each run one program on devices of their own have equal run ids. Such a run has no more ranks than the
// process has devices, and a mesh of that size says so if it spans processes.
static struct meeting *find_meeting(struct visit *visit, uint64_t kernel) {
    const struct call *call = visit->call;
    const struct job *job = visit->job;
    int scope = call->spans_processes || call->ranks > job->devices[job->process] ? WHOLE_JOB : job->process;
    EACH_MEETING (meeting, visit->hall)
        if (lacks_ranks(meeting) && meeting->run_id == call->run_id && meeting->scope == scope &&
            meeting->ranks == call->ranks)
            return meeting;
    struct meeting *meeting = vacant_meeting(visit->hall);
    if (meeting) {
        meeting->arrivals = 0;
        meeting->has_turn = false;
        *meeting->cause = 0;
        meeting->run_id = call->run_id;
        meeting->scope = scope;
        meeting->ranks = (int)call->ranks;
        meeting->kernel = kernel;
        meeting->opened_ns = host_clock_ns();
    }
    return meeting;
}

// Makes the call's cause the meeting's, or the other way round.
static bool share_failure(struct visit *visit) {
    char *own = visit->call->cause, *shared = visit->meeting->cause;
    if (*own && !*shared) {
        memcpy(shared, own, CAUSE_BYTES);
        job_wake(visit->job);
    }
    return *shared ? call_fail(visit->call, "%s", shared) : true;
}

bool meeting_join(struct visit *visit, struct call *call) {
    *visit = (struct visit){.call = call, .checked_ns = host_clock_ns()};
    if (call->ranks > MOST_GPUS)
        return call_fail(call, "its mesh has %ld devices, and the limit is %d", call->ranks, MOST_GPUS);
    if (!(visit->job = job_enter(call, sizeof(struct hall))))
        return false;
    struct board_key sizes = board_key_of((struct board_key){{call->buffer_count}}, call->grid, sizeof call->grid);
    uint64_t kernel = board_key_of(sizes, call->digest.start, call->digest.size).words[1];
    visit->hall = job_lock(visit->job);
    struct meeting *meeting = visit->meeting = find_meeting(visit, kernel);
    if (meeting) {
        visit->seat = &meeting->seats[meeting->arrivals];
        *visit->seat = (struct seat){visit->job->process, call->device, .card = call->card ? card_of(call->card) : 0};
        meeting->arrivals++;
        if (kernel != meeting->kernel)
            call_fail(call,
                      "its ranks have come with different kernels; all must make the same calls in the same order");
        share_failure(visit);
        job_wake(visit->job);
    }
    job_unlock(visit->job);
    return meeting || call_fail(call, "%d launches across GPUs are under way, which is the limit", MOST_MEETINGS);
}

void meeting_call_off(struct call *call) {
    const struct job *job = job_enter(call, sizeof(struct hall));
    if (!job)
        return;
    struct hall *hall = job_lock(job);
    struct failed_run *run = &hall->failed_runs[hall->failed_run_count++ % MOST_FAILED_RUNS];
    *run = (struct failed_run){call->run_id, .process = job->process};
    memcpy(run->cause, call->cause, CAUSE_BYTES);
    job_unlock(job);
}

static void look_for_failed_run(struct visit *visit) {
    const struct failed_run *runs = visit->hall->failed_runs;
    for (const struct failed_run *run = runs; run < runs + MOST_FAILED_RUNS; run++)
        if (*run->cause && run->run_id == visit->call->run_id &&
            (visit->meeting->scope == WHOLE_JOB || visit->meeting->scope == run->process))
            call_fail(visit->call, "a rank is missing, since an earlier kernel has failed there: %s", run->cause);
}

// The driver ends a dead process's kernels.
static void bury_the_dead(struct visit *visit) {
    EACH_MEETING (meeting, visit->hall)
        EACH_SEAT (seat, meeting)
            if (!seat->is_gone && job_has_lost(visit->job, seat->process)) {
                seat->is_gone = true;
                seat->is_running = false;
                if (!*meeting->cause)
                    snprintf(meeting->cause, CAUSE_BYTES, "process %d has died during the launch", seat->process);
            }
}

// Several threads may each have a program on one device.
static bool is_first_of_its_device(struct hall *hall, const struct seat *seat) {
    EACH_MEETING (meeting, hall)
        EACH_SEAT (other, meeting)
            if (awaits_ranks(meeting) && other->process == seat->process && other->device == seat->device)
                return other == seat;
    return false;
}

// No meeting is likely to fill if each lacks more ranks than there are devices that do not wait.
static bool is_stuck(struct hall *hall, int devices) {
    int least_missing = MOST_GPUS;
    EACH_MEETING (meeting, hall)
        if (awaits_ranks(meeting)) {
            EACH_SEAT (seat, meeting)
                devices -= is_first_of_its_device(hall, seat);
            if (meeting->ranks - meeting->arrivals < least_missing)
                least_missing = meeting->ranks - meeting->arrivals;
        }
    return least_missing > devices;
}

// All fail at once. Otherwise the ranks that go first would be stuck with the others again, in their next launch.
static void fail_the_stuck(struct hall *hall) {
    EACH_MEETING (meeting, hall)
        if (awaits_ranks(meeting))
            snprintf(meeting->cause, CAUSE_BYTES,
                     "%d of its %d ranks cannot come, since they wait in another launch; "
                     "all processes must run the same programs in the same order",
                     meeting->ranks - meeting->arrivals, meeting->ranks);
}

static void look_for_missing(struct visit *visit, uint64_t now) {
    const struct job *job = visit->job;
    const struct meeting *meeting = visit->meeting;
    struct call *call = visit->call;
    int devices = 0, absent = -1, missing = meeting->ranks - meeting->arrivals;
    for (int process = job->process_count; process--;)
        if (job_has(job, process))
            devices += job->devices[process];
        else
            absent = process;
    visit->stuck_since_ns = is_stuck(visit->hall, devices) ? visit->stuck_since_ns ?: now : 0;
    if (devices < meeting->ranks && absent >= 0)
        call_fail(call,
                  "a rank is missing: process %d has ended, is on another machine or runs without rocshim. "
                  "Launches across machines are not served",
                  absent);
    else if (visit->stuck_since_ns && now - visit->stuck_since_ns > STUCK_NS)
        fail_the_stuck(visit->hall);
    else if (is_overdue(meeting->opened_ns))
        call_fail(call, "%d of its %d ranks did not come within %u s, which ROCSHIM_MOSAIC_TIMEOUT sets", missing,
                  meeting->ranks, settings()->mosaic_timeout);
}

// Holds the lock, but for its sleep.
static void doze(struct visit *visit, uint64_t nanoseconds) {
    job_sleep(visit->job, nanoseconds);
    uint64_t now = host_clock_ns();
    if (now - visit->checked_ns < CHECK_NS)
        return;
    visit->checked_ns = now;
    bury_the_dead(visit);
    if (!awaits_ranks(visit->meeting))
        return;
    look_for_failed_run(visit);
    look_for_missing(visit, now);
    if (visit->seat == visit->meeting->seats && now - visit->meeting->opened_ns > WARNING_NS && !visit->has_warned) {
        visit->has_warned = true;
        job_unlock(visit->job);
        log_warn("Mosaic kernel %.*s has waited 30 s for the other ranks of its launch", TEXT(visit->call->name));
        job_lock(visit->job);
    }
}

static bool share_a_card(struct meeting *one, struct meeting *other) {
    EACH_SEAT (seat, one)
        EACH_SEAT (rival, other)
            if (seat->card == rival->card)
                return true;
    return false;
}

// Two launches that each had a part of their ranks resident would wait for ever.
static bool take_turn(struct visit *visit) {
    EACH_MEETING (other, visit->hall)
        if (!visit->meeting->has_turn && other->has_turn && is_attended(other) && share_a_card(visit->meeting, other))
            return false;
    return visit->meeting->has_turn = true;
}

static bool may_pass(struct visit *visit, enum step step) {
    EACH_SEAT (seat, visit->meeting)
        if (seat->step < step)
            return false;
    return !lacks_ranks(visit->meeting) && (step != STEP_IS_IDLE || take_turn(visit));
}

bool meeting_pass(struct visit *visit, enum step step) {
    job_lock(visit->job);
    visit->seat->step = step;
    visit->seat->is_running = false;
    job_wake(visit->job);
    bool goes_on;
    while ((goes_on = share_failure(visit)) && !may_pass(visit, step))
        doze(visit, CHECK_NS);
    visit->seat->is_running = goes_on && step == STEP_REACHED;
    job_unlock(visit->job);
    return goes_on;
}

bool meeting_pause(struct visit *visit, uint64_t nanoseconds) {
    job_lock(visit->job);
    share_failure(visit);
    doze(visit, nanoseconds);
    bool goes_on = share_failure(visit);
    job_unlock(visit->job);
    return goes_on;
}

static bool any_is_running(struct meeting *meeting) {
    EACH_SEAT (seat, meeting)
        if (seat->is_running)
            return true;
    return false;
}

void meeting_await_kernels(struct visit *visit) {
    job_lock(visit->job);
    visit->seat->is_running = false;
    if (*visit->call->cause)
        share_failure(visit);
    while (any_is_running(visit->meeting))
        doze(visit, CHECK_NS);
    job_unlock(visit->job);
}

void meeting_leave(struct visit *visit) {
    job_lock(visit->job);
    if (*visit->call->cause)
        share_failure(visit);
    visit->seat->is_gone = true;
    job_wake(visit->job);
    job_unlock(visit->job);
}
