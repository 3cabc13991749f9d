/* The widening and multiplying loops: portable, AVX2 and AVX-512, with the same bits from each. */
#include "sim/matrix/matrix.h"

#include <math.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

union word {
    uint32_t bits;
    float value;
};

/* Moves the fields into place and lets a multiplication mend the bias, which also normalises a denormal. */
static inline float from_f16(uint32_t half) {
    union word word = {(half & 0x7fff) << 13};
    word.value *= 0x1p112F;
    word.bits |= ((half & 0x7c00) == 0x7c00 ? 0x7f800000 : 0) | (half & 0x8000) << 16;
    return word.value;
}

static void widen_f16_portable(float *planes, const uint32_t *registers, unsigned register_count, unsigned lanes) {
    for (unsigned reg = 0; reg < register_count; reg++, registers += lanes, planes += 2 * lanes)
        for (unsigned lane = 0; lane < lanes; lane++) {
            planes[lane] = from_f16(registers[lane]);
            planes[lanes + lane] = from_f16(registers[lane] >> 16);
        }
}

static void widen_bf16_portable(float *planes, const uint32_t *registers, unsigned register_count, unsigned lanes) {
    for (unsigned reg = 0; reg < register_count; reg++, registers += lanes, planes += 2 * lanes)
        for (unsigned lane = 0; lane < lanes; lane++) {
            planes[lane] = (union word){registers[lane] << 16}.value;
            planes[lanes + lane] = (union word){registers[lane] & 0xffff0000}.value;
        }
}

static void multiply_portable(const struct matrix_layout *layout, const float *a, const float *b, const float *c,
                              float *d) {
    for (const struct band *band = layout->bands; band != layout->bands + layout->band_count; band++)
        for (unsigned row = 0; row < BAND_ROWS; row++)
            for (unsigned column = 0; column < layout->columns; column++) {
                float sum = c[band->d[row] + column];
                for (unsigned k = 0; k < layout->depth; k++)
                    sum = fmaf(a[layout->a_at[k] + band->a[row]], b[layout->b_at[k] + band->b + column], sum);
                d[band->d[row] + column] = isnan(sum) ? (union word){DEFAULT_NAN}.value : sum;
            }
}

#ifdef __x86_64__

#define AVX2 __attribute__((target("avx2,fma,f16c")))
#define AVX512 __attribute__((target("avx512f")))
#define UNROLLED _Pragma("GCC unroll 8")

AVX2 static inline __m256 low_f16_avx2(__m256i words) {
    words = _mm256_and_si256(words, _mm256_set1_epi32(0xffff));
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}

AVX512 static inline __m512 low_f16_avx512(__m512i words) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(words)); }

AVX2 static inline __m256 default_nan_avx2(__m256 sum) {
    return _mm256_blendv_ps(sum, (__m256)_mm256_set1_epi32(DEFAULT_NAN), _mm256_cmp_ps(sum, sum, _CMP_UNORD_Q));
}

AVX512 static inline __m512 default_nan_avx512(__m512 sum) {
    return _mm512_mask_mov_ps(sum, _mm512_cmp_ps_mask(sum, sum, _CMP_UNORD_Q), (__m512)_mm512_set1_epi32(DEFAULT_NAN));
}

/* `low` widens the low half of each of its words. */
#define WIDEN(name, target, bits, low)                                                                                 \
    target static void name(float *planes, const uint32_t *registers, unsigned register_count, unsigned lanes) {       \
        for (unsigned reg = 0; reg < register_count; reg++, registers += lanes, planes += 2 * lanes)                   \
            for (unsigned lane = 0; lane < lanes; lane += (bits) / 32) {                                               \
                __m##bits##i words = *(const __m##bits##i *)&registers[lane];                                          \
                _mm##bits##_store_ps(&planes[lane], low(words));                                                       \
                _mm##bits##_store_ps(&planes[lanes + lane], low(_mm##bits##_srli_epi32(words, 16)));                   \
            }                                                                                                          \
    }

#define LOW_BF16_AVX2(words) (__m256) _mm256_slli_epi32(words, 16)
#define LOW_BF16_AVX512(words) (__m512) _mm512_slli_epi32(words, 16)

WIDEN(widen_f16_avx2, AVX2, 256, low_f16_avx2)
WIDEN(widen_f16_avx512, AVX512, 512, low_f16_avx512)
WIDEN(widen_bf16_avx2, AVX2, 256, LOW_BF16_AVX2)
WIDEN(widen_bf16_avx512, AVX512, 512, LOW_BF16_AVX512)

/* Keeps eight sums in flight: a band's two halves, or two bands. Every layout has an even number of bands. */
#define MULTIPLY(name, target, bits, default_nan)                                                                      \
    target static void name(const struct matrix_layout *layout, const float *a, const float *b, const float *c,        \
                            float *d) {                                                                                \
        enum { NEXT_BAND = (bits) == 512, NEXT_COLUMN = NEXT_BAND ? 0 : BAND_COLUMNS / 2 };                            \
        for (const struct band *band = layout->bands; band != layout->bands + layout->band_count;                      \
             band += 1 + NEXT_BAND) {                                                                                  \
            __m##bits sums[2 * BAND_ROWS];                                                                             \
            const float *rows[2 * BAND_ROWS], *columns[2] = {b + band->b, b + band[NEXT_BAND].b + NEXT_COLUMN};        \
            UNROLLED for (unsigned i = 0; i < 2 * BAND_ROWS; i++) {                                                    \
                rows[i] = a + band[i / BAND_ROWS * NEXT_BAND].a[i % BAND_ROWS];                                        \
                sums[i] = _mm##bits##_load_ps(c + SUM_OFFSET(i));                                                      \
            }                                                                                                          \
            for (unsigned k = 0; k < layout->depth; k++) {                                                             \
                size_t a_at = layout->a_at[k], b_at = layout->b_at[k];                                                 \
                UNROLLED for (unsigned i = 0; i < 2 * BAND_ROWS; i++) sums[i] = _mm##bits##_fmadd_ps(                  \
                    _mm##bits##_set1_ps(rows[i][a_at]), _mm##bits##_load_ps(columns[i / BAND_ROWS] + b_at), sums[i]);  \
            }                                                                                                          \
            UNROLLED for (unsigned i = 0; i < 2 * BAND_ROWS; i++)                                                      \
                _mm##bits##_store_ps(d + SUM_OFFSET(i), default_nan(sums[i]));                                         \
        }                                                                                                              \
    }
#define SUM_OFFSET(i) (band[(i) / BAND_ROWS * NEXT_BAND].d[(i) % BAND_ROWS] + (i) / BAND_ROWS * NEXT_COLUMN)

MULTIPLY(multiply_avx2, AVX2, 256, default_nan_avx2)
MULTIPLY(multiply_avx512, AVX512, 512, default_nan_avx512)

#endif

const struct matrix_kernels *matrix_kernels_for(enum host_simd simd) {
    static const struct matrix_kernels kernels[] = {
        [SIMD_PORTABLE] = {widen_f16_portable, widen_bf16_portable, multiply_portable},
#ifdef __x86_64__
        [SIMD_AVX2] = {widen_f16_avx2, widen_bf16_avx2, multiply_avx2},
        [SIMD_AVX512] = {widen_f16_avx512, widen_bf16_avx512, multiply_avx512},
#endif
    };
    return &kernels[simd];
}
