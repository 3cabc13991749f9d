// The collectives, as direct exchanges between copies in host memory.
//
// In a reduction each rank gets its share of every input, combines them in rank order, and sends the result to those
// who want it. So all ranks see the same bits, in every run.
#include "shim/collectives/operation.h"

#include <stdlib.h>
#include <string.h>

#include "shim/collectives/exchange.h"
#include "shim/collectives/staging.h"
#include "shim/hip/failures.h"
#include "shim/ledger.h"

static struct span share_of(const struct operation *operation, int rank) {
    size_t size = operation->communicator->size, count = operation->count;
    if (operation->kind == REDUCE_SCATTER)
        return (struct span){rank * count, count};
    size_t even = count / size, rest = count % size;
    return (struct span){rank * even + ((size_t)rank < rest ? (size_t)rank : rest), even + ((size_t)rank < rest)};
}

struct span operation_sent(const struct operation *operation, int peer) {
    const struct span none = {0}, whole = {0, operation->count}, block = {peer * operation->count, operation->count};
    bool from_root = operation->communicator->rank == operation->root;
    switch (operation->kind) {
    case ALL_REDUCE:
    case REDUCE:
    case REDUCE_SCATTER: return share_of(operation, peer);
    case BROADCAST: return from_root ? whole : none;
    case ALL_GATHER: return whole;
    case GATHER:
    case SEND: return peer == operation->root ? whole : none;
    case SCATTER: return from_root ? block : none;
    case ALL_TO_ALL: return block;
    case ALL_TO_ALL_VARYING: return operation->varying[peer].sent;
    default: return none;
    }
}

struct span operation_received(const struct operation *operation, int peer) {
    const struct span none = {0}, whole = {0, operation->count}, block = {peer * operation->count, operation->count};
    int rank = operation->communicator->rank;
    switch (operation->kind) {
    case ALL_REDUCE: return share_of(operation, peer);
    case REDUCE: return rank == operation->root ? share_of(operation, peer) : none;
    case REDUCE_SCATTER: return peer == rank ? whole : none;
    case BROADCAST:
    case SCATTER:
    case RECEIVE: return peer == operation->root ? whole : none;
    case GATHER: return rank == operation->root ? block : none;
    case ALL_GATHER:
    case ALL_TO_ALL: return block;
    case ALL_TO_ALL_VARYING: return operation->varying[peer].received;
    default: return none;
    }
}

// The bytes of `span` that a transfer carries, with what both sides must agree on.
static struct transfer transfer_of(const struct operation *operation, int peer, bool sending, uint8_t *bytes,
                                   struct span span) {
    struct envelope envelope = {.bytes = span.count * element_bytes(operation->type), .capture = operation->capture};
    if (!operation_is_pairwise(operation->kind)) {
        envelope.kind = operation->kind;
        envelope.root = operation->root;
    }
    if (operation_reduces(operation->kind)) {
        // On chips of two kinds, one name of an 8-bit float is two types.
        bool is_fnuz = operation->type >= ncclFloat8e4m3 && operation->communicator->place.fnuz;
        envelope.type = (int16_t)(operation->type + is_fnuz * ncclNumTypes);
        envelope.op = operation->op < ncclNumOps ? operation->op : ncclSum;
    }
    return (struct transfer){.peer = peer, .sending = sending, .envelope = envelope, .bytes = bytes};
}

static uint8_t *at(const struct operation *operation, const struct staged *copy, struct span span) {
    return span.count ? staged_at(copy, span.offset * element_bytes(operation->type)) : NULL;
}

static ncclResult_t scale_input(const struct operation *operation, struct element_type type, struct staged *input) {
    struct communicator *self = operation->communicator;
    uint64_t factor = operation->scaled_sum.factor;
    if (operation->op == ncclAvg && element_is_float(type.type))
        factor = element_from_double(type, 1.0 / self->size); // first, as RCCL does, so that the sum cannot overflow
    else if (operation->op < ncclNumOps)
        return ncclSuccess;
    const void *on_device = operation->scaled_sum.device_factor;
    if (on_device && staging_read(self, &factor, on_device, element_bytes(type.type)) != ncclSuccess)
        return self->error;
    elements_scale(type, input->bytes, factor, input->size / element_bytes(type.type));
    return ncclSuccess;
}

// Leaves the reduction of this rank's share at the start of `shares`, which has room for every rank's.
static ncclResult_t reduce_share(const struct operation *operation, struct element_type type, struct staged *input,
                                 uint8_t *shares) {
    struct communicator *self = operation->communicator;
    struct span mine = share_of(operation, self->rank);
    size_t share_bytes = mine.count * element_bytes(type.type);
    struct transfer transfers[2 * MOST_RANKS];
    if (scale_input(operation, type, input) != ncclSuccess)
        return self->error;
    for (int peer = 0; peer < self->size; peer++) {
        struct span theirs = share_of(operation, peer);
        transfers[2 * peer] = transfer_of(operation, peer, true, at(operation, input, theirs), theirs);
        transfers[2 * peer + 1] = transfer_of(operation, peer, false, shares + peer * share_bytes, mine);
    }
    if (exchange(self, CHANNEL_COLLECTIVE, transfers, 2 * self->size) != ncclSuccess)
        return self->error;
    for (int peer = 1; peer < self->size; peer++)
        elements_combine(type, operation->op < ncclAvg ? operation->op : ncclSum, shares, shares + peer * share_bytes,
                         mine.count);
    if (operation->op == ncclAvg && !element_is_float(type.type))
        elements_divide(type.type, shares, self->size, mine.count);
    return ncclSuccess;
}

