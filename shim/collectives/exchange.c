// Moves bytes between ranks, through the board's rings.
#include "shim/collectives/exchange.h"

#include <inttypes.h>
#include <string.h>

// Sets of ranks, a bit for each.
struct round {
    uint64_t moved_with;
    uint64_t waiting_for[2]; // to receive, and to send
};

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static size_t ring_move(struct ring *ring, size_t capacity, bool sending, uint8_t *bytes, size_t size) {
    uint64_t written = ring->written, read = ring->read;
    size_t position = (sending ? written : read) % capacity;
    size = smaller(size, smaller(sending ? capacity - (written - read) : written - read, capacity - position));
    if (sending) {
        memcpy(ring->bytes + position, bytes, size);
        ring->written = written + size;
    } else {
        memcpy(bytes, ring->bytes + position, size);
        ring->read = read + size;
    }
    return size;
}

static bool is_done(const struct transfer *transfer) {
    return transfer->moved == sizeof(struct envelope) + transfer->envelope.bytes;
}

static void check_envelope(struct communicator *self, const struct transfer *transfer) {
    struct envelope expected = transfer->envelope, arrived = transfer->arrived;
    expected.bytes = arrived.bytes;
    if (arrived.capture != expected.capture)
        communicator_fail(self, ncclInvalidUsage,
                          "rank %d ran another graph or call first; order them by a stream or events", transfer->peer);
    else if (memcmp(&expected, &arrived, sizeof expected) != 0)
        communicator_fail(self, ncclInvalidUsage, "rank %d made a call of another kind, root, type or operator",
                          transfer->peer);
    else if (arrived.bytes != transfer->envelope.bytes)
        communicator_fail(self, ncclInvalidUsage, "rank %d sent %" PRIu64 " bytes where %" PRIu64 " were expected",
                          transfer->peer, arrived.bytes, transfer->envelope.bytes);
}

// Moves what the ring allows, and returns whether that was anything.
static bool advance(struct communicator *self, enum channel channel, struct transfer *transfer) {
    const size_t header = sizeof(struct envelope), before = transfer->moved;
    int here = self->board.seat, there = self->seats[transfer->peer];
    bool sending = transfer->sending;
    struct ring *ring = board_ring(&self->board, channel, sending ? here : there, sending ? there : here);
    uint8_t *envelope = (uint8_t *)(sending ? &transfer->envelope : &transfer->arrived);
    for (size_t step = 1; step && !is_done(transfer) && !self->error;) {
        size_t moved = transfer->moved;
        step = moved < header ? ring_move(ring, self->board.ring_bytes, sending, envelope + moved, header - moved)
                              : ring_move(ring, self->board.ring_bytes, sending, transfer->bytes + (moved - header),
                                          header + transfer->envelope.bytes - moved);
        transfer->moved += step;
        if (!sending && moved < header && transfer->moved == header)
            check_envelope(self, transfer);
    }
    return transfer->moved != before;
}

static struct round advance_all(struct communicator *self, enum channel channel, struct transfer *transfers,
                                size_t count) {
    struct round round = {0};
    for (struct transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        uint64_t peer = UINT64_C(1) << transfer->peer, *waiting = &round.waiting_for[transfer->sending];
        if (!(*waiting & peer) && advance(self, channel, transfer))
            round.moved_with |= peer;
        if (!is_done(transfer))
            *waiting |= peer;
    }
    for (int rank = 0; rank < self->size; rank++)
        if (round.moved_with >> rank & 1)
            board_wake(&self->board, self->seats[rank]);
    return round;
}

static uint64_t ranks_gone(const struct communicator *self, uint64_t among) {
    uint64_t gone = 0;
    for (int rank = 0; rank < self->size; rank++)
        if ((among >> rank & 1) && board_seat_state(&self->board, self->seats[rank]) != SEAT_TAKEN)
            gone |= UINT64_C(1) << rank;
    return gone;
}

static void fail_for_want_of(struct communicator *self, int rank) {
    enum seat_state state = board_seat_state(&self->board, self->seats[rank]);
    communicator_fail(self, ncclRemoteError, "rank %d has %s; the operation's output is void", rank,
                      state == SEAT_DIED     ? "died"
                      : state == SEAT_FAILED ? "failed"
                                             : "left the communicator");
}

// A rank that is gone may have left all its data in the ring, so it counts only if it was gone before a round that
// moved nothing.
ncclResult_t exchange(struct communicator *self, enum channel channel, struct transfer *transfers, size_t count) {
    uint64_t gone = 0;
    while (!self->error) {
        uint32_t wakeups = board_wakeups(&self->board);
        struct round round = advance_all(self, channel, transfers, count);
        uint64_t waiting = round.waiting_for[0] | round.waiting_for[1];
        if (!waiting)
            break;
        if (self->cancelled)
            communicator_fail(self, ncclInvalidUsage, "aborted");
        else if (round.moved_with)
            continue;
        else if (gone & waiting)
            fail_for_want_of(self, __builtin_ctzll(gone & waiting));
        else if (!(gone = ranks_gone(self, waiting)))
            board_sleep(&self->board, wakeups);
    }
    return self->error;
}
