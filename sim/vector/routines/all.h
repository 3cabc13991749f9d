/* The loop that every routine shares, and the routines. A file for each instruction set includes this after defining
 * its few primitives. */
#pragma once

#include "sim/vector/series.h"

/* What a routine reads and writes: a bit for each enum step_input, and these. */
enum shape {
    A = 1 << INPUT_A,
    AB = A | 1 << INPUT_B,
    ABC = AB | 1 << INPUT_C,
    A_HIGH = 1 << INPUT_A_HIGH,
    B_HIGH = 1 << INPUT_B_HIGH,
    C_HIGH = 1 << INPUT_C_HIGH,
    CONDITION = 1 << 6,
    MASK_RESULT = 1 << 7,
    WIDE_RESULT = 1 << 8,
    NO_RESULT = 1 << 9,
};

/* WIDTH lanes, from `first` on. */
struct chunk {
    words a, b, c, a_high, b_high, c_high;
    words flag; /* in: the condition. Out: the mask result */
    words high; /* out: a wide result's high dword */
    unsigned first;
    uint32_t immediate, mode;
};

typedef words chunk_function(struct chunk *chunk);

/* A row is read in order. Any other input is spread over `spare`, which is read again and again. */
struct cursor {
    const words *next;
    size_t stride;
};

INLINE struct cursor open_input(struct wave *wave, const struct step *step, enum step_input input, words *spare) {
    const uint32_t *at = step->constants >> input & 1 ? &step->input[input] : wave_at(wave, step->input[input]);
    size_t is_row = step->rows >> input & 1;
    *spare = splat(*at);
    return (struct cursor){is_row ? (const words *)at : spare, is_row};
}

INLINE words advance(struct cursor *cursor) {
    words value = *cursor->next;
    cursor->next += cursor->stride;
    return value;
}

#define EACH_INPUT(X)                                                                                                  \
    X(INPUT_A, a) X(INPUT_B, b) X(INPUT_C, c) X(INPUT_A_HIGH, a_high) X(INPUT_B_HIGH, b_high) X(INPUT_C_HIGH, c_high)
#define OPEN(input, name)                                                                                              \
    words name##_spare;                                                                                                \
    struct cursor name = shape >> input & 1 ? open_input(wave, step, input, &name##_spare) : (struct cursor){0};
#define READ(input, name) .name = shape >> input & 1 ? advance(&name) : (words){0},

/* Returns the active lanes' flags. */
INLINE uint64_t run_chunks(struct wave *wave, const struct step *step, unsigned shape, chunk_function *function) {
    EACH_INPUT(OPEN)
    const unsigned lanes = wave->lanes;
    const uint32_t immediate = step->immediate, mode = wave->mode;
    const uint64_t exec = (wave_sgpr64(wave, step->exec_slot) | -(uint64_t)step->all_lanes) & wave->lane_mask;
    const uint64_t condition = shape & CONDITION ? wave_mask(wave, step->condition_slot) : 0;
    const bool partial = exec != wave->lane_mask;
    words *low = (words *)wave_at(wave, step->dst), *high = low + lanes / WIDTH;
    uint64_t flags = 0;
    unsigned first = 0;
    do {
        struct chunk chunk = {EACH_INPUT(READ).first = first, .immediate = immediate, .mode = mode};
        if (shape & CONDITION)
            chunk.flag = spread_bits(condition >> first);
        words result = function(&chunk);
        if (shape & MASK_RESULT)
            flags |= gather_bits(chunk.flag) << first;
        if (shape & NO_RESULT)
            continue;
        if (__builtin_expect(partial, 0)) {
            result = pick(spread_bits(exec >> first), result, *low);
            if (shape & WIDE_RESULT)
                chunk.high = pick(spread_bits(exec >> first), chunk.high, *high);
        }
        *low++ = result;
        if (shape & WIDE_RESULT)
            *high++ = chunk.high;
    } while ((first += WIDTH) < lanes);
    return flags & exec;
}

/* `unusual`, if there is one, flags the lanes that the routine cannot do. */
INLINE void run_routine(struct wave *wave, const struct prepared *prepared, unsigned shape, chunk_function *function,
                        chunk_function *unusual) {
    const struct step *step = step_of(prepared);
    if (__builtin_expect((wave->mode ^ USUAL_MODE) & step->mode_bits, 0) ||
        (unusual && run_chunks(wave, step, shape | MASK_RESULT | NO_RESULT, unusual))) {
        run_instruction_portably(wave, prepared);
        return;
    }
    uint64_t flags = run_chunks(wave, step, shape, function);
    if (shape & MASK_RESULT)
        wave_set_mask(wave, step->mask_slot, flags);
    if (shape & NO_RESULT)
        wave_set_mask(wave, step->exec_copy_slot, flags);
}

/* The expression sees `chunk`, and its sources as a, b and c of the given type. */
#define CHUNK_FUNCTION(name, type, ...)                                                                                \
    INLINE words name(struct chunk *chunk) {                                                                           \
        __attribute__((unused)) type a = (type)chunk->a, b = (type)chunk->b, c = (type)chunk->c;                       \
        return (words)(__VA_ARGS__);                                                                                   \
    }

#define HANDLER(name, shape, unusual)                                                                                  \
    static void name##_routine(struct wave *wave, const struct prepared *prepared) {                                   \
        run_routine(wave, prepared, shape, name##_chunk, unusual);                                                     \
    }

#define TYPED_ROUTINE(name, type, shape, ...) CHUNK_FUNCTION(name##_chunk, type, __VA_ARGS__) HANDLER(name, shape, NULL)
#define ROUTINE(name, shape, ...) TYPED_ROUTINE(name, words, shape, __VA_ARGS__)
#define ROUTINE_ENTRY(name) [ROUTINE_##name] = name##_routine,

#define ON_INTEGERS(name, a, b) ((words)HOST(name)((host_integers)(a), (host_integers)(b)))

INLINE words lane_numbers(unsigned first) {
    static const alignas(64) uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const words *)numbers + first;
}

/* The lanes where a comparison holds. A relation that includes "unordered" is the opposite of one that does not. */
#define RELATED(type, relation, a, b)                                                                                  \
    __extension__({                                                                                                    \
        int flip = -(int)((relation) >> 3 & 1), ordered = (int)(relation) ^ flip;                                      \
        (type)(((((a) < (b)) & -(ordered & 1)) | (((a) == (b)) & -(ordered >> 1 & 1)) |                                \
                (((a) > (b)) & -(ordered >> 2 & 1))) ^                                                                 \
               flip);                                                                                                  \
    })

#define COMPARISON(name, type)                                                                                         \
    TYPED_ROUTINE(name, type, AB | MASK_RESULT | NO_RESULT, chunk->flag = RELATED(words, chunk->immediate, a, b))

#include "sim/vector/routines/integer.h"

#include "sim/vector/routines/float.h"

#include "sim/vector/routines/staging.h"
#include "sim/vector/routines/wide.h"

#include "sim/vector/routines/division.h"
