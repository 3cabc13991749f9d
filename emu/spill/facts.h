// The abstract machine of the address analysis: what is known about each register and scratch dword, within one block.
#pragma once

#include "emu/program/program.h"
#include "emu/spill/value.h"

enum trait {
    VARIES = 1 << 0,           // it may differ between the lanes or the waves of a workgroup
    WITHIN_ENTRY = 1 << 1,     // a lane mask with no lane that was inactive when the wave started
    EQUALS_ENTRY = 1 << 2,     // the lane mask with which the wave started
    NO_LANES = 1 << 3,         // a lane mask of zeros
    ALL_LANES = 1 << 4,        // a lane mask of ones
    COMPLETES_EXEC = 1 << 5,   // a lane mask with every lane of the entry mask that EXEC now lacks
    SCRATCH_RESOURCE = 1 << 6, // the last word of the scratch buffer's descriptor
    UNANIMOUS = 1 << 7,        // a lane mask with the same bit in every lane that the workgroup started with

    // The turn's lanes are those that a divergent loop last went on with, or all if EXEC has been whole since.
    COVERS_TURN = 1 << 8,    // a lane mask with all of them
    COMPLETES_TURN = 1 << 9, // with all of them that EXEC now lacks
    ENDS_LOOP = 1 << 10,     // with every other lane of the entry mask
};

// What is kept from block to block. For a vector register it holds in every lane that the wave started with.
struct summary {
    struct value value;
    uint32_t traits;
    uint32_t swizzle; // see swizzle.h
};

static inline struct summary summary_join(struct summary a, struct summary b, uint32_t traits) {
    return (struct summary){value_join(a.value, b.value), traits, a.swizzle == b.swizzle ? a.swizzle : 0};
}

// A vector value is `root` plus something in [low, high]. The root is a scalar that `reg` held, less `shift`, just
// before instruction `index`.
struct root {
    uint32_t name; // 0 if there is none
    uint32_t index;
    uint16_t reg;
    int32_t shift, low, high;
    struct value value; // of `reg`
};

// What holds in the active lanes. Two values with one name differ by the difference of their shifts.
struct fact {
    struct value value;
    uint32_t traits;
    uint32_t name; // 0 until the value is put in a register
    int32_t shift;
    struct root root;
    uint32_t swizzle;
};

// A cell is a register, a lane that holds a scalar, or a dword of scratch. Scalar registers keep isa_regs' numbers.
enum { CELL_VGPR = ISA_REG_SCC + 1, MAX_SCRATCH_CELLS = 4096, MAX_LANE_HOLDERS = 4, PIECE_CELLS = 16 };

// The value named `latest` is the upper half of `reciprocal` times the value `dividend` + `shift`, moved right by
// `bits`, times `factor`.
struct division {
    uint32_t dividend;
    int32_t shift;
    uint32_t reciprocal, bits, latest;
    int32_t factor;
};

struct machine {
    const struct program *program;
    unsigned cell_agpr, cell_lanes, cell_scratch, cell_count;
    unsigned lane_holders[MAX_LANE_HOLDERS], holder_count; // the VGPRs whose lanes have cells
    ARRAY(struct isa_access) accesses; // of all instructions, listed once because a loop is stepped many times
    uint32_t *first_accesses;          // for each instruction, and then their number
    struct summary *summaries;
    bool *written; // for each PIECE_CELLS summaries: the machine has changed a vector register or scratch among them
    struct swizzle *swizzles; // the pass's table, or NULL if it needs none
    struct fact *facts;
    uint64_t *stamps; // a cell's fact counts while its stamp is not before its kind's epoch
    uint64_t clock, scalar_epoch, vector_epoch;
    uint32_t names;
    uint32_t index; // of the current instruction

    // SCC is set if, and only if, the value `name` + `shift` stands in `relation` to `bound`.
    struct {
        uint32_t name;
        int32_t shift, bound;
        uint8_t relation;
        bool is_signed;
    } comparison;
    struct division division; // the last one

