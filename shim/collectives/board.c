// The shared memory of a communicator: a page of seats, then a ring for each channel and ordered pair of seats.
#include "shim/collectives/board.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "shim/collectives/errors.h"

#define ALL_RINGS_BYTES (4 << 20)
#define LEAST_RING_BYTES 1024

struct seat {
    _Alignas(64) _Atomic uint32_t wakeups; // a futex
    _Atomic enum seat_state state;
    pthread_mutex_t held; // robust, so the kernel tells when its holder has died
    struct rank_facts facts;
};

// All zeros is a board to which nobody has come.
struct board_page {
    _Atomic enum verdict verdict;
    _Atomic int seat_count, arrivals;
    atomic_bool rccl_asked;
    uint64_t nonce;
    struct seat seats[MOST_RANKS];
};

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    return value ^ value >> 29;
}

struct board_key board_key_of(struct board_key parent, const void *bytes, size_t size) {
    for (const uint8_t *byte = bytes; size--; byte++) {
        parent.words[0] = mix(parent.words[0] + *byte + 1);
        parent.words[1] = mix(parent.words[1] ^ parent.words[0]);
    }
    return parent;
}

static ncclResult_t refuse_memory(int error) {
    report_error("cannot share memory with the other ranks: %s", strerror(error));
    return ncclSystemError;
}

static ncclResult_t open_board(struct board *board, struct board_key key) {
    char name[DOOR_NAME_BYTES];
    snprintf(name, sizeof name, "rocshim-%u-%016" PRIx64 "%016" PRIx64, geteuid(), key.words[0], key.words[1]);
    int error = door_enter(&board->door, name, &board->descriptor);
    if (error == EAGAIN)
        return ncclInProgress;
    if (error) {
        report_error("cannot meet the other ranks at the socket @%s: %s", name,
                     error == EPERM ? "another user holds it" : strerror(error));
        return ncclSystemError;
    }
    if ((error = posix_fallocate(board->descriptor, 0, sizeof *board->page)))
        return refuse_memory(error);
    void *page = mmap(NULL, board->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, board->descriptor, 0);
    if (page == MAP_FAILED)
        return refuse_memory(errno);
    madvise(page, board->mapped_bytes, MADV_DONTFORK);
    board->page = page;
    if (board->door.is_open)
        while (getrandom(&board->page->nonce, sizeof board->page->nonce, 0) < 0 && errno == EINTR)
            continue;
    // One with a verdict is the last communicator's of this id, whose door is about to close.
    return board_verdict(board) == VERDICT_PENDING ? ncclSuccess : ncclInProgress;
}

void board_init_robust(pthread_mutex_t *mutex) {
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &robust);
    pthread_mutexattr_destroy(&robust);
}

static void take_seat(struct board *board, const struct rank_facts *facts) {
    struct seat *seat = &board->page->seats[board->seat];
    board_init_robust(&seat->held);
    pthread_mutex_lock(&seat->held);
    seat->facts = *facts;
    seat->state = SEAT_TAKEN;
    board->seated = true;
}

ncclResult_t board_join(struct board *board, struct board_key key, int seats, int seat,
                        const struct rank_facts *facts) {
    size_t rings = (size_t)CHANNELS * seats * seats, ring_bytes = ALL_RINGS_BYTES / rings & -(size_t)64;
    *board = (struct board){.descriptor = -1, .seats = seats, .seat = seat};
    board->ring_bytes = ring_bytes > LEAST_RING_BYTES ? ring_bytes : LEAST_RING_BYTES;
    board->mapped_bytes = sizeof *board->page + rings * (sizeof(struct ring) + board->ring_bytes);
    ncclResult_t result = open_board(board, key);
    if (result != ncclSuccess) {
        board_close(board);
        return result;
    }

    struct board_page *page = board->page;
    int agreed = 0;
    bool same_size = atomic_compare_exchange_strong(&page->seat_count, &agreed, seats) || agreed == seats;
    if (!same_size ||
        !atomic_compare_exchange_strong(&page->seats[seat].state, &(enum seat_state){SEAT_EMPTY}, SEAT_CLAIMED)) {
        report_error("rank %d of %d: %s", seat, seats,
                     same_size ? "another caller has this rank" : "another rank gave a different number of ranks");
        board_decide(board, VERDICT_FAILED);
        result = ncclInvalidUsage;
    } else {
        take_seat(board, facts);
    }
    if (++page->arrivals == page->seat_count) {
        struct rank_facts all[MOST_RANKS];
        board_decide(board, verdict_for(all, board_facts(board, all)));
    }
    if (!board->door.is_open)
        door_close(&board->door);
    return result;
}

