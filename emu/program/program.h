// One kernel and its callees as a list of instructions, which passes read and edit.
//
// Reading the code has already removed every dependence on its address:
// - s_getpc_b64 is two moves of the address that the loaded original would have got, which emu_place() fills in;
// - a jump or call through a register is an s_branch or s_call_b64 to a label, after comparisons if it has several
//   possible targets. What is left of s_setpc_b64 returns from a call, and no s_swappc_b64 is left, unless
//   foreign_pass() has run;
// - the kernel starts at instruction 0, whichever preload entry the hardware takes.
// A branch to a label has any reach, and needs no register for it.
//
// A pass reads `instructions`, which stay as they are while it queues edits (builder.h). program_commit() applies them.
#pragma once

#include "emu/assembly.h"
#include "isa.h"

#define NO_INDEX UINT32_MAX
#define NO_LABEL 0

struct instruction {
    uint32_t origin; // address in the original; for an inserted instruction, that of the place it was put at
    uint32_t target; // the label of a branch or call, else NO_LABEL
    uint32_t block;
    bool inserted;
    uint8_t pass;                   // enum emu_pass_id: the one that inserted it
    struct emu_reference reference; // what its literal will be, if it has a part: until then that value is unknown
    const char *tag;                // a static name that a pass gave it, by which a mutation test finds it; or NULL
    struct isa_inst isa;
};

// A call ends a block, and its one successor is the callee's entry. A return leads to the instruction after each call
// that may have reached it. So a data-flow analysis over these edges needs no special case for calls.
struct block {
    uint32_t first, count;
    const uint32_t *successors, *predecessors; // block indices; a conditional branch lists its fall-through first
    uint32_t successor_count, predecessor_count;
    uint32_t function; // 0 is the kernel; code that jumps or tail calls share counts as one function
};

struct program {
    const struct emu_object *object;
    const struct emu_kernel *kernel;
    const struct isa_target *target;
    unsigned wave_size;
    bool xnack;                       // it is on, or "any": a memory instruction may be replayed
    struct isa_descriptor descriptor; // of the rewritten kernel; call program_descriptor_changed() after an edit
    struct isa_kernel_setup setup;    // the same, unpacked

    union {
        const struct instruction *instructions;
        struct instruction *editable; // whoever changes one must call isa_complete(): layout trusts its `words`
    };
    uint32_t count;
    struct block *blocks; // in the order of their instructions
    uint32_t block_count, function_count;

    uint8_t pass;   // enum emu_pass_id: the one at work
    bool calls_out; // a jump or call goes through a pointer that may come from another module

    // The first refusal stands, and makes every later builder call do nothing: a pass need not check each step.
    bool failed;
    struct emu_refusal *refusal;

    // The rest belongs to emu/program.
    ARRAY(uint32_t) labels; // the instruction that each label stands before
    uint32_t *edges;
    struct module *others; // modules.h; NULL if no list was given
    size_t other_count;
    ARRAY(struct pointer_site) pointer_sites; // foreign.h
    struct made_instruction *made;
    struct isa_operand preload_flag; // the SGPR that tells which entry was taken, if the kernel has two
    ARRAY(struct edit) edits;
    struct liveness *liveness;
    struct isa_regs reserved;
    struct emu_registers budget; // the descriptor grows no further; zeros set no bound
    bool met_budget;             // something was denied for that
    bool has_save_area;
    uint32_t save_area; // where this pass's borrowed registers go in scratch
};

// Fills a zeroed `program`. Call program_free() whether or not it succeeds.
bool program_read(struct program *program, const struct emu_object *object, const struct emu_kernel *kernel,
                  struct emu_refusal *refusal);
// The same, with the functions of other modules that the kernel may call. `others` may be NULL.
bool program_read_with(struct program *program, const struct emu_object *object, const struct emu_kernel *kernel,
                       const struct emu_modules *others, struct emu_refusal *refusal);
void program_free(struct program *program);

// Applies the queued edits and finds the blocks anew. Indices change; labels stay. Returns !program->failed.
bool program_commit(struct program *program);

// Lays the instructions out as machine code. Call assembly_free() whether or not it succeeds.
bool program_assemble(struct program *program, struct assembly *assembly);

// Refuses the kernel because of the instruction at `index`, or NO_INDEX. Returns false.
bool program_refuse(struct program *program, uint32_t index, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Zeroed memory for free(), or NULL after a refusal.
void *program_allocate(struct program *program, size_t count, size_t size);

// For large tables, such as those with an entry per instruction: makes room for `count` items, new ones zeroed.
// `table` may be NULL. After a refusal it returns NULL, and the table stays as it was.
void *table_resize(struct program *program, void *table, size_t count, size_t item_size);
void table_free(void *table);

void program_descriptor_changed(struct program *program);

// A new label, which an edit must then place with emit_label().
uint32_t program_label(struct program *program);
// A label for the existing instruction at `index`: it leads to whatever is inserted before it, too.
uint32_t program_label_at(struct program *program, uint32_t index);

static inline uint32_t program_label_index(const struct program *program, uint32_t label) {
    return program->labels.items[label];
}

// The instruction as it will be once the code is placed.
struct isa_inst instruction_placed(const struct instruction *instruction, const uint64_t addresses[EMU_SYMBOLS]);

static inline bool instruction_is_return(const struct instruction *instruction) {
    return instruction->isa.op == OP_s_setpc_b64;
}

// Whether the next instruction in the list can run directly after this one, or once a call has returned.
static inline bool instruction_falls_through(const struct instruction *instruction) {
    return isa_is(&instruction->isa, ISA_CONDITIONAL | ISA_CALL) ||
           !isa_is(&instruction->isa, ISA_BRANCH | ISA_INDIRECT | ISA_END);
}
