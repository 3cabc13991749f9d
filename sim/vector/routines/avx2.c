/* The routines for AVX2: eight lanes at a time. */
#include "sim/vector/step.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WIDTH 8
#define HOST(name) _mm256_##name
typedef __m256i host_integers;
#include "sim/vector/routines/types.h"

INLINE words spread_bits(uint64_t bits) {
    const words each = {1, 2, 4, 8, 16, 32, 64, 128};
    return (splat(bits) & each) == each;
}

INLINE uint64_t gather_bits(words mask) { return (unsigned)_mm256_movemask_ps((__m256)mask); }

INLINE words pick(words mask, words yes, words no) {
    return (words)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
}

INLINE words from_row(const uint32_t *row, words positions) {
    __m256i low = _mm256_permutevar8x32_epi32(*(const __m256i *)row, (__m256i)positions);
    __m256i high = _mm256_permutevar8x32_epi32(*(const __m256i *)(row + WIDTH), (__m256i)positions);
    return pick(positions << 28, (words)high, (words)low);
}

INLINE void widen_halves(words pairs, floats *low, floats *high) {
    const words order = {0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a,
                         0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a};
    __m256i sorted = _mm256_permute4x64_epi64(_mm256_shuffle_epi8((__m256i)pairs, (__m256i)order), 0xd8);
    *low = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
    *high = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
}

INLINE words to_half(floats value) {
    return (words)_mm256_cvtepu16_epi32(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

INLINE doubles lower_doubles(floats value) { return _mm256_cvtps_pd(_mm256_castps256_ps128(value)); }
INLINE doubles upper_doubles(floats value) { return _mm256_cvtps_pd(_mm256_extractf128_ps(value, 1)); }
INLINE floats joined(doubles lower, doubles upper) {
    return _mm256_set_m128(_mm256_cvtpd_ps(upper), _mm256_cvtpd_ps(lower));
}

#define ROUND(value, direction) _mm256_round_ps(value, (direction) | _MM_FROUND_NO_EXC)

#include "sim/vector/routines/all.h"

instruction_handler *const avx2_routines[ROUTINE_COUNT] = {EACH_ROUTINE(ROUTINE_ENTRY)};
#else
instruction_handler *const avx2_routines[ROUTINE_COUNT] = {0};
#endif
