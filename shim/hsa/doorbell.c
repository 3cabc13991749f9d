// The packet hook: the write-index calls and the doorbell.
//
// Streams share hardware queues, so each thread edits only the packets that it reserved, and a refusal reaches the
// right caller. No thread waits for another: one that finishes out of turn marks its packets as edited, and whoever
// moves the real write index up to them takes them along.
//
// Where a profiler lies below the shim, the real index moves through the table, so that it sees each packet.
#include <errno.h>
#include <hsa/amd_hsa_queue.h>
#include <unistd.h>

#include "shim/hsa/dispatch.h"
#include "shim/ledger.h"
#include "shim/unknowns.h"

// The packets that this thread has reserved and not yet rung for.
static THREAD_LOCAL struct reservation {
    uint64_t queue_serial, first, end;
    const hsa_queue_t *handle;
} mine;

const hsa_queue_t *doorbell_last_handle(void) { return mine.handle; }

static inline struct queue *queue_written_through(const hsa_queue_t *hsa) {
    struct queue *queue = queue_of(hsa);
    mine.handle = hsa;
    return UNLIKELY(!queue) ? queue_adopt(hsa) : queue;
}

static inline hsa_kernel_dispatch_packet_t *packet_at(const struct queue *queue, uint64_t index) {
    return &queue->ring[index & (queue->size - 1)];
}

static inline uint64_t real_index(const struct queue *queue) {
    return HSA(hsa_queue_load_write_index_scacquire)(queue->hsa);
}

static inline bool is_edited(struct queue *queue, uint64_t index) {
    return queue->edited[index & (queue->size - 1)] > index;
}

// Marks only rise: a thread that was held up may come back after the ring has gone round.
static void mark_edited(struct queue *queue, uint64_t index) {
    _Atomic uint64_t *mark = &queue->edited[index & (queue->size - 1)];
    for (uint64_t seen = *mark; seen <= index && !atomic_compare_exchange_weak(mark, &seen, index + 1);)
        continue;
}

// A reservation that this one displaces is picked up by ring_unowned.
static inline void note_reservation(const struct queue *queue, uint64_t first, uint64_t end) {
    if (mine.first == mine.end || mine.queue_serial != queue->serial || mine.end != first)
        mine.first = first;
    mine.queue_serial = queue->serial;
    mine.end = end;
    if (UNLIKELY(!doorbell_has_rung))
        sight_await_doorbell();
}

// Until the GPU has consumed a slot, its header is the previous packet's.
static bool is_written(const struct queue *queue, uint64_t index) {
    return index < HSA(hsa_queue_load_read_index_scacquire)(queue->hsa) + queue->size &&
           packet_type(packet_at(queue, index)) != HSA_PACKET_TYPE_INVALID;
}

static inline bool move_real_index(struct queue *queue, uint64_t from, uint64_t to) {
    if (queue->write_index ? !atomic_compare_exchange_strong(queue->write_index, &from, to)
                           : HSA(hsa_queue_cas_write_index_scacq_screl)(queue->hsa, from, to) != from)
        return false;
    HSA(hsa_signal_store_screlease)(queue->doorbell, (hsa_signal_value_t)to - 1);
    return true;
}

static void publish_marked(struct queue *queue) {
    for (;;) {
        uint64_t from = real_index(queue), to = from;
        while (is_edited(queue, to))
            to++;
        if (to == from)
            return;
        move_real_index(queue, from, to);
    }
}

// One side marks and then reads the index; the other moves the index and then reads the mark. One sees the other.
static inline void publish(struct queue *queue, uint64_t first, uint64_t end) {
    if (UNLIKELY(!move_real_index(queue, first, end))) {
        for (uint64_t index = first; index < end; index++)
            mark_edited(queue, index);
        publish_marked(queue);
    } else if (UNLIKELY(queue->reserved != end)) {
        publish_marked(queue);
    }
}

// An edit lets go of the queue's lock while it rewrites a kernel. Its claim keeps other threads off the packet.
struct claim {
    uint64_t index;
    struct claim *next;
};

