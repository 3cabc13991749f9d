// The queues of a communicator's batches, the worker's loop over them, and how long a batch lives.
//
// Issued batches finish in order, so they share the communicator's flag, which counts them. A captured gate has a flag
// of its own, which counts the launches that have reached it and the runs that have ended. Its wait is for all launches
// so far, so any number of them may overlap.
#include "shim/collectives/batches.h"

#include <search.h>
#include <stdlib.h>

#include "shim/collectives/errors.h"
#include "shim/collectives/group.h"
#include "shim/hip/failures.h"
#include "shim/hip/graph_holdings.h"

// HIP may call a host function after its batch has gone, so it is given a token: a count, times MOST_CHIPS, plus the
// device. This tree has the gates by their tokens.
static void *gates;
static uintptr_t tokens;

static int compare_tokens(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)*(void *const *)left, b = (uintptr_t)*(void *const *)right;
    return (a > b) - (a < b);
}

static struct gate *gate_of(void *token) {
    struct gate **found = tfind(&token, &gates, compare_tokens);
    return found ? *found : NULL;
}

// The caller holds the lock, here and down to batch_register.
static void release(struct batch *batch) {
    if (--batch->holders)
        return;
    for (struct gate *gate = batch->gates, *next; gate; gate = next) {
        next = gate->next;
        tdelete(gate, &gates, compare_tokens);
        flag_release(gate->flag);
        free(gate);
    }
    if (batch->older)
        batch->older->newer = batch->newer;
    if (batch->newer)
        batch->newer->older = batch->older;
    if (batch->communicator->captured == batch)
        batch->communicator->captured = batch->older;
    operations_free(batch->first);
    free(batch);
}

static void push(struct batch_queue *queue, struct batch *batch) {
    batch->holders++;
    batch->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = batch;
    queue->last = batch;
    pthread_cond_broadcast(&batch->communicator->changed);
}

static void drop_first(struct batch_queue *queue) {
    struct batch *batch = queue->first;
    queue->first = batch->next;
    release(batch);
}

// Among all gates of the batch, or those in the graph of `beside`.
static uint64_t fewest_arrivals(const struct batch *batch, const struct gate *beside) {
    uint64_t fewest = UINT64_MAX;
    for (const struct gate *gate = batch->gates; gate; gate = gate->next)
        if ((!beside || gate->capture == beside->capture) && gate->arrivals < fewest)
            fewest = gate->arrivals;
    return fewest;
}

static void end_waits(const struct batch *batch) {
    for (const struct gate *gate = batch->gates; gate; gate = gate->next)
        gate->flag->done = gate->flag->asked;
}

// A launch counts once it has reached all of its graph's gates. One that is halfway may be behind the wait in a queue.
static void count_launch(struct gate *gate) {
    struct batch *batch = gate->batch;
    struct communicator *self = batch->communicator;
    uint64_t launches = fewest_arrivals(batch, gate), runs = fewest_arrivals(batch, NULL);
    gate->arrivals++;
    if (fewest_arrivals(batch, gate) > launches)
        for (const struct gate *other = batch->gates; other; other = other->next)
            other->flag->asked += other->capture == gate->capture;
    if (self->drained)
        end_waits(batch);
    else if (fewest_arrivals(batch, NULL) > runs && batch->runs_due++ == 0)
        push(&self->replayed, batch);
}

static ncclResult_t enter(struct batch *batch) {
    struct communicator *self = batch->communicator;
    if (self->closing || self->cancelled)
        return ncclInvalidUsage;
    for (struct gate *gate = batch->gates; gate; gate = gate->next) {
        gate->token = (void *)(++tokens * MOST_CHIPS + self->place.device);
        if (!tsearch(gate, &gates, compare_tokens))
            return ncclSystemError;
    }
    if (batch->captured) {
        if ((batch->older = self->captured))
            batch->older->newer = batch;
        self->captured = batch;
    } else {
        self->batches_issued++;
        batch->done_value = ++self->flag->asked;
        push(&self->issued, batch);
    }
    return ncclSuccess;
}

ncclResult_t batch_register(struct batch *batch) {
    pthread_mutex_lock(&collectives_lock);
    ncclResult_t result = enter(batch);
    pthread_mutex_unlock(&collectives_lock);
    if (result == ncclSuccess)
        return result;
    return refuse_call(result, result == ncclSystemError
                                   ? "no memory for an operation"
                                   : "a communicator was destroyed or aborted before its group ended");
}

void batch_release(struct batch *batch) {
    pthread_mutex_lock(&collectives_lock);
    release(batch);
    pthread_mutex_unlock(&collectives_lock);
}

