// What the parts of the spill share: the places that reach LDS, and the layout of the workgroup's memory.
#pragma once

#include "emu/program/registers.h"
#include "emu/spill/pool.h"
#include "emu/spill/swizzle.h"

enum site_kind {
    SITE_DS,         // a load, store or atomic with one or two addresses
    SITE_TRANSPOSE,  // a load that moves elements between lanes
    SITE_FLAT,       // each lane's address says whether it means LDS
    SITE_LANE_INDEX, // ds_*_addtid
    SITE_DIRECT,     // a load from global memory into LDS
    SITE_COUNTER,    // ds_append, ds_consume
};

// How an access must keep its place in its phase, which is the time from one barrier to the next.
enum order {
    ORDER_NONE,      // a load of what nothing writes in the phase: it returns the same at any time
    ORDER_BY_FENCES, // a flag outside LDS may guard it, which takes a wait in the original
    ORDER_DATA,      // a signal may guard it too, which takes no instruction
    ORDER_SIGNAL,    // it may be a release or an acquire
};

// An instruction that may reach LDS. Each lane's address is `base` plus the instruction's offset.
struct site {
    uint32_t index;
    uint8_t kind;           // enum site_kind
    uint8_t bytes;          // at each address
    uint8_t lane_stride;    // where the base is M0 plus a multiple of the lane's index
    bool root_is_intact;    // the root's register still holds it
    uint8_t uses;           // footprint.h: a bit for each
    uint8_t order[2];       // enum order, of its bytes on SIDE_LOW and on SIDE_HIGH
    bool among_signals;     // there may be one in its phase
    bool may_race;          // in WGP mode, a race in its phase may show the order of any two stores
    bool follows_low_store; // its block may be entered with no barrier since a leaves_low_store()
    bool may_circle;        // in its phase, such a store may also follow a spilled one
    uint64_t lane_epoch;    // a later site with the same epoch has no active lane that this one lacks
    uint32_t wave_width;    // a guess, or 0: how far apart the bases of one wave lie
    int32_t usual_base;     // a guess: the middle of its bases
    struct fact base;
};

enum { MAX_PLACES = 8, MAX_RINGS = 8 };

// A guess at what a site does when the kernel runs.
struct heat {
    int32_t min, max; // its bases, if min <= max
    double runs;      // in a unit that is the same for all sites
    bool may_poll;

    // The bases lie in turn at each place, as in a ring buffer, and up to `tile` above it. While the kernel is walked,
    // the places are the bases of one work-item, and a count above MAX_PLACES stands for many.
    uint8_t item, place_count;
    int32_t places[MAX_PLACES], tile;
};

enum { LANE_INDEX_M0_MASK = 0xffff }; // the part of M0 that ds_*_addtid adds
enum { MAX_ATOMIC_BYTES = 8 };
enum { WORKGROUP_BARRIER = -1 }; // its id on gfx12

static inline bool ends_phase(const struct isa_inst *inst) {
    return inst->op == OP_s_barrier || inst->op == OP_s_barrier_wait;
}

static inline bool site_uses_m0(const struct site *site) { return site->kind >= SITE_LANE_INDEX; }

// Whether each wave's bases seem to lie over most of so wide an interval.
static inline bool wave_spans(const struct site *site, uint32_t width) {
    return width <= site->wave_width + site->wave_width / 4;
}

// Where an access goes: low is real LDS, and high the slot. One that is out of range counts as low, since real LDS
// ignores it just as a larger one would. The lanes of a low access have all moved, or else none has.
enum side { SIDE_LOW, SIDE_HIGH, SIDE_EITHER };

// A window is the range of LDS offsets that global accesses reach from one scalar base, which `pair` holds.
struct window {
    struct isa_operand pair;
    unsigned number;
};

struct pass {
    struct program *program;
    const struct emu_spill *spill;
    ARRAY(struct site) sites;                     // in the order of their instructions
    double instruction_runs;                      // of the whole kernel, in the unit of `heat`
    struct heat *heat;                            // for each of them
    uint32_t ring_strides[MAX_RINGS], ring_count; // between the places of some sites; none is a power of two
    uint32_t limit, slot_bytes;                   // the latter is 0 if no access reaches the slot

    // The addresses from `cut` up to `resume` spill. Those from there up to `limit` move down to `cut` in real LDS.
    // If that puts `limit` at the end of real LDS, those out of range may move too, and `moved_end` is past them all.
    uint32_t cut, resume;
    int64_t moved_end;

    struct swizzle *swizzles; // MAX_SWIZZLES, if a proof by stores_are_disjoint() may be wanted

    // Real LDS above the kernel's that the rewritten code keeps for itself: `own_lds` to `own_lds_end`, if they differ.
    // With `bounce_stride` it is the bounce area, where each lane has that many bytes.
    uint32_t own_lds, own_lds_end, bounce_stride;

