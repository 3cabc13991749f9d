// Merges the queued edits into the instruction list. Instructions are large, so the merge is planned first, as pieces,
// and then carried out in place.
//
// Out-of-line code piles up until the flow ends anyway, after a jump or an exit. In long straight code the pile is set
// down behind a jump of its own, so that branches to it stay short.
#include "emu/program/internal.h"
#include "emu/program/liveness.h"

enum { PILE_REACH = 6000, MOST_INSTRUCTIONS = 8 * EMU_MAX_INSTRUCTIONS };

// Some instructions of an edit, or if `code` is NULL, of the list from `from` on.
struct piece {
    const struct instruction *code;
    uint32_t from, to, count;
};

struct merge {
    struct program *program;
    ARRAY(struct piece) pieces;
    uint32_t count;
    ARRAY(const struct edit *) pile;
    size_t pile_since, pile_size;
    bool flows; // control can reach the end of the last piece
    ARRAY(struct placed_label) placed;
    ARRAY(struct placed_label) jumps; // over a pile
};

static void put(struct merge *merge, const struct instruction *code, uint32_t from, uint32_t count) {
    struct piece *last = merge->pieces.count ? &merge->pieces.items[merge->pieces.count - 1] : NULL;
    if (!count)
        return;
    if (!code && last && !last->code && last->from + last->count == from && last->to + last->count == merge->count)
        last->count += count;
    else if (!ARRAY_PUSH(&merge->pieces, (struct piece){code, from, merge->count, count}))
        program_out_of_memory(merge->program);
    merge->count += count;
    merge->flows = instruction_falls_through(&(code ? code : merge->program->instructions)[from + count - 1]);
}

static void place(struct merge *merge, uint32_t label, uint32_t index) {
    if (!ARRAY_PUSH(&merge->placed, (struct placed_label){label, index}))
        program_out_of_memory(merge->program);
}

static void put_edit(struct merge *merge, const struct edit *edit) {
    size_t start = merge->count;
    put(merge, edit->code.items, 0, edit->code.count);
    for (size_t i = 0; i < edit->labels.count; i++) {
        place(merge, edit->labels.items[i].label, start + edit->labels.items[i].position);
        merge->flows |= edit->labels.items[i].position == edit->code.count;
    }
}

static void set_pile_down(struct merge *merge) {
    struct program *program = merge->program;
    uint32_t over = merge->flows ? program_label(program) : NO_LABEL;
    if (over && !ARRAY_PUSH(&merge->jumps, (struct placed_label){over, merge->count}))
        program_out_of_memory(program);
    merge->count += over != NO_LABEL;
    for (size_t i = 0; i < merge->pile.count; i++) {
        put_edit(merge, merge->pile.items[i]);
        if (merge->flows)
            program_refuse(program, merge->pile.items[i]->first, "internal error: out-of-line code falls off its end");
    }
    if (over)
        place(merge, over, merge->count);
    merge->flows = over;
    merge->pile.count = merge->pile_size = 0;
}

static void add_to_pile(struct merge *merge, const struct edit *edit) {
    if (!merge->pile.count)
        merge->pile_since = merge->count;
    merge->pile_size += edit->code.count;
    if (!ARRAY_PUSH(&merge->pile, edit))
        program_out_of_memory(merge->program);
}

static bool pile_is_due(const struct merge *merge, bool at_edit) {
    if (!merge->pile.count || !merge->count)
        return false;
    return !merge->flows || (at_edit && merge->count - merge->pile_since + merge->pile_size > PILE_REACH);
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
        uint32_t start = merge->count, next = index + 1;
        merge->flows = true;
        for (; edit < end && edit->first == index && edit->kind == EDIT_BEFORE; edit++)
            put_edit(merge, edit);
        if (edit < end && edit->first == index) {
            next = edit->end;
            put_edit(merge, edit++);
        } else {
            put(merge, NULL, index, 1);
        }
        while (index < next)
            moved[index++] = start;
    }
    if (merge->flows)
        program_refuse(program, program->count - 1, "internal error: the code falls off its end");
    set_pile_down(merge);
}

// Pieces of the list keep their order, so those that move down go first to last, and those that move up last to first.
static void move_pieces(const struct merge *merge, struct instruction *list) {
    const struct piece *first = merge->pieces.items, *end = first + merge->pieces.count;
    for (const struct piece *piece = first; piece < end; piece++)
        if (!piece->code && piece->to < piece->from)
            memmove(list + piece->to, list + piece->from, piece->count * sizeof *list);
    for (const struct piece *piece = end; piece-- > first;)
        if (piece->code || piece->to > piece->from)
            memmove(list + piece->to, (piece->code ? piece->code : list) + piece->from, piece->count * sizeof *list);
    for (size_t i = 0; i < merge->jumps.count; i++) {
        struct instruction *jump = &list[merge->jumps.items[i].position];
        instruction_make(merge->program, &(struct isa_inst){.op = OP_s_branch}, jump[-1].origin, jump);
        jump->target = merge->jumps.items[i].label;
    }
}

static void carry_out(const struct merge *merge, const uint32_t *moved) {
    struct program *program = merge->program;
    if (merge->count > MOST_INSTRUCTIONS) {
        program_refuse(program, NO_INDEX, "rewritten, it would have more than %d instructions", MOST_INSTRUCTIONS);
        return;
    }
    struct instruction *list = table_resize(program, program->editable, merge->count, sizeof *list);
    if (!list)
        return;
    move_pieces(merge, program->editable = list);
    for (size_t label = 0; label < program->labels.count; label++) {
        uint32_t *index = &program->labels.items[label];
        *index = *index < program->count ? moved[*index] : UNPLACED;
    }
    for (size_t i = 0; i < merge->placed.count; i++)
        program->labels.items[merge->placed.items[i].label] = merge->placed.items[i].position;
    program->count = merge->count;
}

static void apply_edits(struct program *program) {
    qsort(program->edits.items, program->edits.count, sizeof(struct edit), by_position);
    struct merge merge = {.program = program};
    uint32_t *moved = program_allocate(program, program->count, sizeof *moved);
    merge_edits(&merge, moved);
    if (!program->failed)
        carry_out(&merge, moved);
    free(moved);
    free(merge.pieces.items);
    free((void *)merge.pile.items);
    free(merge.placed.items);
    free(merge.jumps.items);
}

bool program_commit(struct program *program) {
    bool changes = program->edits.count || !program->blocks;
    liveness_forget(program);
    if (!program->failed && program->edits.count)
        apply_edits(program);
    edits_free(program);
    program->has_save_area = false;
    return !program->failed && (!changes || find_blocks(program));
}
