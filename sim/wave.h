/* What an instruction handler sees: its wave and workgroup, its prepared operands, the wait counters and faults.
 *
 * The engine decodes an instruction once for each kernel and asks its family to prepare it: to pick a handler and to
 * resolve the operands into whatever that handler likes. After that, running it is one indirect call.
 *
 * The engine alone counts `instructions`, moves the program counter, checks registers against the descriptor (before
 * a family sees the instruction) and tracks the wait counters. A load's handler writes its destination at once. */
#pragma once

#include "isa.h"
#include "sim/dispatch.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct arena;
struct wave_control;

#define MAX_LANES 64
#define VECTOR_TEMPORARIES 8

/* ---- Registers ---- */

/* Indices of wave.sgpr, the same on every generation. A name that stands for 64 bits also owns the next index. */
enum scalar_slot {
    SLOT_FLAT_SCRATCH_GFX9 = 102, /* ordinary SGPRs from gfx10 on */
    SLOT_VCC = 106,
    SLOT_TTMP = 108,
    SLOT_M0 = 124,
    SLOT_EXEC = 126,        /* a wave32 ignores the high half */
    SLOT_ZERO = 128,        /* 16 words of zero: `null` as a source */
    SLOT_SINK = 144,        /* 16 words that nothing reads: `null` as a destination */
    SLOT_SCC = 160,         /* 0 or 1; the next word is 0 */
    SLOT_SHARED_BASE = 162, /* the four aperture sources, 64 bits each */
    SLOT_SHARED_LIMIT = 164,
    SLOT_PRIVATE_BASE = 166,
    SLOT_PRIVATE_LIMIT = 168,
    SLOT_FLAT_SCRATCH = 170, /* from gfx10 on */
    SLOT_VCCZ = 172,
    SLOT_EXECZ = 174,
    SLOT_COUNT = 176,
};

/* Fields of wave.mode, the MODE register. Handlers run with the host rounding to nearest and keeping denormals. */
enum mode_field {
    MODE_ROUND_32_SHIFT = 0, /* two bits each: nearest even, up, down, toward zero */
    MODE_ROUND_16_64_SHIFT = 2,
    MODE_DENORM_32_IN = 1 << 4, /* set: denormals are kept */
    MODE_DENORM_32_OUT = 1 << 5,
    MODE_DENORM_16_64_IN = 1 << 6,
    MODE_DENORM_16_64_OUT = 1 << 7,
    MODE_DX10_CLAMP = 1 << 8, /* this and MODE_IEEE are 0 on gfx12, which has neither */
    MODE_IEEE = 1 << 9,
    MODE_FP16_OVERFLOW = 1 << 23,
    MODE_GPR_INDEX = 1 << 27, /* gfx9's s_set_gpr_idx_on; the engine applies it, handlers need not look */
};

/* ---- Wait counters ---- */

/* gfx9 counts stores in COUNTER_LOAD. Before gfx12, scalar loads and messages count in COUNTER_LDS. */
enum wait_counter { COUNTER_LOAD, COUNTER_STORE, COUNTER_LDS, COUNTER_SCALAR, COUNTER_COUNT };

/* Strict mode only. Each counter numbers its operations from 1, and the engine numbers one before its handler runs:
 * there, issued[counter] is that operation's ticket. Tickets up to retired[counter] have been waited for. */
struct wait_counters {
    uint64_t issued[COUNTER_COUNT];
    uint64_t retired[COUNTER_COUNT];
};

/* ---- Waves and workgroups ---- */

/* Where a wave runs. It changes only between time slices, when its queue is preempted.
 * All waves on one (GPU, wgp) run on the same host thread, so what belongs to a CU or WGP needs no lock. */
struct placement {
    uint16_t die;
    uint16_t wgp; /* numbered across the GPU. Before gfx10 it equals `cu`. */
    uint16_t cu;  /* numbered across the GPU, below gpu->compute_units. In WGP mode a workgroup uses two. */
};

/* All its waves run on one host thread, so LDS needs no host atomics. */
struct workgroup {
    uint8_t *lds;       /* 64-byte aligned, with 64 readable bytes after the end */
    uint32_t lds_bytes; /* as allocated: the request rounded up to the chip's granule */
    uint32_t id[3];
    unsigned wave_count;
    struct wave *const *waves;
    uint32_t barriers;     /* how many have completed */
    uint32_t late_storers; /* sim/memory's: a bit for each wave that took a hidden LDS store to a barrier */
};

