// What longer_table.c offers to a client.
#pragma once

#include "shim/hsa/newer.h"

// Slots of AMD's table. The last is one that no ROCr has: it takes an agent, and gives a queue.
enum { ACQUIRE_COUNTED = 76, RELEASE_COUNTED = 77, BATCH_COPY = 78, CREATE_QUEUES = 86, FUTURE_CREATE = 100 };
enum { FUTURE_ENGINE = 9 };

typedef void queue_callback(hsa_status_t status, hsa_queue_t *queue, void *data);
typedef hsa_status_t acquire_counted(hsa_agent_t agent, hsa_queue_type32_t type, uint32_t priority,
                                     queue_callback *on_error, void *data, uint64_t flags, hsa_queue_t **queue);
typedef hsa_status_t release_counted(hsa_queue_t *queue);
typedef hsa_status_t batch_copy(const struct copy_operation *operations, uint32_t count, uint32_t dependency_count,
                                const hsa_signal_t *dependencies);
typedef hsa_status_t create_queues(hsa_agent_t agent, struct queue_descriptor *descriptors, uint32_t count);
typedef hsa_status_t future_create(hsa_agent_t agent, hsa_queue_t **queue);
