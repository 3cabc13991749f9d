/* The routines: handlers that run one simple operation on all lanes with the host's vector instructions. */
#pragma once

#include "sim/wave.h"

/* clang-format off */
#define EACH_ROUTINE(X)                                                                                                \
    /* routines/staging.h */                                                                                           \
    X(set_sign) X(flush) X(clamp) X(widen) X(narrow) X(place_field) X(permute_rows)                                    \
    /* routines/integer.h */                                                                                           \
    X(move) X(choose) X(add) X(sub) X(subrev) X(add3) X(add_carry) X(sub_borrow) X(subrev_borrow) X(mad) X(mad_u24)    \
    X(mad_i24) X(min_i32) X(max_i32) X(min_u32) X(max_u32) X(min3_i32) X(max3_i32) X(med3_i32) X(min3_u32) X(reverse)  \
    X(invert) X(bit_and) X(bit_or) X(bit_xor) X(or3) X(xor3) X(xnor) X(and_or) X(xor_add) X(truth_table) X(shift_left) \
    X(shift_right) X(shift_signed) X(shift_left_16) X(shift_right_16) X(shift_add) X(add_shift) X(shift_or) X(extract) \
    X(extract_signed) X(insert) X(align_bits) X(permute_bytes) X(pack) X(count_ones) X(count_below_low)                \
    X(count_below_high) X(dot_bytes) X(compare_i32) X(compare_u32)                                                     \
    /* routines/float.h */                                                                                             \
    X(add_f32) X(sub_f32) X(subrev_f32) X(mul_f32) X(fma_f32) X(fma_to_odd) X(mad_f32) X(floor_f32) X(ceil_f32)        \
    X(trunc_f32) X(rint_f32) X(scale_f32) X(rcp_f32) X(sqrt_f32) X(rsq_f32) X(exp_f32) X(log_f32) X(min_f32)           \
    X(max_f32) X(min3_f32) X(max3_f32) X(med3_f32) X(i32_to_f32) X(u32_to_f32) X(byte_to_f32) X(f32_to_i32)            \
    X(f32_to_u32) X(to_f16_pair) X(to_bf16_pair) X(dot_f16) X(compare_f32) X(class_f32)                                \
    /* routines/wide.h */                                                                                              \
    X(class_f64) X(move_64) X(mul_high_u32) X(mul_high_i32) X(mad_u64) X(mad_i64) X(shift_left_64) X(shift_right_64)   \
    X(shift_signed_64) X(shift_add_64) X(add_f64) X(mul_f64) X(fma_f64) X(rcp_f64) X(sqrt_f64) X(rsq_f64)              \
    X(u32_to_f64) X(i32_to_f64) X(f64_to_f32) X(f32_to_f64) X(compare_i64) X(compare_u64) X(compare_f64) X(scale_f64)  \
    /* routines/division.h, which stays last */                                                                        \
    X(divide_scale) X(divide_fma) X(divide_fix_up) X(divide_scale_64) X(divide_fma_64) X(divide_fix_up_64)
/* clang-format on */

#define ROUTINE_NAME(name) ROUTINE_##name,
enum routine { ROUTINE_none, EACH_ROUTINE(ROUTINE_NAME) ROUTINE_COUNT };
#undef ROUTINE_NAME

extern instruction_handler *const avx2_routines[ROUTINE_COUNT], *const avx512_routines[ROUTINE_COUNT];