// HIP calls this when a graph and its instances are gone.
static void graph_has_gone(void *argument) {
    struct batch *batch = argument;
    graph_holdings_add(-1);
    pthread_mutex_lock(&collectives_lock);
    if (batch->keepings != graph_keepings() && !batch->is_kept && !batch->communicator->drained)
        batch->is_kept = true;
    else
        release(batch);
    pthread_mutex_unlock(&collectives_lock);
}

hipError_t batch_give_to_graph(struct gate *gate) {
    hipUserObject_t object;
    hipError_t error = HIP(hipUserObjectCreate)(&object, gate->batch, graph_has_gone, 1, hipUserObjectNoDestructorSync);
    if (error != hipSuccess)
        return error;
    graph_holdings_add(1);
    pthread_mutex_lock(&collectives_lock);
    gate->batch->holders++;
    gate->batch->keepings = graph_keepings();
    pthread_mutex_unlock(&collectives_lock);
    error = HIP(hipGraphRetainUserObject)(gate->graph, object, 1, hipGraphUserObjectMove);
    if (error != hipSuccess)
        HIP(hipUserObjectRelease)(object, 1);
    return error;
}

// Any one wait of a batch shows that all of it has run.
hipGraphNode_t batch_previous_wait(const struct gate *gate) {
    const struct gate *found = NULL;
    pthread_mutex_lock(&collectives_lock);
    for (const struct batch *batch = gate->batch->older; batch && !found; batch = batch->older)
        for (found = batch->gates; found && found->capture != gate->capture;)
            found = found->next;
    hipGraphNode_t node = found && found->stream != gate->stream ? found->wait_node : NULL;
    pthread_mutex_unlock(&collectives_lock);
    return node;
}

void issued_gate_arrived(void *token) {
    pthread_mutex_lock(&collectives_lock);
    struct gate *gate = gate_of(token);
    if (gate) {
        gate->arrivals++;
        pthread_cond_broadcast(&gate->batch->communicator->changed);
    }
    pthread_mutex_unlock(&collectives_lock);
}

void captured_gate_arrived(void *token) {
    pthread_mutex_lock(&collectives_lock);
    struct gate *gate = gate_of(token);
    bool is_void = !gate || (gate->batch->communicator->drained && !gate->batch->communicator->cancelled);
    if (gate)
        count_launch(gate);
    pthread_mutex_unlock(&collectives_lock);
    if (!is_void)
        return;
    report_error(
        "a graph's collective cannot run: its communicator, or the graph that captured it, has been destroyed");
    hip_note_failure((int)((uintptr_t)token % MOST_CHIPS), false);
}

// Issued batches run in the order of their calls, also across streams, so that all ranks agree on it.
static struct batch_queue *next_queue(struct communicator *self) {
    for (; !self->cancelled; pthread_cond_wait(&self->changed, &collectives_lock)) {
        if (self->replayed.first)
            return &self->replayed;
        if (self->issued.first && fewest_arrivals(self->issued.first, NULL))
            return &self->issued;
        if (!self->issued.first && self->closing)
            break;
    }
    return NULL;
}

static void finish_first(struct communicator *self, struct batch_queue *queue) {
    struct batch *batch = queue->first;
    for (const struct gate *gate = batch->gates; gate && batch->captured; gate = gate->next)
        gate->flag->done++;
    if (!batch->captured)
        self->flag->done = batch->done_value;
    queue->first = batch->next;
    if (batch->captured && --batch->runs_due)
        push(queue, batch);
    release(batch);
}

static void drain(struct communicator *self) {
    self->flag->done = self->flag->asked;
    while (self->issued.first)
        drop_first(&self->issued);
    while (self->replayed.first)
        drop_first(&self->replayed);
    for (struct batch *batch = self->captured, *older; batch; batch = older) {
        older = batch->older;
        end_waits(batch);
        if (batch->is_kept)
            release(batch);
    }
    self->drained = true;
    pthread_cond_broadcast(&self->changed);
}

void batches_serve(struct communicator *self) {
    pthread_mutex_lock(&collectives_lock);
    for (struct batch_queue *queue; (queue = next_queue(self)); finish_first(self, queue)) {
        const struct operation *first = queue->first->first;
        pthread_mutex_unlock(&collectives_lock);
        operations_run(self, first);
        pthread_mutex_lock(&collectives_lock);
    }
    drain(self);
    pthread_mutex_unlock(&collectives_lock);
}

// Nothing tells of a launched graph until its stream arrives.
bool batches_may_be_running(struct communicator *self) {
    pthread_mutex_lock(&collectives_lock);
    bool any = self->issued.first || self->captured;
    pthread_mutex_unlock(&collectives_lock);
    return any;
}

void batches_await_replays(struct communicator *self) {
    pthread_mutex_lock(&collectives_lock);
    bool any = self->captured && !self->drained;
    pthread_mutex_unlock(&collectives_lock);
    if (any)
        await_streams(self->place.device);
}
