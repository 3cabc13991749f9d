// Makes HIP one that rings doorbells past every tool. Without -DDOORBELL_ALONE it moves write indices there too.
#include "tool.h"

#ifndef DOORBELL_ALONE
uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count) {
    return BELOW(hsa_queue_add_write_index_screlease)(queue, count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue) {
    return BELOW(hsa_queue_load_write_index_relaxed)(queue);
}

uint64_t hsa_queue_load_write_index_scacquire(const hsa_queue_t *queue) {
    return BELOW(hsa_queue_load_write_index_scacquire)(queue);
}
#endif

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
    BELOW(hsa_signal_store_screlease)(signal, value);
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
    BELOW(hsa_signal_store_relaxed)(signal, value);
}

static void start(struct table *root) {}
