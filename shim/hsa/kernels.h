// The kernels that have been launched, by the `kernel_object` of their packets.
//
// Loading a code object adds nothing here. A kernel gets its record at its first launch, from the host copy of the
// loaded segments that ROCr keeps anyway, and loses it when its executable is destroyed.
#pragma once

#include "emu.h"
#include "shim/address_map.h"
#include "shim/hsa/table.h"

enum { DESCRIPTOR_BYTES = 64 };

struct code_object {
    hsa_executable_t executable;
    uint64_t base, size;  // as loaded
    const void *segments; // ROCr's host copy
    struct emu_object *parsed;
    struct emu_refusal *parse_failure;
    struct kernel *kernels;
    struct family *family; // see rewrites.h; NULL until a kernel needs rewriting
    struct code_object *next_alike;
    struct code_object *next;
};

// It belongs to calls.c.
struct kernel_calls {
    _Atomic uint8_t own_atomics;
    _Atomic bool is_surveyed, reach_out, stays_within; // the last two are both false until it is known
    atomic_flag spill_logged;
    bool stops; // some launch would trap at a function that was not rewritten
    bool load_logged;
    struct emu_modules_name surveyed_with;
    uint8_t atomics_with; // the kinds that were found with those modules
    const struct chip *chip;
    struct kernel *next_watched;
};

struct kernel {
    uint32_t static_lds;
    _Atomic bool code_is_sound; // it is known to be built for its chip, and to need neither the next nor a sink
    _Atomic bool needs_barrier_waits;
    _Atomic enum { NOT_JUDGED, RUNS_UNCHANGED, NEEDS_MENDING } sibling_verdict; // see siblings.h
    _Atomic enum { NOT_ASKED, IGNORES_LDS_SIZE, READS_LDS_SIZE } lds_size_use;
    atomic_flag spill_logged;
    _Atomic uint8_t refusals_logged; // a bit for each `enum refusal_kind`
    atomic_bool was_rewritten, is_scanned;
    struct emu_scan scan;               // see kernel_atomics.c
    _Atomic uint64_t droppable_atomics; // see fine_grained.h
    struct kernel_calls calls;
    uint64_t handle;
    uint64_t serial;                              // from 1; no two kernels ever share one
    const char *built_for;                        // the sibling of its chip, or NULL
    struct ledger_entry *_Atomic unchanged_entry; // of its latest such launch
    const char *timeline_name;
    struct code_object *object;
    const struct emu_kernel *_Atomic metadata; // use kernel_metadata
    struct sink *_Atomic sink;                 // see hostcalls.h
    struct variant *variants;
    struct kernel *next;
};

extern struct address_map launched_kernels;

struct kernel *kernel_first_launch(uint64_t handle);

// NULL if no executable holds `handle`, or memory ran out. After a kernel's first launch it takes no lock.
static inline struct kernel *kernel_of(uint64_t handle) {
    struct kernel *kernel = address_map_get(&launched_kernels, handle);
    return UNLIKELY(!kernel) ? kernel_first_launch(handle) : kernel;
}

// Some launched kernel whose kernel_object ends in these bits, or NULL.
struct kernel *kernel_by_low_half(uint32_t half);

// Parses the kernel's code object at the first call for it; `kernel->object->parsed` is valid from then on.
// On failure it returns NULL and fills `refusal`, if that is not NULL.
const struct emu_kernel *kernel_metadata(struct kernel *kernel, struct emu_refusal *refusal);

// A placeholder if the metadata cannot be read.
const char *kernel_name(struct kernel *kernel);

void kernels_start(void);
void kernels_stop(void);
