// Makes the virtual GPUs, and lists them after the real ones.
#pragma once

#include "shim/hsa/gpu_list.h"

// NULL for an agent that is no GPU.
const struct gpu *gpu_of_agent(hsa_agent_t agent);

// The GPUs that the program goes by, in its order, such as HIP's devices. An entry may be NULL.
void gpus_note_seen(const struct gpu *const *seen, unsigned count);

void gpus_start(void);
void gpus_stop(void);
