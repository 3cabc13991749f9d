// Makes the virtual GPUs, and lists them after the real ones.
#pragma once

#include "shim/hsa/gpu_list.h"

// NULL for an agent that is no GPU.
const struct gpu *gpu_of_agent(hsa_agent_t agent);

void gpus_start(void);
void gpus_stop(void);
