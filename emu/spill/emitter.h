// The state of the code that replaces one block, and of the site within it that is being rewritten.
#pragma once

#include "emu/spill/overlap.h"
#include "emu/spill/waits.h"

#define TAG_SPILLED "spill: access"
#define TAG_HEADER "spill: update of the pool header"

enum { CACHED_WINDOWS = 4, MAX_DS_OFFSET = 0xffff };

// What the code emitted so far leaves behind, on every path to this point.
struct path {
    struct waits waits;
    struct window windows[CACHED_WINDOWS]; // in a dead SGPR pair, if `pair` is not ISA_NONE; the latest used first
    struct isa_operand bounce_address;     // the same for transposing loads, in a dead VGPR
};

struct emitter {
    struct pass *pass;
    struct path *path;
    uint32_t index, count;  // the site, or the adjacent sites of a burst
    struct builder builder; // gives the site its temporaries
    bool has_scc, has_vcc;  // they may be overwritten, because they are dead or kept
    bool is_early;          // the site is not at its own place
    struct isa_operand kept_scc, kept_vcc;
};

// One access to one address per lane: a DS instruction, and what is known about its address register.
struct access {
    struct isa_inst ds;
    struct value base;
};

// The operands of a global access that reaches a spilled address.
struct place {
    struct isa_operand addr, base;
    int32_t offset;
};

// emitter.c. Whatever takes a temporary, as claim_*() and prepare_*() do, comes before any change to EXEC.
struct emitter open_sites(struct pass *pass, struct path *path, const struct builder *parent, uint32_t index,
                          uint32_t count);
struct emitter open_detour(struct emitter *outer); // for rare code, which thus borrows registers only when it runs
void close_emitter(struct emitter *emitter);
void keep_cached_registers(struct emitter *emitter); // before a temporary, if an inner emitter may have cached more
void claim_scc(struct emitter *emitter);
void claim_vcc(struct emitter *emitter);
bool vcc_is_busy(const struct builder *builder, uint32_t index);
bool loads_pending_register(struct program *program, uint32_t index);
void save_vcc(struct builder *builder, uint32_t index, struct isa_operand to);
void copy_vector(struct builder *builder, struct isa_operand to, struct isa_operand from); // VGPRs or AGPRs
struct isa_operand copy_in_vgprs(struct emitter *emitter, struct isa_operand operand);
void emit_lds(struct emitter *emitter, struct isa_inst inst);
void emit_spilled(struct emitter *emitter, struct isa_inst inst, struct place place);
void drain(struct emitter *emitter, unsigned kinds, const char *tag);
void emit_lane_index(struct builder *builder, struct isa_operand to, struct isa_operand plus);
enum isa_op plain_ds_op(unsigned dwords, bool is_store);
void forget_overwritten(struct path *path, const struct isa_inst *inst);
void join_paths(struct path *path, const struct path *other);

// carry.c
uint8_t store_age_on_entry(const struct pass *pass, const struct block *block);
void end_block(struct pass *pass, const struct block *block, struct waits *waits, struct builder *builder);

// order.c. The first three stand around a site. order_flag() precedes any instruction; `site` is NULL if it is none.
void order_before(const struct pass *pass, const struct site *site, struct waits *waits, struct builder *builder);
void order_racing_store(const struct pass *pass, const struct site *site, struct waits *waits, struct builder *builder);
void order_after(const struct pass *pass, const struct site *site, struct waits *waits, struct builder *builder);
void order_flag(const struct site *site, const struct isa_inst *inst, struct waits *waits, struct builder *builder);
bool is_signal(const struct pass *pass, const struct site *site);

// overlap.c. Each instruction of a straight piece of code passes through these, in its order.
struct overlapping {
    struct overlap plan;
    struct lowered *lowered;
    struct isa_regs taken;            // by the builder, apart from the plan
    uint32_t issued, passed, renamed; // loads emitted, loads whose own place is past, and operands
};
void overlap_plan(struct pass *pass, struct overlapping *state, uint32_t index, uint32_t end, const struct site *sites,
                  const struct site *sites_end); // once the last plan has ended
