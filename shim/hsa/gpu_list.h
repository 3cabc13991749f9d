// The GPUs that the program sees: the real ones, under their own agents, and then the virtual ones. shim/gpus fills
// the list.
#pragma once

#include "shim/hsa/chips.h"

enum { UUID_BYTES = sizeof "GPU-0123456789abcdef" };
enum { ONE_PCIE_HOP = 20 };       // the distance between GPUs on one card
enum { SHARE_GRANULE = 2 << 20 }; // a share of a card's memory is a multiple of it

struct gpu {
    unsigned index;          // before any *_VISIBLE_DEVICES setting applies, so equal in every process of a job
    hsa_agent_t agent;       // as the program knows it
    const struct chip *chip; // the real GPU that does its work
    bool is_virtual;
    uint32_t pci_domain, pci_address; // the second is bus << 8 | device << 3 | function
    char uuid[UUID_BYTES];
};

extern struct gpu gpus[MOST_CHIPS];
extern unsigned gpu_count;

// The GPU that is the chip itself, with its true bus id and UUID.
static inline const struct gpu *gpu_of_chip(const struct chip *chip) { return &gpus[chip->index]; }
