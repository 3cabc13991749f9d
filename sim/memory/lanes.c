/* The loads and stores of every width. With all lanes active they work on four lanes at a time. */
#include "sim/memory/lanes.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))

typedef uint32_t quad __attribute__((vector_size(16), aligned(4)));

#define STEPS_4(n) (n), (n) + 4, (n) + 8, (n) + 12
#define STEPS_16(n) STEPS_4(n), STEPS_4((n) + 16), STEPS_4((n) + 32), STEPS_4((n) + 48)
const uint32_t zero_per_lane[MAX_LANES];
const uint32_t four_per_lane[MAX_LANES] = {STEPS_16(0), STEPS_16(64), STEPS_16(128), STEPS_16(192)};

uint64_t lanes_within(const uint32_t *offsets, unsigned lanes, uint32_t low, uint32_t span) {
    uint64_t outside = 0;
#ifdef __SSE2__
    /* The comparison is signed, so both sides move by 2^31. */
    __m128i origin = _mm_set1_epi32((int)(low ^ 0x80000000U)), limit = _mm_set1_epi32((int)(span ^ 0x80000000U));
    for (unsigned lane = 0; lane < lanes; lane += 16) {
        const __m128i *four = (const __m128i *)(offsets + lane);
#define BEYOND(index) _mm_cmpgt_epi32(_mm_sub_epi32(_mm_loadu_si128(four + (index)), origin), limit)
        __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(BEYOND(0), BEYOND(1)), _mm_packs_epi32(BEYOND(2), BEYOND(3)));
        outside |= (uint64_t)_mm_movemask_epi8(bytes) << lane;
    }
#else
    for (unsigned lane = 0; lane < lanes; lane++)
        outside |= (uint64_t)(offsets[lane] - low > span) << lane;
#endif
    return ~outside & UINT64_MAX >> (MAX_LANES - lanes);
}

void lanes_add(uint32_t *sums, const uint32_t *values, unsigned lanes, uint32_t addend) {
    for (unsigned lane = 0; lane < lanes; lane += 4)
        *(quad *)(sums + lane) = *(const quad *)(values + lane) + addend;
}

INLINE bool all_active(unsigned lanes, uint64_t active) { return active == UINT64_MAX >> (MAX_LANES - lanes); }