struct memory_port; /* sim/memory's state for one host thread */

struct wave {
    uint32_t sgpr[SLOT_COUNT];
    uint32_t mode;
    unsigned lanes;     /* 32 or 64 */
    uint64_t lane_mask; /* `lanes` ones */
    uint64_t pc;        /* the engine's; a handler finds its own address in prepared.site */

    uint8_t *lds; /* copies of the workgroup's */
    uint32_t lds_bytes;
    bool strict;
    struct memory_port *port;
    struct dispatch_counts *counts; /* this thread's own; sim/memory adds the LDS and global figures */

    /* Private memory: scratch_lane_bytes * lanes bytes, 64-byte aligned, in whatever layout sim/memory likes.
     * scratch_address is where the kernel believes it is. Without architected flat scratch (gfx90a, gfx10.3) that is
     * what FLAT_SCRATCH holds, and the private segment buffer's base, once the prologue has added the wave's offset. */
    uint8_t *scratch;
    uint32_t scratch_lane_bytes;
    uint64_t scratch_address;

    struct workgroup *workgroup;
    const struct dispatch *dispatch;
    const struct isa_target *target;
    unsigned index; /* in the workgroup */
    struct placement place;
    struct wait_counters counters;
    void *memory;                    /* sim/memory's own; NULL at the start, and its to free in memory_wave_end() */
    struct wave_control *control;    /* the engine's own */
    struct pending_results *pending; /* sim/strict's own, as is the next */
    const struct hazard_history *history;

    /* Register r of lane l is vgpr[r * lanes + l]. AGPRs follow the VGPRs. vgpr_count covers both. */
    unsigned vgpr_count;
    alignas(64) uint32_t temporaries[VECTOR_TEMPORARIES * MAX_LANES]; /* sim/vector's, within one instruction */
    alignas(64) uint32_t vgpr[];
};

static inline uint64_t wave_sgpr64(const struct wave *wave, unsigned slot) {
    uint64_t value;
    __builtin_memcpy(&value, &wave->sgpr[slot], sizeof value);
    return value;
}

static inline void wave_set_sgpr64(struct wave *wave, unsigned slot, uint64_t value) {
    __builtin_memcpy(&wave->sgpr[slot], &value, sizeof value);
}

/* A lane mask in SGPRs (EXEC, VCC, a compare's result) takes one register in a wave32 and two in a wave64. */
static inline uint64_t wave_mask(const struct wave *wave, unsigned slot) {
    return wave->lanes == 64 ? wave_sgpr64(wave, slot) : wave->sgpr[slot];
}

static inline void wave_set_mask(struct wave *wave, unsigned slot, uint64_t mask) {
    if (wave->lanes == 64)
        wave_set_sgpr64(wave, slot, mask);
    else
        wave->sgpr[slot] = (uint32_t)mask;
}

static inline uint64_t wave_exec(const struct wave *wave) { return wave_mask(wave, SLOT_EXEC); }

static inline uint32_t *wave_vgpr(struct wave *wave, unsigned index) {
    return &wave->vgpr[(size_t)index * wave->lanes];
}

