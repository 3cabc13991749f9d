// What the files of emu/program share, and passes have no use for.
#pragma once

#include "emu/program/builder.h"
#include "emu/program/register_sets.h"

#define UNPLACED UINT32_MAX

// At one index, in this order. The instruction's labels stand between EDIT_AFTER_PREVIOUS and EDIT_BEFORE.
enum edit_kind { EDIT_OUT_OF_LINE, EDIT_FIRST_OF_ALL, EDIT_AFTER_PREVIOUS, EDIT_BEFORE, EDIT_REPLACE };

struct placed_label {
    uint32_t label, position;
};

struct edit {
    uint32_t first, end, sequence;
    enum edit_kind kind;
    ARRAY(struct instruction) code;
    ARRAY(struct placed_label) labels;
};

struct builder edit_open(struct program *program, enum edit_kind kind, uint32_t first, uint32_t end);
void edits_free(struct program *program);

// Completes `inst` for this program's target. False after a refusal.
bool instruction_make(struct program *program, struct isa_inst *inst, uint32_t origin, struct instruction *made);

bool program_refuse_at(struct program *program, uint64_t address, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool program_out_of_memory(struct program *program);

bool find_blocks(struct program *program);

enum exec_change { EXEC_KEPT, EXEC_WIDENS, EXEC_NARROWS, EXEC_ANY_CHANGE };

struct effect {
    struct isa_regs reads, writes;
    uint8_t exec_change;
    bool crosses_lanes;
    bool is_vague; // it may use other registers than these
};

// What is sure of EXEC at some point. The launched lanes are those that the wave started with.
struct exec_facts {
    bool has_launched : 1, has_all : 1;
    bool confined : 1;      // it has no other lane than those
    bool never_widened : 1; // nor has it had one so far
};

// In exec.c.
enum exec_change exec_change(const struct isa_inst *inst); // of one that writes EXEC
bool find_exec(struct program *program, const struct effect *effects, struct exec_facts *before);

// In loading.c. `loading` starts zeroed and has a set for each instruction.
void find_loading(struct program *program, const struct effect *effects, struct isa_regs *loading);

struct liveness {
    struct isa_regs *busy, *loading; // by instruction
    struct exec_facts *exec;
    struct isa_regs named;      // by some instruction
    struct isa_regs touched;    // those, and the temporaries given out since
    struct isa_regs whole_wave; // vector registers that may get values in lanes that were never launched
    struct isa_regs by_lane;    // those of them that do so whatever EXEC is
};

struct liveness *liveness(struct program *program);

// Saving and restoring borrowed registers, in borrow.c and registers.c.
void borrow_vgpr(struct builder *builder, unsigned index, bool all_lanes);
void borrow_sgpr(struct builder *builder, unsigned index);
void await_scc(struct builder *builder); // before inserted code reads it
bool grow_registers(struct program *program, enum isa_file file, unsigned count);
// On gfx90a the top SGPRs of the allocation are, from above, VCC, XNACK_MASK and FLAT_SCRATCH. This frees `count`.
enum { SPECIAL_SGPRS = 6 };
bool make_room_for_specials(struct program *program, unsigned count);

// Unrolled over whole sets, these compile to a few vector instructions.