    const bool *is_steady; // for each instruction, or NULL: it loads what no wave writes between the same barriers
    bool scalars_change;   // the kernel counts on changes in the memory that its scalar loads read
    bool waves_differ;     // set by the caller: they may not all run the current block equally often
    bool step_varies;      // the last instruction may do different things in different waves
};

// Scratch gets what the registers leave of `most_cells`; false if those need more. The summaries are the caller's.
// Call machine_free() whether or not it succeeds.
bool machine_open(struct machine *machine, struct program *program, int64_t most_cells);
void describe_kernel_entry(struct machine *machine); // in analysis.c
void machine_free(struct machine *machine);

// Forgets all but the summaries, as at the start of a block.
void machine_enter_block(struct machine *machine);
void machine_step(struct machine *machine, uint32_t index);

// Whether a block that ends with `last` may go on to the successor with this number.
bool machine_may_follow(const struct machine *machine, const struct isa_inst *last, unsigned successor);

// One dword of an operand, whatever its modifiers.
struct fact machine_read(struct machine *machine, const struct isa_operand *operand, unsigned dword);
struct fact machine_cell(struct machine *machine, unsigned cell);
bool machine_read_sources(struct machine *machine, const struct isa_inst *inst, struct fact sources[3]); // as integers
void machine_assume(struct machine *machine, unsigned cell, struct value value);

// masks.c
enum {
    COMPLETES = COMPLETES_EXEC | COMPLETES_TURN,
    MASK_TRAITS = WITHIN_ENTRY | EQUALS_ENTRY | NO_LANES | ALL_LANES | UNANIMOUS | COMPLETES | COVERS_TURN | ENDS_LOOP,
};

#define EITHER_SIZE(name) OP_##name##_b32 : case OP_##name##_b64

struct mask_effect {
    uint32_t result, exec;     // the traits of the mask that the op yields, and of EXEC if it sets that on the side
    bool narrows;              // a new EXEC has no lane that the old one lacked
    struct isa_operand parked; // a mask that has lanes which a new EXEC lacks,
    uint32_t completes;        // and which of COMPLETES that makes it
};

uint32_t exec_traits(const struct machine *machine);
uint32_t mask_traits(const struct machine *machine, const struct isa_operand *operand);
struct mask_effect mask_effect(const struct machine *machine, const struct isa_inst *inst);
struct value mask_has_lanes(uint32_t traits);  // 0, 1 or either
void note_whole_exec(struct machine *machine); // if it is
void note_new_exec(struct machine *machine, const struct mask_effect *effect);

// lanes.c
unsigned choose_lane_holders(struct machine *machine); // returns how many cells they take from `cell_lanes` on
unsigned lane_cell(const struct machine *machine, const struct isa_inst *inst); // that it reads or writes alone, or 0
void write_lane(struct machine *machine, const struct isa_inst *inst, unsigned cell);
void forget_lanes(struct machine *machine, unsigned first_reg, unsigned count);

// remainders.c. Follows each integer op, and may narrow or name its result.
void follow_division(struct machine *machine, enum isa_op op, const struct fact sources[3], struct fact *result);

// uniform.c
struct uniformity {
    bool numbers; // every result but a vector op's lane mask is the same throughout the workgroup
    bool masks;   // a lane mask that it yields is unanimous
};

struct uniformity uniformity_of(const struct machine *machine, const struct isa_inst *inst,
                                const struct isa_access *accesses, unsigned count);
void describe_varying_inputs(struct machine *machine);

// Both yield `cell_count` for a register beyond the kernel's own.
unsigned cell_of_reg(const struct machine *machine, unsigned reg);
unsigned cell_of(const struct machine *machine, const struct isa_operand *operand, unsigned dword);

static inline struct fact fact_of(struct value value) { return (struct fact){.value = value}; }
struct fact fact_sum(struct fact a, struct fact b);

// The first dword that an ALU op yields; unknown for an op that does not compute addresses.
struct fact machine_evaluate(struct machine *machine, const struct isa_inst *inst);
