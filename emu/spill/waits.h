// Translates the original's counted waits within a block.
//
// `s_waitcnt lgkmcnt(n)` means "all DS instructions but the last n are complete". Once some of those have become
// global accesses, the same promise needs a smaller n and a count on the load counter. Its own counts on that counter
// grow by the spilled accesses that they need not cover. No spilled load is outstanding between blocks.
#pragma once

#include "emu/program/builder.h"

enum { COUNTED_OPS = 64, NOT_PENDING = UINT8_MAX };

struct waits {
    // What became of the original's last DS instructions, the latest first. The last entry stands for all older ones.
    struct former_op {
        uint8_t lds_ops;  // how many DS instructions it certainly issued
        uint8_t load_age; // how many accesses certainly followed its spilled load on that counter, or NOT_PENDING
        bool in_lds;      // one of its DS instructions may be outstanding
        bool stores;      // so may its spilled store
    } ops[COUNTED_OPS + 1];
    uint8_t own_ages[COUNTED_OPS]; // the same for the original's last accesses on the load counter, the latest first
    bool loads_in_order;           // all of those complete in their order
    uint8_t store_age;             // the same for the latest spilled store
    bool carried;                  // which an earlier block issued
    bool released;                 // the original may have waited for a store that is still outstanding
    bool low_store;                // a store to real LDS that may be atomic may be outstanding
    bool low_signal;               // so may a signal in real LDS

    // Accesses are numbered as they are issued on the load counter. The numbers hold in code with no branch.
    int64_t issued, completed;
};

// The tags of inserted waits, by what they are for.
#define TAG_TRANSLATED "spill: translated wait"
#define TAG_USE "spill: wait where a load is used"
#define TAG_BLOCK_END "spill: wait at a block's end"
#define TAG_CARRIED TAG_BLOCK_END ", put off to a barrier"
#define TAG_BARRIER "spill: wait before a barrier"
#define TAG_RELEASE "spill: wait that completes a release"
#define TAG_ORDER "spill: wait that keeps order"
#define TAG_RACE "spill: wait between stores that may race"
#define TAG_OVERWRITE "spill: wait before a register is loaded again"
#define TAG_RESULT "spill: wait for a result"
#define TAG_SLOT "spill: wait in the slot claim"

struct waits waits_at_block_start(uint8_t store_age);
void waits_join(struct waits *waits, const struct waits *other);

// The original issues a DS instruction. What is emitted next stands for it.
void waits_begin_op(struct waits *waits);
void waits_note_lds(struct waits *waits);
void waits_note_spilled(struct waits *waits, const struct isa_inst *inst);
void waits_note_early(struct waits *waits, const struct isa_inst *inst); // a load that stands for a later instruction,
void waits_note_issued(struct waits *waits, int64_t number);             // and then that instruction
void waits_note_original(struct waits *waits, const struct isa_inst *inst); // any but a DS instruction or a wait

// Emits the wait at `index`, or one that promises as much. It also covers the load with the number `load`, unless 0.
void waits_translate(struct waits *waits, struct builder *builder, uint32_t index, int64_t load);
void waits_for_load(struct waits *waits, struct builder *builder, int64_t number);

enum { SPILLED_LOADS = 1, SPILLED_STORES = 2, SPILLED = SPILLED_LOADS | SPILLED_STORES, IN_LDS = 4 };

// Waits for the outstanding accesses of these kinds, if there may be any.
void waits_drain(struct waits *waits, struct builder *builder, unsigned kinds, const char *tag);
void waits_barrier(struct waits *waits, struct builder *builder);
void waits_end_block(struct waits *waits, struct builder *builder, bool carries_stores);

// Waits until a counter is zero, whatever is outstanding.
void emit_drain(struct builder *builder, enum isa_counter counter, const char *tag);
