// ROCr's API table, which it hands to tools inside hsa_init. Every HSA call of every client goes through it.
//
//     HSA_HOOK(hsa_status_t, hsa_memory_free, (void *pointer)) { return HSA_NEXT(hsa_memory_free)(pointer); }
//     void example_start(void) { HSA_INSTALL(hsa_memory_free); }      // called from shim/entry/tool.c
//
// Several files may hook one slot. A hook installed later runs first.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <stdbool.h>

#include "shim/hook.h"

DECLARE_HOOKED_LIBRARY(rocr);

enum hsa_slot {
#define TABLE(name)
#define SLOT(name) SLOT_##name,
#include "shim/hsa/slots.def"
#undef TABLE
#undef SLOT
    SLOT_COUNT
};

// The functions as they were before any hook of ours: they know only real agents. NULL where this ROCr has none.
extern void *hsa_functions[SLOT_COUNT];
#define HSA(name) ((__typeof__(name) *)hsa_functions[SLOT_##name])

extern hsa_ven_amd_loader_1_01_pfn_t hsa_loader;

// Fills those two from the table that OnLoad is given. False, after a warning, if its layout is unknown.
struct api_table;
bool hsa_take_table(struct api_table *root);

// What a slot holds now; NULL if this ROCr lacks it.
void *hsa_current(enum hsa_slot slot);

// Puts `function` in a slot and returns what was there. A slot that this ROCr lacks stays so, and gives NULL.
void *hsa_replace(enum hsa_slot slot, void *function);

// The place of a slot in AMD's table, by its number there. NULL past the end. Only for use while the shim starts.
void **hsa_amd_place(size_t index);
enum { KNOWN_AMD_SLOTS = SLOT_hsa_ext_image_get_capability - SLOT_hsa_amd_coherency_get_type };

#define HSA_HOOK(result, name, parameters)                                                                             \
    static result(*next_##name) parameters;                                                                            \
    static result hooked_##name parameters
#define HSA_NEXT(name) next_##name
#define HSA_INSTALL(name) (next_##name = (__typeof__(next_##name))hsa_replace(SLOT_##name, (void *)hooked_##name))

// Whether ROCr has handed over its table and has not shut down since.
bool hsa_is_up(void);
void hsa_set_up(bool is_up);

const char *hsa_status_text(hsa_status_t status);