    // A wave's slot word is its slot's offset in the pool; if there is a bounce area, plus the place of its lane 0
    // there. It lives in an SGPR, in M0, in lane 0 of a VGPR or, if this is ISA_NONE, at `own_lds`.
    struct isa_operand home;

    struct window pinned_windows[ISA_VCC / 2]; // each keeps an SGPR pair throughout
    unsigned pinned_count;

    struct isa_regs spare; // spare_registers()
    bool loads_in_order;   // the kernel has no flat or image instruction
    bool uses_gds;         // or GWS
    uint8_t *store_ages;   // for each block: waits.h's `store_age` on entry. NULL if nothing spills

    uint32_t run_count; // emitted so far

    uint16_t twins[2][ISA_OP_COUNT]; // twin_op()'s answers
};

static inline int32_t spilled_span(const struct pass *pass) { return (int32_t)(pass->resume - pass->cut); }
static inline bool has_moved_part(const struct pass *pass) { return pass->resume < pass->limit; }

static inline const struct isa_inst *site_inst(const struct pass *pass, const struct site *site) {
    return &pass->program->instructions[site->index].isa;
}

static inline unsigned access_bytes(const struct isa_inst *inst) {
    return inst->op == OP_ds_condxchg32_rtn_b64 ? 8 : isa_info(inst)->bytes;
}

// A workgroup in WGP mode spans two CUs.
static inline bool has_two_caches(const struct program *program) {
    return !isa_is_cdna(program->target) && program->setup.wgp_mode;
}

// On CDNA, LLVM's memory model lets no access of a workgroup overtake an earlier one to global memory: its waves share
// one queue to one cache. So it needs no wait for those at a fence or a barrier.
static inline bool memory_keeps_order(const struct program *program) { return isa_is_cdna(program->target); }

// sites.c
bool find_sites(struct pass *pass);
enum side side_of_access(const struct pass *pass, struct value base, int32_t offset, unsigned bytes);
enum side side_of_site(const struct pass *pass, const struct site *site);
bool access_has_moved(const struct pass *pass, struct value base, int32_t offset, unsigned bytes); // so it is low
bool site_has_moved(const struct pass *pass, const struct site *site);                       // at one of its addresses
unsigned site_offsets(const struct pass *pass, const struct site *site, int32_t offsets[2]); // returns how many
bool is_undecided(const struct pass *pass, const struct site *site);                         // for one of its addresses
bool may_be_atomic_store(const struct pass *pass, const struct site *site); // and there is another wave to see it
bool leaves_low_store(const struct pass *pass, const struct site *site);    // such a store, which may go to real LDS
bool needs_bounce(const struct isa_inst *inst);

// The op of another class that does the same at one address. `op_class` is DS or GLOBAL, or a direct load's own.
enum isa_op twin_op(struct pass *pass, const struct isa_inst *inst, enum isa_class op_class);

// analysis.c. Fills in each site's base, unless the kernel is too intricate for that.
// Returns `diverged` for find_ordered_sites(), which the caller frees.
bool *analyse_sites(struct pass *pass);
bool *find_diverged(struct program *program, const bool *is_steady);     // the same alone; see `is_steady` in facts.h
struct fact site_base(struct machine *machine, const struct site *site); // just before it; a flat one's low dword

// heat.c. Fills in `heat`.
bool weigh_sites(struct pass *pass);

// coldest.c. Where a spilled range of `span` bytes should start; and the thousandths of all LDS traffic in the pass's.
uint32_t coldest_start(const struct pass *pass, uint32_t span);
uint32_t estimate_spilled_share(const struct pass *pass);

// phases.c. `diverged` says which blocks the waves may not all run equally often, or is NULL if that is unknown.
// The cut must be final.
void find_ordered_sites(struct pass *pass, const bool *diverged);

bool may_be_flag(const struct program *program, const struct isa_inst *inst); // outside LDS, and perhaps atomic

// rows.c. Whether no byte can be written by two of these sites, among the stores that may be atomic.
bool stores_are_disjoint(const struct pass *pass, const struct site *sites, const struct site *end);

// carry.c. Spilled stores stay outstanding from block to block. The blocks are rewritten in their order.
void plan_carried_stores(struct pass *pass);
bool enters_with_store(const struct pass *pass, const struct block *block);

// block.c. Rewrites the sites of one block, which are `count` from `sites` on.
void rewrite_block(struct pass *pass, const struct block *block, const struct site *sites, size_t count);

// slot.c
bool frees_vgprs(const struct isa_inst *inst); // such a message is dropped, because an exit needs VGPRs
void choose_home(struct pass *pass);
void claim_slot(struct pass *pass);
void release_slot(struct pass *pass, struct builder *builder, uint32_t index); // just before the exit at `index`

// windows.c
void pin_windows(struct pass *pass);
void set_pinned_windows(const struct pass *pass, struct builder *builder, struct isa_operand word);
