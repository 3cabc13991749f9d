// The simulated machine: which GPUs it has, and what the kernel driver would say about each.
#pragma once

#include "common/clock.h"
#include "isa.h"
#include "sim/dispatch.h"

#define PAGE_BYTES UINT64_C(4096)
#define GPU_CLOCK_KHZ 100000
#define FIRST_RENDER_MINOR 128
#define PCI_DOMAIN 0xa0 // one that hosts do not use, so that no real device is hidden

struct device {
    struct gpu gpu;
    const struct isa_target *chip;
    uint32_t id;  // KFD's gpu_id
    unsigned bus; // on PCI_DOMAIN
    unsigned shader_engines;
    char product[48];
};

struct machine {
    unsigned count; // 0 after a bad setting
    struct device devices[MAX_GPUS];
};

const struct machine *machine(void);

// NULL for an unknown gpu_id.
const struct device *device_by_id(uint32_t id);

// Fills `result` from a list such as "gfx1100, gfx942". On a bad list it logs why and returns false.
bool machine_parse(const char *typed, uint32_t lds_bytes, struct machine *result);

static inline uint64_t gpu_clock_at(uint64_t host_ns) { return host_ns / (1000000 / GPU_CLOCK_KHZ); }
static inline uint64_t gpu_clock(void) { return gpu_clock_at(host_clock_ns()); }
