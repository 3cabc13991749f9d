// The real GPUs, as ROCr lists them.
#pragma once

#include "emu.h"
#include "isa.h"
#include "shim/hsa/table.h"

enum { MOST_CHIPS = 128 };

struct chip {
    unsigned index;
    hsa_agent_t agent;
    char name[64];                   // such as "gfx1100"
    char id[128];                    // ROCr's name for its instruction set, with its modes; HIP chooses code by it
    const struct isa_target *target; // its row in the table of chips, or NULL
    bool supported;                  // whether the rewriter knows it
    bool lacks_pcie_atomics;         // on its link to the host
    struct emu_chip shape;
    uint32_t lds;       // bytes that it gives one workgroup
    uint32_t shown_lds; // bytes that programs see; 0 leaves HIP's answers alone
    uint32_t plain_lds; // a launch that asks for no more than this is neither spilled nor refused
    uint32_t cooperative_units;
    hsa_amd_memory_pool_t memory; // its own, coarse-grained
};

extern struct chip chips[MOST_CHIPS];
extern unsigned chip_count;

void chips_find(void);

// Takes back the larger LDS, for when nothing could deliver it.
void chips_show_own_lds(void);

const struct chip *chip_of_agent(hsa_agent_t agent);

bool chip_link_lacks_atomics(const struct chip *chip, hsa_amd_memory_pool_t pool);

// The most LDS that a Mosaic kernel may have there.
uint32_t chip_mosaic_lds(const struct chip *chip);

// What the settings make of a chip with that much LDS; 0 if they leave it alone.
uint32_t lds_to_show(uint32_t real);

// The largest `shown_lds`.
uint32_t most_shown_lds(void);