static struct claim **claim_on(struct queue *queue, uint64_t index) {
    struct claim **link = &queue->claims;
    while (*link && (*link)->index != index)
        link = &(*link)->next;
    return link;
}

__attribute__((cold, noreturn)) static void stop_for_good(struct queue *queue) {
    pthread_cond_broadcast(&queue->claim_ended);
    pthread_mutex_unlock(&queue->edit_lock);
    for (;;)
        pause();
}

// The caller holds the queue's lock.
static void edit_once(struct queue *queue, uint64_t index) {
    if (is_edited(queue, index) || *claim_on(queue, index))
        return;
    int saved_errno = errno;
    hsa_kernel_dispatch_packet_t *packet = packet_at(queue, index);
    struct claim claim = {index, NULL};
    *claim_on(queue, index) = &claim;
    thread_is_editing = true;
    dispatch_edit(queue, index, packet);
    thread_is_editing = false;
    if (UNLIKELY(queue->ring_on_device))
        flush_to_device(&packet->group_segment_size);
    SHOW_ORDER(release, queue);
    mark_edited(queue, index);
    *claim_on(queue, index) = claim.next;
    if (UNLIKELY(queue->is_ending))
        stop_for_good(queue);
    if (UNLIKELY(queue->unowned))
        pthread_cond_broadcast(&queue->claim_ended);
    errno = saved_errno;
}

// For clients other than HIP, which may reserve twice before ringing, ring from another thread, or ring before they
// store the write index. From then on the queue's packets are edited under a lock, by whoever rings.
__attribute__((noinline)) static void ring_unowned(struct queue *queue, uint64_t rung) {
    pthread_mutex_lock(&queue->edit_lock);
    queue->unowned = true;
    uint64_t first = real_index(queue), reserved = queue->reserved;
    if (first > reserved)
        note_unknown("its packets pass as they are", "a queue on %s whose write index moves past the shim",
                     queue->chip->name);
    while (reserved <= rung && !atomic_compare_exchange_weak(&queue->reserved, &reserved, rung + 1))
        continue;
    for (uint64_t index = first; index < queue->reserved && is_written(queue, index); index++)
        edit_once(queue, index);
    publish_marked(queue);
    if (rung < first) // the client may have moved the real index itself
        HSA(hsa_signal_store_screlease)(queue->doorbell, (hsa_signal_value_t)first - 1);
    pthread_mutex_unlock(&queue->edit_lock);
}

__attribute__((noinline)) static void edit_own(struct queue *queue, uint64_t index) {
    pthread_mutex_lock(&queue->edit_lock);
    while (UNLIKELY(*claim_on(queue, index))) // ring_unowned has come first
        pthread_cond_wait(&queue->claim_ended, &queue->edit_lock);
    edit_once(queue, index);
    pthread_mutex_unlock(&queue->edit_lock);
}

static inline void ring(struct queue *queue, uint64_t rung) {
    uint64_t first = mine.first, end = first;
    if (UNLIKELY(!doorbell_has_rung))
        doorbell_has_rung = true;
    if (UNLIKELY(mine.queue_serial != queue->serial || rung < first || rung >= mine.end || queue->unowned))
        return ring_unowned(queue, rung);
    for (; end < mine.end && (end <= rung || is_written(queue, end)); end++) {
        const hsa_kernel_dispatch_packet_t *packet = packet_at(queue, end);
        // `unowned` is read second: a packet that ring_unowned has half edited may look plain.
        if (UNLIKELY(!dispatch_is_plain(queue, packet) || queue->unowned))
            edit_own(queue, end);
        else if (UNLIKELY(queue->on_virtual_gpu) && is_dispatch(packet))
            counter_add(COUNTER_VIRTUAL_GPU_LAUNCHES, 1);
    }
    mine.first = end;
    publish(queue, first, end);
}

// The GPU had these lines last. They can arrive while the reservation waits for HIP's writes of the arguments.
static inline void prefetch_next(const struct queue *queue) {
    const void *packet = packet_at(queue, atomic_load_explicit(&queue->reserved, memory_order_relaxed));
    const volatile void *index = &((amd_queue_t *)queue->hsa)->write_dispatch_id;
    __asm__ volatile("prefetchw (%0); prefetchw (%1)" : : "r"(packet), "r"(index));
}

