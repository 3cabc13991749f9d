// The shared memory in which a communicator's ranks meet, and through which the shim moves their data. It has no name:
// a rank gets it at the door.
#pragma once

#include <pthread.h>

#include "shim/collectives/door.h"
#include "shim/collectives/nccl.h"
#include "shim/collectives/verdict.h"
#include "shim/settings.h"

enum { MOST_RANKS = MOST_GPUS };

// Collectives and sends need not be issued in the same order on both sides, so they do not share a ring.
enum channel { CHANNEL_COLLECTIVE, CHANNEL_PAIR, CHANNELS };

enum seat_state {
    SEAT_EMPTY,
    SEAT_CLAIMED,
    SEAT_TAKEN,
    SEAT_FAILED, // its rank has an error and moves no more data, but is still there
    SEAT_LEFT,
    SEAT_DIED,
};

struct board_key {
    uint64_t words[2];
};

// One writer and one reader. The counts are of all bytes ever.
struct ring {
    _Alignas(64) _Atomic uint64_t written;
    _Alignas(64) _Atomic uint64_t read;
    _Alignas(64) uint8_t bytes[];
};

// One rank's view.
struct board {
    struct board_page *page; // NULL until it is opened
    size_t mapped_bytes, ring_bytes;
    int descriptor, seats, seat;
    bool seated;
    struct door door;
};

struct board_key board_key_of(struct board_key parent, const void *bytes, size_t size);

// For a mutex in shared memory, which tells the next to lock it when its holder has died.
void board_init_robust(pthread_mutex_t *mutex);

// The thread that joins holds the seat: if it ends without leaving, the others see a dead rank. ncclInProgress asks for
// another try.
ncclResult_t board_join(struct board *board, struct board_key key, int seats, int seat, const struct rank_facts *facts);

// Until there is a verdict, the rank that holds a seat calls this in place of board_sleep, and then board_end_meeting.
void board_attend(const struct board *board, uint32_t wakeups);
void board_end_meeting(struct board *board);

void board_mark_failed(const struct board *board);
void board_leave(struct board *board);

// Sets the verdict unless there is one, and returns the one that holds.
enum verdict board_decide(struct board *board, enum verdict proposal);
enum verdict board_verdict(const struct board *board);

// A random number that the ranks share. An id may be used again; this is not.
uint64_t board_nonce(const struct board *board);

// Whether a rank has stopped waiting, and asked RCCL.
void board_note_rccl_asked(const struct board *board);
bool board_has_asked_rccl(const struct board *board);

// Copies the facts of those who have come, in the order of their seats, and returns their number.
int board_facts(const struct board *board, struct rank_facts facts[MOST_RANKS]);

enum seat_state board_seat_state(const struct board *board, int seat);

// Rings exist after this. It also closes the descriptor.
ncclResult_t board_reserve_rings(struct board *board);
struct ring *board_ring(const struct board *board, enum channel channel, int from, int to);

// A sleep ends at once if the seat was woken after `wakeups` was read, and otherwise within a tenth of a second.
uint32_t board_wakeups(const struct board *board);
void board_sleep(const struct board *board, uint32_t wakeups);
void board_wake(const struct board *board, int seat);

void board_close(struct board *board);
