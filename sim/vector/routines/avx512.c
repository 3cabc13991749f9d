/* The routines for AVX-512: sixteen lanes at a time. */
#include "sim/vector/step.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WIDTH 16
#define HOST(name) _mm512_##name
typedef __m512i host_integers;
#include "sim/vector/routines/types.h"

INLINE words spread_bits(uint64_t bits) { return (words)_mm512_movm_epi32((__mmask16)bits); }
INLINE uint64_t gather_bits(words mask) { return _mm512_movepi32_mask((__m512i)mask); }

INLINE words pick(words mask, words yes, words no) {
    return (words)_mm512_mask_blend_epi32(_mm512_movepi32_mask((__m512i)mask), (__m512i)no, (__m512i)yes);
}

INLINE words from_row(const uint32_t *row, words positions) {
    return (words)_mm512_permutexvar_epi32((__m512i)positions, *(const __m512i *)row);
}

INLINE void widen_halves(words pairs, floats *low, floats *high) {
    *low = _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)pairs));
    *high = _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)(pairs >> 16)));
}

INLINE words to_half(floats value) {
    return (words)_mm512_cvtepu16_epi32(_mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

INLINE doubles lower_doubles(floats value) { return _mm512_cvtps_pd(_mm512_castps512_ps256(value)); }
INLINE doubles upper_doubles(floats value) { return _mm512_cvtps_pd(_mm512_extractf32x8_ps(value, 1)); }

INLINE floats joined(doubles lower, doubles upper) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(lower)), _mm512_cvtpd_ps(upper), 1);
}

#define ROUND(value, direction) _mm512_roundscale_ps(value, (direction) | _MM_FROUND_NO_EXC)

#include "sim/vector/routines/all.h"

instruction_handler *const avx512_routines[ROUTINE_COUNT] = {EACH_ROUTINE(ROUTINE_ENTRY)};
#else
instruction_handler *const avx512_routines[ROUTINE_COUNT] = {0};
#endif
