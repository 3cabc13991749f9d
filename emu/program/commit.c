// Merges the queued edits into a new instruction list.
//
// Out-of-line code piles up until the flow ends anyway, after a jump or an exit. In long straight code the pile is set
// down behind a jump of its own, so that branches to it stay short.
#include "emu/program/internal.h"
#include "emu/program/liveness.h"

enum { PILE_REACH = 6000, MAX_GROWTH = 8 }; // in instructions, and as a multiple of the limit on input

struct merge {
    struct program *program;
    ARRAY(struct instruction) code;
    ARRAY(const struct edit *) pile;
    size_t pile_since, pile_size;
    bool flows; // control can reach the end of `code`
    ARRAY(struct placed_label) placed;
};

static void put(struct merge *merge, const struct instruction *instructions, size_t count) {
    if (!count)
        return;
    if (!ARRAY_RESERVE(&merge->code, count)) {
        program_out_of_memory(merge->program);
        return;
    }
    memcpy(merge->code.items + merge->code.count, instructions, count * sizeof *instructions);
    merge->code.count += count;
    merge->flows = instruction_falls_through(&instructions[count - 1]);
}

static void place(struct merge *merge, uint32_t label, uint32_t index) {
    if (!ARRAY_PUSH(&merge->placed, (struct placed_label){label, index}))
        program_out_of_memory(merge->program);
}

static void put_edit(struct merge *merge, const struct edit *edit) {
    size_t start = merge->code.count;
    put(merge, edit->code.items, edit->code.count);
    for (size_t i = 0; i < edit->labels.count; i++) {
        place(merge, edit->labels.items[i].label, start + edit->labels.items[i].position);
        merge->flows |= edit->labels.items[i].position == edit->code.count;
    }
}

static void set_pile_down(struct merge *merge) {
    struct program *program = merge->program;
    uint32_t over = merge->flows ? program_label(program) : NO_LABEL;
    struct instruction jump;
    if (over && instruction_make(program, (struct isa_inst){.op = OP_s_branch},
                                 merge->code.items[merge->code.count - 1].origin, &jump)) {
        jump.target = over;
        put(merge, &jump, 1);
    }
    for (size_t i = 0; i < merge->pile.count; i++) {
        put_edit(merge, merge->pile.items[i]);
        if (merge->flows)
            program_refuse(program, merge->pile.items[i]->first, "internal error: out-of-line code falls off its end");
    }
    if (over)
        place(merge, over, merge->code.count);
    merge->flows = over;
    merge->pile.count = merge->pile_size = 0;
}

static void add_to_pile(struct merge *merge, const struct edit *edit) {
    if (!merge->pile.count)
        merge->pile_since = merge->code.count;
    merge->pile_size += edit->code.count;
    if (!ARRAY_PUSH(&merge->pile, edit))
        program_out_of_memory(merge->program);
}

static bool pile_is_due(const struct merge *merge, bool at_edit) {
    if (!merge->pile.count || !merge->code.count)
        return false;
    return !merge->flows || (at_edit && merge->code.count - merge->pile_since + merge->pile_size > PILE_REACH);
}

static int by_position(const void *a, const void *b) {
    const struct edit *left = a, *right = b;
    if (left->first != right->first)
        return left->first < right->first ? -1 : 1;
    if (left->kind != right->kind)
        return left->kind < right->kind ? -1 : 1;
    return left->sequence < right->sequence ? -1 : 1;
}

// `moved` receives the new place of each instruction's labels.
static void merge_edits(struct merge *merge, uint32_t *moved) {
    struct program *program = merge->program;
    const struct edit *edit = program->edits.items, *end = edit + program->edits.count;
    for (uint32_t index = 0; !program->failed;) {
        if (edit < end && edit->first < index)
            program_refuse(program, edit->first, "internal error: two edits overlap");
        for (; edit < end && edit->first == index && edit->kind <= EDIT_AFTER_PREVIOUS; edit++)
            (edit->kind == EDIT_OUT_OF_LINE ? add_to_pile : put_edit)(merge, edit);
        if (index == program->count)
            break;
        if (pile_is_due(merge, edit < end && edit->first == index))
            set_pile_down(merge);
        uint32_t start = merge->code.count, next = index + 1;
        merge->flows = true;
        for (; edit < end && edit->first == index && edit->kind == EDIT_BEFORE; edit++)
            put_edit(merge, edit);
        if (edit < end && edit->first == index) {
            next = edit->end;
            put_edit(merge, edit++);
        } else {
            put(merge, &program->instructions[index], 1);
        }
        while (index < next)
            moved[index++] = start;
    }
    if (merge->flows)
        program_refuse(program, program->count - 1, "internal error: the code falls off its end");
    set_pile_down(merge);
}

static void apply_edits(struct program *program) {
    size_t most = program->count;
    for (size_t i = 0; i < program->edits.count; i++)
        most += program->edits.items[i].code.count + 1;
    if (most > (size_t)MAX_GROWTH * EMU_MAX_INSTRUCTIONS) {
        program_refuse(program, NO_INDEX, "rewritten, it would have more than %u instructions",
                       MAX_GROWTH * EMU_MAX_INSTRUCTIONS);
        return;
    }
    qsort(program->edits.items, program->edits.count, sizeof(struct edit), by_position);
    struct merge merge = {.program = program};
    uint32_t *moved = program_allocate(program, program->count, sizeof *moved);
    if (!ARRAY_RESERVE(&merge.code, most))
        program_out_of_memory(program);
    merge_edits(&merge, moved);
    if (!program->failed) {
        for (uint32_t *index = program->labels.items; index < program->labels.items + program->labels.count; index++)
            *index = *index < program->count ? moved[*index] : UNPLACED;
        for (size_t i = 0; i < merge.placed.count; i++)
            program->labels.items[merge.placed.items[i].label] = merge.placed.items[i].position;
        struct instruction *old = program->instructions;
        program->instructions = merge.code.items;
        program->count = merge.code.count;
        merge.code.items = old;
    }
    free(moved);
    free(merge.code.items);
    free((void *)merge.pile.items);
    free(merge.placed.items);
}

bool program_commit(struct program *program) {
    liveness_forget(program);
    if (!program->failed && program->edits.count)
        apply_edits(program);
    edits_free(program);
    program->save_area = align_up(program->descriptor.private_segment_size, 4);
    return !program->failed && find_blocks(program);
}