void board_attend(const struct board *board, uint32_t wakeups) {
    if (board->door.is_open)
        door_admit(&board->door, board->descriptor);
    else
        board_sleep(board, wakeups);
}

void board_end_meeting(struct board *board) { door_close(&board->door); }

static void wake_all(const struct board *board) {
    for (int seat = 0; seat < board->page->seat_count; seat++)
        board_wake(board, seat);
}

void board_mark_failed(const struct board *board) {
    if (atomic_compare_exchange_strong(&board->page->seats[board->seat].state, &(enum seat_state){SEAT_TAKEN},
                                       SEAT_FAILED))
        wake_all(board);
}

void board_leave(struct board *board) {
    if (!board->seated)
        return;
    board->seated = false;
    board->page->seats[board->seat].state = SEAT_LEFT;
    pthread_mutex_unlock(&board->page->seats[board->seat].held);
    wake_all(board);
}

enum verdict board_decide(struct board *board, enum verdict proposal) {
    if (atomic_compare_exchange_strong(&board->page->verdict, &(enum verdict){VERDICT_PENDING}, proposal))
        wake_all(board);
    return board_verdict(board);
}

enum verdict board_verdict(const struct board *board) { return board->page->verdict; }

uint64_t board_nonce(const struct board *board) { return board->page->nonce; }

void board_note_rccl_asked(const struct board *board) {
    board->page->rccl_asked = true;
    wake_all(board);
}

bool board_has_asked_rccl(const struct board *board) { return board->page->rccl_asked; }

int board_facts(const struct board *board, struct rank_facts facts[MOST_RANKS]) {
    int count = 0;
    for (int seat = 0; seat < board->seats; seat++)
        if (board->page->seats[seat].state >= SEAT_TAKEN)
            facts[count++] = board->page->seats[seat].facts;
    return count;
}

enum seat_state board_seat_state(const struct board *board, int index) {
    struct seat *seat = &board->page->seats[index];
    if (seat->state == SEAT_TAKEN || seat->state == SEAT_FAILED) {
        int error = pthread_mutex_trylock(&seat->held);
        if (error == EOWNERDEAD)
            seat->state = SEAT_DIED;
        if (error == 0 || error == EOWNERDEAD)
            pthread_mutex_unlock(&seat->held);
    }
    return seat->state;
}

static void close_descriptor(struct board *board) {
    if (board->descriptor >= 0)
        close(board->descriptor);
    board->descriptor = -1;
}

ncclResult_t board_reserve_rings(struct board *board) {
    int error = posix_fallocate(board->descriptor, 0, board->mapped_bytes);
    close_descriptor(board);
    return error ? refuse_memory(error) : ncclSuccess;
}

struct ring *board_ring(const struct board *board, enum channel channel, int from, int to) {
    size_t index = ((size_t)channel * board->seats + from) * board->seats + to;
    return (struct ring *)((char *)(board->page + 1) + index * (sizeof(struct ring) + board->ring_bytes));
}

uint32_t board_wakeups(const struct board *board) { return board->page->seats[board->seat].wakeups; }

void board_sleep(const struct board *board, uint32_t wakeups) {
    syscall(SYS_futex, &board->page->seats[board->seat].wakeups, FUTEX_WAIT, wakeups,
            &(struct timespec){.tv_nsec = 100000000}, NULL, 0);
}

void board_wake(const struct board *board, int seat) {
    board->page->seats[seat].wakeups++;
    syscall(SYS_futex, &board->page->seats[seat].wakeups, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void board_close(struct board *board) {
    door_close(&board->door);
    close_descriptor(board);
    if (board->page)
        munmap(board->page, board->mapped_bytes);
    board->page = NULL;
}
