// Lists the GPUs that the program sees.
#include "shim/gpus/gpus.h"

#include <stdio.h>

struct gpu gpus[MOST_CHIPS];
unsigned gpu_count;

static void add_real(const struct chip *chip) {
    struct gpu *gpu = &gpus[gpu_count];
    char uuid[64] = "";
    *gpu = (struct gpu){.index = gpu_count++, .agent = chip->agent, .chip = chip};
    HSA(hsa_agent_get_info)(chip->agent, (int)HSA_AMD_AGENT_INFO_DOMAIN, &gpu->pci_domain);
    HSA(hsa_agent_get_info)(chip->agent, (int)HSA_AMD_AGENT_INFO_BDFID, &gpu->pci_address);
    HSA(hsa_agent_get_info)(chip->agent, (int)HSA_AMD_AGENT_INFO_UUID, uuid);
    snprintf(gpu->uuid, sizeof gpu->uuid, "%.*s", UUID_BYTES - 1, uuid);
}

void gpus_start(void) {
    for (gpu_count = 0; gpu_count < chip_count;)
        add_real(&chips[gpu_count]);
}

void gpus_stop(void) {}
