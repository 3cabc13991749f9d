/* The division helpers, where no operand needs scaling. The numerator may be zero. Each routine first looks for a lane
 * that is not so plain, and leaves such an instruction to the portable path. */
#pragma once

INLINE words far_from_one(floats value) { return (words)((words)magnitude(value) - (80U << 23) >= 95U << 23); }
INLINE words is_zero(floats value) { return (words)(magnitude(value) == 0); }
INLINE words needs_scaling(floats below, floats above) {
    return far_from_one(below) | (far_from_one(above) & ~is_zero(above));
}
INLINE words is_denormal(floats value) { return (words)((words)magnitude(value) - 1 < 0x007fffff); }

CHUNK_FUNCTION(unusual_to_scale, floats, chunk->flag = needs_scaling(b, c) | is_nan(a) | is_denormal(a))
CHUNK_FUNCTION(divide_scale_chunk, floats, pick(chunk->flag = is_zero(c), splat(DEFAULT_NAN_BITS), (words)a))
HANDLER(divide_scale, ABC | MASK_RESULT, unusual_to_scale)

CHUNK_FUNCTION(unusual_to_finish, floats, chunk->flag = (chunk->flag & ~is_nan(c)) | is_denormal(fused(a, b, c)))
CHUNK_FUNCTION(divide_fma_chunk, floats, settled(fused(a, b, c), a, b, c))
HANDLER(divide_fma, ABC | CONDITION, unusual_to_finish)

CHUNK_FUNCTION(unusual_to_fix, floats, chunk->flag = needs_scaling(b, c) | (is_nan(a) & ~is_zero(c)) | is_denormal(a))
CHUNK_FUNCTION(divide_fix_up_chunk, words, (a & ~SIGN_BIT & ~is_zero((floats)c)) | ((b ^ c) & SIGN_BIT))
HANDLER(divide_fix_up, ABC, unusual_to_fix)

/* ---- f64, judged mostly by its high dword ---- */

#define ALL_64 (ABC | A_HIGH | B_HIGH | C_HIGH | WIDE_RESULT)

INLINE words far_from_one_64(words high) { return (words)((high & ~SIGN_BIT) - (700U << 20) >= 700U << 20); }
INLINE words not_finite_64(words high) { return (words)((high & 0x7ff00000) == 0x7ff00000); }
INLINE words zero_numerator(const struct chunk *chunk) { return (words)((chunk->c | chunk->c_high << 1) == 0); }

INLINE words needs_scaling_64(const struct chunk *chunk) {
    return far_from_one_64(chunk->b_high) | (far_from_one_64(chunk->c_high) & ~zero_numerator(chunk));
}

INLINE words divide_scale_64_chunk(struct chunk *chunk) {
    chunk->flag = zero_numerator(chunk);
    chunk->high = pick(chunk->flag, splat(0xfff80000), chunk->a_high);
    return chunk->a & ~chunk->flag;
}

INLINE words divide_fix_up_64_chunk(struct chunk *chunk) {
    chunk->high = (chunk->a_high & ~SIGN_BIT & ~zero_numerator(chunk)) | ((chunk->b_high ^ chunk->c_high) & SIGN_BIT);
    return chunk->a & ~zero_numerator(chunk);
}

CHUNK_FUNCTION(unusual_to_scale_64, words, chunk->flag = needs_scaling_64(chunk) | not_finite_64(chunk->a_high))
HANDLER(divide_scale_64, ALL_64 | MASK_RESULT, unusual_to_scale_64)

CHUNK_FUNCTION(unusual_to_finish_64, words, chunk->flag &= ~not_finite_64(chunk->c_high))
CHUNK_FUNCTION(divide_fma_64_chunk, words, fma_f64_chunk(chunk))
HANDLER(divide_fma_64, ALL_64 | CONDITION, unusual_to_finish_64)

CHUNK_FUNCTION(unusual_to_fix_64, words,
               chunk->flag = needs_scaling_64(chunk) | (not_finite_64(chunk->a_high) & ~zero_numerator(chunk)))
HANDLER(divide_fix_up_64, ALL_64, unusual_to_fix_64)