INLINE void transpose(quad rows[4]) {
    quad low01 = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
    quad low23 = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
    quad high01 = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
    quad high23 = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
    rows[0] = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
    rows[1] = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
    rows[2] = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
    rows[3] = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

INLINE quad read_dwords(uintptr_t address, unsigned dwords) {
    typedef uint64_t halves __attribute__((vector_size(16)));
    uint64_t parts[2] = {0, 0};
    if (dwords == 4) {
        quad whole;
        memcpy(&whole, (const void *)address, sizeof whole);
        return whole;
    }
    memcpy(parts, (const void *)address, sizeof(uint32_t) * dwords);
    return (quad)(halves){parts[0], parts[1]};
}

INLINE void load_dwords(uint32_t *registers, unsigned lanes, uint64_t active, uintptr_t base, const uint32_t *offsets,
                        unsigned dwords) {
    if (!all_active(lanes, active)) {
        FOR_EACH_LANE (lane, active) {
            quad value = read_dwords(base + offsets[lane], dwords);
#pragma GCC unroll 4
            for (unsigned dword = 0; dword < dwords; dword++)
                registers[dword * lanes + lane] = value[dword];
        }
        return;
    }
    for (size_t lane = 0; lane < lanes; lane += 4) {
        quad rows[4];
#pragma GCC unroll 4
        for (size_t row = 0; row < 4; row++)
            rows[row] = read_dwords(base + offsets[lane + row], dwords);
        transpose(rows);
#pragma GCC unroll 4
        for (size_t dword = 0; dword < dwords; dword++)
            *(quad *)(registers + dword * lanes + lane) = rows[dword];
    }
}

INLINE void store_dwords(const uint32_t *registers, unsigned lanes, uint64_t active, uintptr_t base,
                         const uint32_t *offsets, unsigned dwords) {
    if (!all_active(lanes, active)) {
        FOR_EACH_LANE (lane, active) {
            quad value = {0};
#pragma GCC unroll 4
            for (unsigned dword = 0; dword < dwords; dword++)
                value[dword] = registers[dword * lanes + lane];
            memcpy((void *)(base + offsets[lane]), &value, sizeof(uint32_t) * dwords);
        }
        return;
    }
    for (size_t lane = 0; lane < lanes; lane += 4) {
        quad rows[4] = {0};
#pragma GCC unroll 4
        for (size_t dword = 0; dword < dwords; dword++)
            rows[dword] = *(const quad *)(registers + dword * lanes + lane);
        transpose(rows);
#pragma GCC unroll 4
        for (size_t row = 0; row < 4; row++) {
            const void *value = dwords == 1 ? (const void *)&registers[lane + row] : &rows[row];
            memcpy((void *)(base + offsets[lane + row]), value, sizeof(uint32_t) * dwords);
        }
    }
}

#define LOAD(name)                                                                                                     \
    static void name(uint32_t *registers, unsigned lanes, uint64_t active, uintptr_t base, const uint32_t *offsets)
#define STORE(name)                                                                                                    \
    static void name(const uint32_t *registers, unsigned lanes, uint64_t active, uintptr_t base,                       \
                     const uint32_t *offsets)

#define WHOLE_REGISTERS(dwords)                                                                                        \
    LOAD(load_##dwords) { load_dwords(registers, lanes, active, base, offsets, dwords); }                              \
    STORE(store_##dwords) { store_dwords(registers, lanes, active, base, offsets, dwords); }
WHOLE_REGISTERS(1)
WHOLE_REGISTERS(2)
WHOLE_REGISTERS(3)
WHOLE_REGISTERS(4)

#define FOR_ACTIVE_LANES(statement)                                                                                    \
    if (all_active(lanes, active)) {                                                                                   \
        _Pragma("GCC unroll 4") for (size_t lane = 0; lane < lanes; lane++) statement                                  \
    } else {                                                                                                           \
        FOR_EACH_LANE (lane, active)                                                                                   \
            statement                                                                                                  \
    }

/* The value goes into the bits of `field` from `shift` up, and those of `kept` stay. */
#define NARROW_LOAD(name, type, field, shift, kept)                                                                    \
    LOAD(name) {                                                                                                       \
        FOR_ACTIVE_LANES({                                                                                             \
            type value;                                                                                                \
            memcpy(&value, (const void *)(base + offsets[lane]), sizeof value);                                        \
            registers[lane] = (registers[lane] & (kept)) | ((uint32_t)value & (field)) << (shift);                     \
        })                                                                                                             \
    }

#define NARROW_STORE(name, type, shift)                                                                                \
    STORE(name) {                                                                                                      \
        FOR_ACTIVE_LANES({                                                                                             \
            type value = (type)(registers[lane] >> (shift));                                                           \
            memcpy((void *)(base + offsets[lane]), &value, sizeof value);                                              \
        })                                                                                                             \
    }

enum register_part { WHOLE, LOW, HIGH, LOW_CLEARING, HIGH_CLEARING, REGISTER_PARTS };

#define NARROW_FORMATS(type)                                                                                           \
    NARROW_LOAD(load_##type, type, UINT32_MAX, 0, 0)                                                                   \
    NARROW_LOAD(load_low_##type, type, 0xffff, 0, 0xffff0000)                                                          \
    NARROW_LOAD(load_high_##type, type, 0xffff, 16, 0xffff)                                                            \
    NARROW_LOAD(load_only_low_##type, type, 0xffff, 0, 0)                                                              \
    NARROW_LOAD(load_only_high_##type, type, 0xffff, 16, 0)                                                            \
    NARROW_STORE(store_low_##type, type, 0)                                                                            \
    NARROW_STORE(store_high_##type, type, 16)                                                                          \
    static const struct lane_format formats_##type[REGISTER_PARTS] = {                                                 \
        [WHOLE] = {load_##type, store_low_##type, sizeof(type)},                                                       \
        [LOW] = {load_low_##type, store_low_##type, sizeof(type)},                                                     \
        [HIGH] = {load_high_##type, store_high_##type, sizeof(type)},                                                  \
        [LOW_CLEARING] = {load_only_low_##type, store_low_##type, sizeof(type)},                                       \
        [HIGH_CLEARING] = {load_only_high_##type, store_high_##type, sizeof(type)},                                    \
    };
NARROW_FORMATS(uint8_t)
NARROW_FORMATS(int8_t)
NARROW_FORMATS(uint16_t)
NARROW_FORMATS(int16_t)

const struct lane_format byte_format = {load_uint8_t, store_low_uint8_t, 1};
const struct lane_format dword_format = {load_1, store_1, 4};
static const struct lane_format wide_formats[] = {{load_2, store_2, 8}, {load_3, store_3, 12}, {load_4, store_4, 16}};

const struct lane_format *lane_format_for(unsigned bytes, uint32_t flags, bool clears_other_half) {
    enum register_part part = WHOLE;
    if (flags & ISA_D16_HI)
        part = clears_other_half ? HIGH_CLEARING : HIGH;
    else if (flags & ISA_D16)
        part = clears_other_half ? LOW_CLEARING : LOW;
    switch (bytes) {
    case 1: return flags & ISA_SIGNED ? &formats_int8_t[part] : &formats_uint8_t[part];
    case 2: return flags & ISA_SIGNED ? &formats_int16_t[part] : &formats_uint16_t[part];
    case 4: return &dword_format;
    case 8:
    case 12:
    case 16: return &wide_formats[bytes / 4 - 2];
    default: return NULL;
    }
}
