// Takes a refused launch off the GPU, and tells the log, the ledger and the program.
#pragma once

#include "shim/hsa/kernels.h"
#include "shim/hsa/queues.h"
#include "shim/ledger.h"

enum refusal_kind { REFUSED_SIZE, REFUSED_CODE, REFUSED_MEMORY, REFUSED_COOPERATIVE_GRID };

// Returns the refusal's ledger entry, and logs it unless it is a repetition. `kernel` may be NULL.
struct ledger_entry *refusal_record(const struct chip *chip, struct kernel *kernel, uint32_t lds_size,
                                    enum refusal_kind kind, const struct emu_refusal *refusal);

// Counts and logs a launch that is turned away at its call, since no packet could hold its grid. `axis` is 0 to 2.
void refuse_grid(const char *kernel, const struct chip *chip, unsigned axis, uint64_t work_items);

// For a launch that has run, and whose results cannot be trusted. HIP's next wait returns the error.
void refuse_afterwards(const struct chip *chip, struct kernel *kernel, const char *cause);

// Turns the packet into a barrier that keeps its signals, so that nothing waits for ever or goes ahead too soon.
void cancel_packet(hsa_kernel_dispatch_packet_t *packet);

// Set once OpenCL's waits return refusals, as HIP's do.
extern atomic_bool opencl_hears_refusals;

// Cancels the packet, counts it, and tells the program.
void refuse_packet(struct queue *queue, hsa_kernel_dispatch_packet_t *packet, enum refusal_kind kind,
                   struct ledger_entry *entry);