// Issues and awaits loads. Returns whether the instruction is one of them, so that nothing is left to emit.
bool overlap_before(struct pass *pass, struct overlapping *state, struct path *path, struct builder *builder,
                    uint32_t index);
void overlap_emit(const struct pass *pass, struct overlapping *state, struct builder *builder,
                  uint32_t index); // no site
// The number of the last load that a wait at `index` had better cover, or 0.
int64_t overlap_needed_soon(const struct pass *pass, const struct overlapping *state, uint32_t index);
void overlap_free(struct overlapping *state, struct builder *builder);

// slot.c
struct isa_operand prepare_slot_word(struct emitter *emitter);
struct isa_operand prepare_bounce_address(struct emitter *emitter, struct isa_operand address); // yields `address`

// windows.c. The place of the LDS address `addr` + `offset`.
struct place prepare_place(struct emitter *emitter, struct isa_operand addr, int32_t offset);
bool window_is_pinned(const struct pass *pass, int32_t offset);
void forget_written_windows(struct path *path, const struct isa_inst *inst);
void join_windows(struct path *path, const struct path *other);

// high.c. An access whose active lanes are all above the cut and in range.
struct high_access {
    struct isa_inst ds;
    struct place place;
    struct isa_operand pair, seen, result, bounce, lanes, failed; // an atomic's temporaries
};
struct high_access prepare_high(struct emitter *emitter, const struct isa_inst *ds, struct isa_operand addr,
                                int32_t offset);
void emit_high(struct emitter *emitter, const struct high_access *high);

// access.c
unsigned parts_of(struct pass *pass, const struct site *site, struct access parts[2]); // one for each address
bool splits_at_the_cut(const struct pass *pass, const struct access *access); // so one comparison tells a lane's side
void emit_ds(struct emitter *emitter, struct access access); // wherever it falls; it may have two addresses

// A flat or DS instruction, after which other lanes of its registers may be loaded.
void emit_first_lanes(struct emitter *emitter, const struct isa_inst *inst);

// Runs `low` in the lanes for which `distance`, their address less the cut, is not wholly in the slot; `ds` in the
// rest. `base` is what is known about the address register.
void emit_split(struct emitter *emitter, const struct isa_inst *low, const struct isa_inst *ds,
                struct isa_operand distance, struct value base);

// moved.c. Address registers that hold the spilled span less than the original's do, in the active lanes.
struct lowered {
    unsigned count;
    uint8_t vgprs[256];
};
void emit_moved(struct emitter *emitter, const struct site *site, struct lowered *lowered); // a low site
// Before the instruction at `index`, these give all their values back; or those that it needs, as `site` if not NULL.
void raise_addresses(const struct pass *pass, struct lowered *lowered, struct builder *builder, uint32_t index);
void raise_needed_addresses(const struct pass *pass, struct lowered *lowered, struct builder *builder, uint32_t index,
                            const struct site *site);
void raise_address(const struct pass *pass, struct lowered *lowered, struct builder *builder,
                   struct isa_operand address);
struct isa_inst prepare_offset(struct emitter *emitter, struct isa_inst ds, int32_t offset); // of any size
// The instruction for the lanes of an undecided access that are not wholly in the slot. It may overwrite VCC.
struct isa_inst prepare_real(struct emitter *emitter, const struct access *access, struct isa_operand distance);

// straddle.c. Repeats an access byte by byte in the lanes where it lies across an edge of the spilled range, or the
// limit. That overwrites `distance`, their address less the cut.
bool may_lie_across(const struct access *access, uint32_t edge);
void emit_straddlers(struct emitter *emitter, const struct access *access, struct isa_operand distance);

// forms.c. A site that is not wholly low.
void emit_site(struct emitter *emitter, const struct site *site);
void emit_transposes(struct emitter *emitter, const struct site *sites);

// burst.c. How many sites from `sites` on, before `end` and the instruction `end_index`, form a burst; or 0.
unsigned burst_length(struct pass *pass, const struct site *sites, const struct site *end, uint32_t end_index);
void emit_burst(struct emitter *emitter, const struct site *sites); // the first site's op has begun
