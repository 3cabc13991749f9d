// A pointer leads to the piece of its allocation in which it lies, so that a pointer into a pool of many gigabytes
// does not cost reading them all.
#include "shim/hsa/reach.h"

#include "shim/hsa/fine_grained.h"
#include "shim/hsa/modules.h"

enum { PIECE_BYTES = 16 << 20 };

bool late_code_add(struct late_code *code, const struct chip *chip, const struct kernel *caller,
                   const hsa_executable_t *executable, unsigned kinds) {
    struct held_modules held;
    bool any = false;
    modules_hold(chip, caller->object, executable, &held);
    for (size_t index = 0; index < held.list.count; index++) {
        const struct emu_module *module = &held.list.items[index];
        bool has_atomics = !module->object;
        for (size_t i = 0; i < module->function_count; i++)
            if (emu_function_atomics(module->object, caller->metadata->wave_size, module->functions[i]) & kinds ||
                !ARRAY_PUSH(&code->harmless, module->loaded_base + module->functions[i]))
                has_atomics = true;
        any |= has_atomics && ARRAY_PUSH(&code->modules, modules_range(&held, index));
    }
    modules_release(&held);
    return any;
}

void late_code_free(struct late_code *code) {
    free(code->modules.items);
    free(code->harmless.items);
    *code = (struct late_code){0};
}

static bool is_among(const struct emu_range *ranges, size_t count, uint64_t address) {
    while (count && (address < ranges[count - 1].start || address >= ranges[count - 1].end))
        count--;
    return count;
}

// Any other address in such a module may be a table of its functions.
static bool is_harmless(const struct late_code *code, uint64_t address) {
    size_t left = code->harmless.count;
    while (left && code->harmless.items[left - 1] != address)
        left--;
    return left;
}

static unsigned look_at(struct reach *reach, uint64_t word, bool follows) {
    const struct late_code *code = reach->late_code;
    if (word >> 47 || word < 1 << 16)
        return 0;
    if (is_among(code->modules.items, code->modules.count, word))
        return is_harmless(code, word) ? 0 : REACHES_LATE_CODE;
    struct emu_range whole = {0};
    unsigned found = fine_grained_may_lie_at((void *)word, &whole) ? REACHES_FINE_GRAINED : 0;
    if (follows && word >= whole.start && word < whole.end &&
        !is_among(reach->pieces.items, reach->pieces.count, word)) {
        uint64_t start = word - (word - whole.start) % PIECE_BYTES;
        (void)ARRAY_PUSH(&reach->pieces,
                         (struct emu_range){start, whole.end - start < PIECE_BYTES ? whole.end : start + PIECE_BYTES});
    }
    return found;
}

static unsigned look_through(struct reach *reach, struct span words, size_t step, bool follows) {
    unsigned found = 0;
    uint64_t word, last = 0;
    for (size_t at = 0; span_read(words, at, &word, sizeof word); at += step, last = word)
        found |= word != last ? look_at(reach, word, follows) : 0;
    return found;
}

unsigned reach_from(struct reach *reach, struct span roots, bool follows) {
    unsigned found = look_through(reach, roots, sizeof(uint32_t), follows);
    while (reach->pieces_read < reach->pieces.count) {
        struct emu_range piece = reach->pieces.items[reach->pieces_read++];
        size_t size = piece.end - piece.start;
        uint8_t *copy = malloc(size);
        if (copy && HSA(hsa_memory_copy)(copy, (void *)piece.start, size) == HSA_STATUS_SUCCESS)
            reach->found_in_pieces |= look_through(reach, (struct span){copy, size}, sizeof(uint64_t), true);
        else
            reach->found_in_pieces |= REACHES_FINE_GRAINED | REACHES_LATE_CODE;
        free(copy);
    }
    return found | (follows ? reach->found_in_pieces : 0);
}

void reach_free(struct reach *reach) { free(reach->pieces.items); }
