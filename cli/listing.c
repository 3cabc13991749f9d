#include "cli/listing.h"

#include <stdio.h>

#include "cli/cli.h"

enum { CONTEXT_LINES = 3 };

static void add_line(struct listing *listing, const char *text, uint32_t origin, bool is_original) {
    struct line line = {strdup(text), origin, is_original};
    bool added = line.text ? ARRAY_PUSH(&listing->lines, line) : false;
    if (!added) {
        free(line.text);
        listing->failed = true;
    }
}

// A branch has no distance before layout, so it is shown with its label. Labels keep their numbers through the passes.
static void add_instruction(struct listing *listing, const struct instruction *instruction) {
    char text[ISA_TEXT_BYTES + 16];
    struct isa_inst placed = instruction_placed(instruction, listing->addresses);
    isa_print(&placed, text);
    if (instruction->target != NO_LABEL)
        sprintf(strrchr(text, ' '), " L%u", instruction->target);
    add_line(listing, text, instruction->origin, !instruction->inserted);
}

struct pair {
    uint32_t key, value;
};

static int by_key(const void *left, const void *right) {
    const struct pair *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : (a->value > b->value) - (a->value < b->value);
}

void listing_take(const struct program *program, struct listing *listing) {
    struct pair *labels = calloc(program->count + 1, sizeof *labels),
                *label = labels; // by the instruction they lead to
    size_t count = 0;
    listing_free(listing);
    *listing = (struct listing){.addresses = listing->addresses, .failed = !labels};
    if (!labels)
        return;
    for (const struct instruction *each = program->instructions; each < program->instructions + program->count; each++)
        if (each->target != NO_LABEL)
            labels[count++] = (struct pair){program_label_index(program, each->target), each->target};
    qsort(labels, count, sizeof *labels, by_key);
    for (uint32_t index = 0; index < program->count; index++) {
        for (; label < labels + count && label->key == index; label++) {
            char text[16];
            snprintf(text, sizeof text, "L%u:", label->value);
            if (label[1].value != label->value)
                add_line(listing, text, program->instructions[index].origin, false);
        }
        add_instruction(listing, &program->instructions[index]);
    }
    free(labels);
}

void listing_free(struct listing *listing) {
    for (size_t index = 0; index < listing->lines.count; index++)
        free(listing->lines.items[index].text);
    free(listing->lines.items);
}

void listing_put_json(struct json *json, const char *key, const struct listing *listing) {
    json_open_array(json, key);
    for (size_t index = 0; index < listing->lines.count; index++)
        json_put_string(json, NULL, listing->lines.items[index].text);
    json_close(json);
}

// ---- Differences

struct marked {
    const struct line *line;
    char mark;
};

// The first line of `before`, from `first` on, that `line` is unchanged from; or SIZE_MAX. `places` is sorted by
// origin.
static size_t find_twin(const struct listing *before, const struct pair *places, size_t first,
                        const struct line *line) {
    size_t low = 0, high = before->lines.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (places[middle].key < line->origin)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < before->lines.count && places[low].key == line->origin; low++) {
        const struct line *twin = &before->lines.items[places[low].value];
        if (places[low].value >= first && twin->is_original == line->is_original && !strcmp(twin->text, line->text))
            return places[low].value;
    }
    return SIZE_MAX;
}

static size_t merge(const struct listing *before, const struct listing *after, struct pair *places,
                    struct marked *merged) {
    size_t count = 0, next = 0;
    for (uint32_t index = 0; index < before->lines.count; index++)
        places[index] = (struct pair){before->lines.items[index].origin, index};
    qsort(places, before->lines.count, sizeof *places, by_key);
    for (const struct line *line = after->lines.items; line < after->lines.items + after->lines.count; line++) {
        size_t twin = find_twin(before, places, next, line);
        for (; twin != SIZE_MAX && next <= twin; next++)
            if (next < twin)
                merged[count++] = (struct marked){&before->lines.items[next], '-'};
        merged[count++] = (struct marked){line, twin == SIZE_MAX ? '+' : ' '};
    }
    for (; next < before->lines.count; next++)
        merged[count++] = (struct marked){&before->lines.items[next], '-'};
    return count;
}

static bool is_near_change(const struct marked *merged, size_t count, size_t index) {
    for (size_t other = index < CONTEXT_LINES ? 0 : index - CONTEXT_LINES;
         other < count && other <= index + CONTEXT_LINES; other++)
        if (merged[other].mark != ' ')
            return true;
    return false;
}

bool listing_put_changes(const struct listing *before, const struct listing *after) {
    struct pair *places = calloc(before->lines.count + 1, sizeof *places);
    struct marked *merged = calloc(before->lines.count + after->lines.count + 1, sizeof *merged);
    size_t count = places && merged ? merge(before, after, places, merged) : 0;
    bool in_hunk = false;
    for (size_t index = 0; index < count; index++) {
        const struct line *line = merged[index].line;
        bool shown = is_near_change(merged, count, index);
        if (shown && !in_hunk)
            printf("@@ 0x%x\n", line->origin);
        if (shown)
            printf("%c%s%s\n", merged[index].mark, line->text[0] == 'L' ? " " : "     ", line->text);
        in_hunk = shown;
    }
    free(places);
    free(merged);
    return count > 0;
}