#define DOORBELL(name)                                                                                                 \
    HSA_HOOK(void, name, (hsa_signal_t signal, hsa_signal_value_t value)) {                                            \
        struct queue *queue = address_map_get(&queues_by_doorbell, signal.handle);                                     \
        queue ? ring(queue, value) : HSA_NEXT(name)(signal, value);                                                    \
    }

#define LOAD_INDEX(name)                                                                                               \
    HSA_HOOK(uint64_t, name, (const hsa_queue_t *hsa)) {                                                               \
        struct queue *queue = queue_of(hsa);                                                                           \
        return queue ? queue->reserved : HSA_NEXT(name)(hsa);                                                          \
    }

#define STORE_INDEX(name)                                                                                              \
    HSA_HOOK(void, name, (const hsa_queue_t *hsa, uint64_t value)) {                                                   \
        struct queue *queue = queue_written_through(hsa);                                                              \
        queue ? note_reservation(queue, atomic_exchange(&queue->reserved, value), value) : HSA_NEXT(name)(hsa, value); \
    }

#define SWAP_INDEX(name)                                                                                               \
    HSA_HOOK(uint64_t, name, (const hsa_queue_t *hsa, uint64_t expected, uint64_t value)) {                            \
        struct queue *queue = queue_written_through(hsa);                                                              \
        if (UNLIKELY(!queue))                                                                                          \
            return HSA_NEXT(name)(hsa, expected, value);                                                               \
        prefetch_next(queue);                                                                                          \
        if (atomic_compare_exchange_strong(&queue->reserved, &expected, value))                                        \
            note_reservation(queue, expected, value);                                                                  \
        return expected;                                                                                               \
    }

#define ADD_INDEX(name)                                                                                                \
    HSA_HOOK(uint64_t, name, (const hsa_queue_t *hsa, uint64_t count)) {                                               \
        struct queue *queue = queue_written_through(hsa);                                                              \
        if (UNLIKELY(!queue))                                                                                          \
            return HSA_NEXT(name)(hsa, count);                                                                         \
        prefetch_next(queue);                                                                                          \
        uint64_t first = atomic_fetch_add(&queue->reserved, count);                                                    \
        note_reservation(queue, first, first + count);                                                                 \
        return first;                                                                                                  \
    }

#define QUEUE_CALLS(X)                                                                                                 \
    X(DOORBELL, hsa_signal_store_relaxed)                                                                              \
    X(DOORBELL, hsa_signal_store_screlease)                                                                            \
    X(LOAD_INDEX, hsa_queue_load_write_index_relaxed)                                                                  \
    X(LOAD_INDEX, hsa_queue_load_write_index_scacquire)                                                                \
    X(STORE_INDEX, hsa_queue_store_write_index_relaxed)                                                                \
    X(STORE_INDEX, hsa_queue_store_write_index_screlease)                                                              \
    X(SWAP_INDEX, hsa_queue_cas_write_index_relaxed)                                                                   \
    X(SWAP_INDEX, hsa_queue_cas_write_index_scacquire)                                                                 \
    X(SWAP_INDEX, hsa_queue_cas_write_index_screlease)                                                                 \
    X(SWAP_INDEX, hsa_queue_cas_write_index_scacq_screl)                                                               \
    X(ADD_INDEX, hsa_queue_add_write_index_relaxed)                                                                    \
    X(ADD_INDEX, hsa_queue_add_write_index_scacquire)                                                                  \
    X(ADD_INDEX, hsa_queue_add_write_index_screlease)                                                                  \
    X(ADD_INDEX, hsa_queue_add_write_index_scacq_screl)

#define DEFINE(kind, name) kind(name)
#define INSTALL(kind, name) HSA_INSTALL(name);

QUEUE_CALLS(DEFINE)

void doorbell_start(void) { QUEUE_CALLS(INSTALL) }
