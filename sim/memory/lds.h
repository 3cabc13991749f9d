/* LDS writes that strict mode holds back. lds_transfer() is in transfer.h. */
#pragma once

#include "sim/memory/transfer.h"

/* A direct-to-LDS load's data: `dwords` registers, of which lane l's go to `base + l * stride`. In strict mode they
 * arrive when the load is waited for. */
void lds_deliver(struct wave *wave, uint64_t active, uint32_t base, unsigned stride, const uint32_t *data,
                 unsigned dwords);

/* The lanes whose `bytes` at `base + offsets[l]` reach past the end. A negative address does not. */
uint64_t lds_lanes_past_end(const struct wave *wave, uint32_t base, const uint32_t *offsets, unsigned bytes);

/* Repeats a load in the lanes that are in range. */
void lds_reload(const struct transfer *transfer, uint64_t active, uint32_t base, const uint32_t *offsets);

/* These three need wave->memory. */
void lds_settle(struct wave *wave); /* performs the wave's last store */
void lds_waited(struct wave *wave); /* performs what has been waited for */
void lds_drain(struct wave *wave);  /* performs everything */
