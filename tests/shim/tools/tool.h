// What the stand-in tools share. Each is preloaded, so ROCr starts it before the shim and it lies below the shim in the
// API table. A function that it exports under a name of ROCr's lies above the shim, where HIP is.
//
// They test the shim's hooks, and prove nothing about a real runtime.
#pragma once

#include <dlfcn.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "tests/shim/mirror.h"

struct table {
    uint32_t major, bytes, step, reserved;
    void *slots[];
};

enum {
#define TABLE(name) BEFORE_##name, RESTART_##name = -1,
#define SLOT(name) NUMBER_##name,
#include "shim/hsa/slots.def"
};

enum { CORE, AMD, CORE_SLOTS = BEFORE_AMD };

const uint32_t HSA_AMD_TOOL_PRIORITY = 0;
static void *core_before[CORE_SLOTS];
static struct table *core;

// A function of the core table as this tool found it, and as it is now.
#define BELOW(name) ((__typeof__(name) *)core_before[NUMBER_##name])
#define ABOVE(name) ((__typeof__(name) *)core->slots[NUMBER_##name])

static void start(struct table *root);

bool OnLoad(struct table *root) {
    core = root->slots[CORE];
    memcpy(core_before, core->slots, sizeof core_before);
    start(root);
    return true;
}

static inline hsa_kernel_dispatch_packet_t *packet_at(const hsa_queue_t *queue, uint64_t index) {
    return (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;
}
