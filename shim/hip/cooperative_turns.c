// Names a cooperative launch that is stuck behind one of another GPU on its card.
//
// A card has one cooperative queue, in which a launch also waits for its stream's earlier work. Nothing tells a hang
// there from a long kernel, and a packet cannot be taken back, so the launch cannot be failed.
#include <unistd.h>

#include "shim/hip/hip.h"
#include "shim/hsa/queues.h"
#include "shim/log.h"
#include "shim/thread.h"

enum { PATIENCE_SECONDS = 5 };

static struct turns {
    const struct gpu *_Atomic latest;
    uint64_t handover; // where that GPU's packets start. This and the rest are under the queues' lock
    uint64_t read_index;
    unsigned seconds_there;
} cards[MOST_CHIPS];

static void visit_queues(void (*visit)(const struct queue *queue, void *context), void *context) {
    queues_visit(visit, context, &(struct timespec){.tv_sec = time(NULL) + PATIENCE_SECONDS});
}

static void check_progress(const struct queue *queue, void *stuck) {
    if (!queue->cooperative)
        return;
    struct turns *card = &cards[queue->chip->index];
    uint64_t index = HSA(hsa_queue_load_read_index_scacquire)(queue->hsa);
    bool stands = index == card->read_index && index < card->handover && card->handover <= queue->reserved;
    card->read_index = index;
    card->seconds_there = stands ? card->seconds_there + 1 : 0;
    if (card->seconds_there == PATIENCE_SECONDS)
        *(const struct gpu **)stuck = card->latest;
}

static void *watch(void *unused) {
    const struct gpu *stuck = NULL;
    while (!stuck) {
        sleep(1);
        visit_queues(check_progress, (void *)&stuck);
    }
    log_warn("a cooperative launch on GPU %u has stood for %d s behind one of another GPU: they share a card, which "
             "starts such launches in the order of the calls. If the first waits for the second, neither will ever "
             "run. ROCSHIM_GPUS=off shows only the real GPUs",
             stuck->index, PATIENCE_SECONDS);
    return unused;
}

static void note_handover(const struct queue *queue, void *chip) {
    if (queue->cooperative && queue->chip == chip)
        cards[queue->chip->index].handover = queue->reserved;
}

void hip_note_cooperative_launch(void) {
    static atomic_flag is_watched = ATOMIC_FLAG_INIT;
    const struct gpu *gpu = gpu_count > chip_count ? hip_current_gpu() : NULL;
    const struct gpu *previous = gpu ? atomic_exchange(&cards[gpu->chip->index].latest, gpu) : NULL;
    if (!previous || previous == gpu)
        return;
    visit_queues(note_handover, (void *)gpu->chip);
    pthread_t watcher;
    if (!atomic_flag_test_and_set(&is_watched) && !start_quiet_thread(&watcher, watch, NULL))
        pthread_detach(watcher);
}