static ncclResult_t spread_share(const struct operation *operation, uint8_t *share, struct staged *output) {
    struct communicator *self = operation->communicator;
    struct transfer transfers[2 * MOST_RANKS];
    for (int peer = 0; peer < self->size; peer++) {
        bool wanted = operation->kind == REDUCE_SCATTER ? peer == self->rank
                                                        : operation->kind == ALL_REDUCE || peer == operation->root;
        struct span sent = wanted ? share_of(operation, self->rank) : (struct span){0};
        struct span received = operation_received(operation, peer);
        transfers[2 * peer] = transfer_of(operation, peer, true, share, sent);
        transfers[2 * peer + 1] = transfer_of(operation, peer, false, at(operation, output, received), received);
    }
    return exchange(self, CHANNEL_COLLECTIVE, transfers, 2 * self->size);
}

static ncclResult_t reduce(const struct operation *operation, struct staged *input, struct staged *output) {
    struct communicator *self = operation->communicator;
    struct element_type type = {operation->type, self->place.fnuz};
    uint8_t *shares =
        staging_allocate(self, share_of(operation, self->rank).count * element_bytes(type.type) * self->size);
    if (shares && reduce_share(operation, type, input, shares) == ncclSuccess)
        spread_share(operation, shares, output);
    free(shares);
    // The input's copy has served, and is as large as the bias.
    if (!self->error && operation->bias &&
        staging_read(self, input->bytes, operation->bias, input->size) == ncclSuccess)
        elements_combine(type, ncclSum, output->bytes, input->bytes, operation->count);
    return self->error;
}

static ncclResult_t move(const struct operation *operation, struct staged *input, struct staged *output) {
    struct communicator *self = operation->communicator;
    struct transfer transfers[2 * MOST_RANKS];
    for (int peer = 0; peer < self->size; peer++) {
        struct span sent = operation_sent(operation, peer), received = operation_received(operation, peer);
        transfers[2 * peer] = transfer_of(operation, peer, true, at(operation, input, sent), sent);
        transfers[2 * peer + 1] = transfer_of(operation, peer, false, at(operation, output, received), received);
    }
    return exchange(self, CHANNEL_COLLECTIVE, transfers, 2 * self->size);
}

static void run_collective(const struct operation *operation) {
    struct staged input = {0}, output = {0};
    if (stage_input(operation, &input) == ncclSuccess && stage_output(operation, &output) == ncclSuccess &&
        (operation_reduces(operation->kind) ? reduce : move)(operation, &input, &output) == ncclSuccess)
        staged_deliver(operation, &output);
    free(input.bytes);
    free(output.bytes);
}

static void run_pairs(struct communicator *self, const struct operation *first, size_t count) {
    struct transfer *transfers = staging_allocate(self, count * sizeof *transfers);
    size_t staged = 0;
    for (const struct operation *each = first; each && !self->error; each = each->next) {
        if (!operation_is_pairwise(each->kind))
            continue;
        struct staged copy = {0};
        (each->kind == SEND ? stage_input : stage_output)(each, &copy);
        transfers[staged++] =
            transfer_of(each, each->root, each->kind == SEND, copy.bytes, (struct span){0, each->count});
    }
    if (!self->error)
        exchange(self, CHANNEL_PAIR, transfers, count);
    struct transfer *transfer = transfers;
    for (const struct operation *each = first; staged > 0; each = each->next) {
        if (!operation_is_pairwise(each->kind))
            continue;
        if (each->kind == RECEIVE && !self->error)
            staged_deliver(each, &(struct staged){transfer->bytes, 0, transfer->envelope.bytes});
        free(transfer++->bytes);
        staged--;
    }
    free(transfers);
}

static void spoil_output(const struct operation *operation) {
    struct staged output = {0};
    if (stage_output(operation, &output) == ncclSuccess) {
        memset(output.bytes, 0xff, output.size);
        staged_deliver(operation, &output);
    }
    free(output.bytes);
}

void operations_run(struct communicator *self, const struct operation *first) {
    size_t pairs = 0;
    for (const struct operation *each = first; each && !self->error; each = each->next) {
        counter_add(COUNTER_COLLECTIVES, 1);
        if (operation_is_pairwise(each->kind))
            pairs++;
        else
            run_collective(each);
    }
    if (pairs && !self->error)
        run_pairs(self, first, pairs);
    if (!self->error)
        return;
    // The program asked for that, and may have freed its buffers.
    if (self->cancelled)
        return;
    board_mark_failed(&self->board);
    hip_note_failure(self->place.device, !self->has_failed_a_stream);
    self->has_failed_a_stream = true;
    for (const struct operation *each = first; each && !self->cancelled; each = each->next)
        spoil_output(each);
}

void operations_free(struct operation *first) {
    for (struct operation *next; first; first = next) {
        next = first->next;
        communicator_release(first->communicator);
        free(first);
    }
}