/* The register at a byte offset from sgpr_offset(), vgpr_offset() or agpr_offset(). */
static inline uint32_t *wave_at(struct wave *wave, uint32_t offset) { return (uint32_t *)((char *)wave + offset); }

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *state) {
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* ---- Prepared instructions ---- */

/* Where an instruction is, and what it is. Cold: for faults and slow paths. */
struct site {
    uint64_t pc;
    const struct isa_inst *instruction;
};

struct prepared;
typedef void instruction_handler(struct wave *wave, const struct prepared *prepared);

#define PREPARED_OPERAND_BYTES 48

/* One cache line. The engine may copy it, so it must not point into itself. It is shared between threads. */
struct prepared {
    instruction_handler *run;
    const struct site *site;
    alignas(8) unsigned char operands[PREPARED_OPERAND_BYTES]; /* the family's own; zeros at first */
};

/* A family's view of `operands`, const if `prepared` is. The simulator is built with -fno-strict-aliasing. */
#define PREPARED_OPERANDS(type, prepared)                                                                              \
    __extension__({                                                                                                    \
        _Static_assert(sizeof(type) <= PREPARED_OPERAND_BYTES, "too large: use prepare_allocate()");                   \
        (type *)(prepared)->operands;                                                                                  \
    })

/* Every level must give the same bits. */
enum host_simd { SIMD_PORTABLE, SIMD_AVX2 /* with FMA, F16C and BMI2 */, SIMD_AVX512 /* F, VL, BW and DQ */ };

/* What is constant for all runs of a prepared instruction. */
struct prepare_context {
    const struct isa_target *target;
    const struct gpu *gpu;
    unsigned lanes;
    unsigned first_agpr; /* a0's index in wave.vgpr */
    uint32_t mode;       /* MODE at the kernel's entry: a hint only, for s_setreg and s_denorm_mode change it */
    bool strict;
    bool wgp_mode;
    enum host_simd simd;
    struct arena *arena;
    const char *refusal; /* may be set before returning false, to say more than "not simulated" */
};

static inline uint32_t sgpr_offset(unsigned slot) {
    return (uint32_t)(offsetof(struct wave, sgpr) + sizeof(uint32_t) * slot);
}

static inline uint32_t vgpr_offset(const struct prepare_context *context, unsigned index) {
    return (uint32_t)(offsetof(struct wave, vgpr) + sizeof(uint32_t) * index * context->lanes);
}

static inline uint32_t agpr_offset(const struct prepare_context *context, unsigned index) {
    return vgpr_offset(context, context->first_agpr + index);
}

/* The slot of an ISA_SGPR or ISA_SPECIAL operand. The engine refuses the few special sources that have none, and
 * refreshes SLOT_VCCZ and SLOT_EXECZ before an instruction that names them. */
unsigned source_slot(const struct isa_operand *operand);
unsigned destination_slot(const struct isa_operand *operand);

/* The byte offset, for wave_at(), of a register operand of any file. ISA_NONE reads as zero and drops a scalar write.
 */
uint32_t source_offset(const struct prepare_context *context, const struct isa_operand *operand);
uint32_t destination_offset(const struct prepare_context *context, const struct isa_operand *operand);

/* Zeroed, 64-byte aligned memory that lives as long as the prepared instruction. Never NULL. */
void *prepare_allocate(struct prepare_context *context, size_t size);

/* Each family sets prepared->run and prepared->operands, or returns false for what it does not simulate: the wave
 * then faults if it gets there. `instruction` lives as long as `prepared`, and prepared->site is already set.
 * Calls for different kernels may come from several threads at once. */
bool vector_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared);
bool memory_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared);
bool scalar_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared);
bool matrix_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared);

/* ---- Faults ---- */

/* Ends the dispatch. These jump out of the handler, so hold no lock. The engine adds the disassembly and names the
 * wave and workgroup. `site` may be NULL in the hooks below. */
_Noreturn void wave_fault(struct wave *wave, const struct site *site, enum fault_kind kind, const char *format, ...)
    __attribute__((format(printf, 4, 5), cold));
_Noreturn void wave_memory_fault(struct wave *wave, const struct site *site, uint64_t address, const char *format, ...)
    __attribute__((format(printf, 4, 5), cold));

/* Ends the time slice at the next branch. For a handler that sees its wave waiting for another: a failed
 * compare-and-swap, say. Only a hint: slices are bounded anyway. */
void wave_yield(struct wave *wave);

/* ---- Hooks that sim/memory provides and the engine calls ---- */

/* One for each worker thread, for its whole life. */
struct memory_port *memory_port_create(void);

/* The packet's fences. Any thread; no wave of this dispatch is running, but other dispatches' may be. */
void memory_dispatch_begin(const struct dispatch *dispatch);
void memory_dispatch_end(const struct dispatch *dispatch);

/* Around each time slice: at most a few thousand instructions of one wave, and often far fewer. The place to check
 * address_space_generation(), and to age delayed stores and stale lines so that a spinning wave makes progress. */
void memory_slice_begin(struct wave *wave);
void memory_slice_end(struct wave *wave);

/* Strict mode: a wait has raised some of wave->counters.retired. Those operations must now have taken effect. */
void memory_waited(struct wave *wave);
void memory_barrier_signalled(struct wave *wave); /* what the wave has loaded so far is final */

/* Strict mode: the wave's queue is preempted. All its operations have retired, and `place` is about to change. As
 * the driver's context save does, write back what its caches hold; the new place's caches must not be stale for it. */
void memory_wave_moving(struct wave *wave, struct placement destination);

/* Once for every wave, with all its operations retired. After a fault too; it must not fault itself. */
void memory_wave_end(struct wave *wave);
