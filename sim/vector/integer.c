/* Integer, bit and carry operations, and comparisons. An absent source reads as zero, so `mad` also multiplies. */
#include "sim/vector/form.h"

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
static uint64_t low_bits(uint64_t count) { return (UINT64_C(1) << count) - 1; }
static int64_t u24(int64_t value) { return value & 0xffffff; }
static int64_t i24(int64_t value) { return sign_extend(value, 24); }
static unsigned shift_of(const struct lane *lane) { return lane->a.u & (type_bits(lane->form->dst.type) - 1); }

/* The result of a 32-bit addition or subtraction, whose overflow is the lane's carry. */
static int64_t carrying(struct lane *lane, int64_t result) {
    lane->flag = result >> 32 != 0;
    return result;
}

static uint64_t reversed(uint64_t value) {
    uint64_t result = 0;
    for (unsigned bit = 0; bit < 32; bit++)
        result = result << 1 | (value >> bit & 1);
    return result;
}

static int64_t leading_zeros(uint32_t value) { return value ? __builtin_clz(value) : -1; }

static uint64_t picked_byte(uint64_t bytes, unsigned selector) {
    if (selector < 8)
        return bytes >> 8 * selector & 0xff;
    if (selector < 12)
        return 0xff * (bytes >> (16 * (selector - 8) + 15) & 1);
    return selector == 12 ? 0 : 0xff;
}

static uint64_t permuted(uint64_t bytes, uint64_t selectors) {
    uint64_t result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8)
        result |= picked_byte(bytes, selectors >> shift & 0xff) << shift;
    return result;
}

static uint64_t from_truth_table(unsigned table, uint64_t a, uint64_t b, uint64_t c) {
    uint64_t result = 0;
    for (unsigned term = 0; term < 8; term++)
        if (table >> term & 1)
            result |= (term & 4 ? a : ~a) & (term & 2 ? b : ~b) & (term & 1 ? c : ~c);
    return result;
}

static uint64_t averaged_bytes(uint64_t a, uint64_t b, uint64_t rounding) {
    uint64_t result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8)
        result |= ((a >> shift & 0xff) + (b >> shift & 0xff) + (rounding >> shift & 1)) / 2 << shift;
    return result;
}

/* The sum of absolute differences of `bits`-wide elements. The masked form skips the reference's zeros. */
static uint64_t differences(uint64_t a, uint64_t reference, unsigned bits, bool masked) {
    uint64_t sum = 0;
    for (unsigned shift = 0; shift < 32; shift += bits) {
        uint64_t x = a >> shift & low_bits(bits), y = reference >> shift & low_bits(bits);
        sum += masked && !y ? 0 : x > y ? x - y : y - x;
    }
    return sum;
}

static uint64_t sliding_differences(uint64_t window, uint64_t reference, uint64_t sums, bool masked) {
    uint64_t result = 0;
    for (unsigned i = 0; i < 4; i++)
        result |= ((differences(window >> 8 * i, reference, 8, masked) + (sums >> 16 * i)) & 0xffff) << 16 * i;
    return result;
}

static int64_t two_bytes(int64_t low, int64_t high, int64_t least, int64_t most) {
    return (limit(low, least, most) & 0xff) | (limit(high, least, most) & 0xff) << 8;
}

/* The mask result is bit 64 of the sum. */
static union number mad_64(struct lane *lane) {
    __int128 addend = lane->form->dst.type == ISA_I64 ? (__int128)lane->c.i : (__int128)lane->c.u;
    __int128 sum = (__int128)lane->a.i * lane->b.i + addend;
    lane->flag = sum >> 64 & 1;
    return (union number){.u = (uint64_t)sum};
}

static bool holds(const struct lane *lane, bool less, bool equal) {
    return lane->form->immediate & (less ? ISA_LESS : equal ? ISA_EQUAL : ISA_GREATER);
}

INTEGER(compare_signed, lane->flag = holds(lane, a < b, a == b))
UNSIGNED(compare_unsigned, lane->flag = holds(lane, a < b, a == b))
EXACT_FLOAT(compare_float, lane->flag = __builtin_isunordered(a, b) ? lane->form->immediate & ISA_UNORDERED
                                                                    : holds(lane, a < b, a == b))

const struct lane_row *comparison_row(enum isa_type type) {
    static const struct lane_row rows[] = {
        [ISA_I16] = {compare_signed, .routine = ROUTINE_compare_i32},
        [ISA_I32] = {compare_signed, .routine = ROUTINE_compare_i32},
        [ISA_I64] = {compare_signed, .routine = ROUTINE_compare_i64},
        [ISA_U16] = {compare_unsigned, .routine = ROUTINE_compare_i32},
        [ISA_U32] = {compare_unsigned, .routine = ROUTINE_compare_u32},
        [ISA_U64] = {compare_unsigned, .routine = ROUTINE_compare_u64},
        [ISA_F16] = {compare_float, .routine = ROUTINE_compare_f32},
        [ISA_F32] = {compare_float, .routine = ROUTINE_compare_f32},
        [ISA_F64] = {compare_float, .routine = ROUTINE_compare_f64},
    };
    return &rows[type];
}

INTEGER(move, a)
INTEGER(choose, lane->flag ? b : a)
INTEGER(add, a + b)
INTEGER(sub, a - b)
INTEGER(subrev, b - a)
INTEGER(add3, a + b + c)
INTEGER(add_carry, carrying(lane, a + b + lane->flag))
INTEGER(sub_borrow, carrying(lane, a - b - lane->flag))
INTEGER(subrev_borrow, carrying(lane, b - a - lane->flag))
UNSIGNED(mad, (a * b) + c)
UNSIGNED(mul_high, (a * b) >> 32)
INTEGER(mad_u24, u24(a) * u24(b) + c)
INTEGER(mad_i24, i24(a) * i24(b) + c)
INTEGER(mul_high_u24, u24(a) * u24(b) >> 32)
INTEGER(mul_high_i24, i24(a) * i24(b) >> 32)
INTEGER(min, lesser(a, b))
INTEGER(max, greater(a, b))
INTEGER(min3, lesser(lesser(a, b), c))
INTEGER(max3, greater(greater(a, b), c))
INTEGER(med3, greater(lesser(a, b), lesser(greater(a, b), c)))
INTEGER(minmax, greater(lesser(a, b), c))
INTEGER(maxmin, lesser(greater(a, b), c))

UNSIGNED(invert, ~a)
UNSIGNED(bit_and, (a & b))
UNSIGNED(bit_or, a | b | c)
UNSIGNED(bit_xor, a ^ b ^ c)
UNSIGNED(xnor, ~(a ^ b))
UNSIGNED(and_or, (a & b) | c)
UNSIGNED(xor_add, (a ^ b) + c)
UNSIGNED(truth_table, from_truth_table(lane->form->immediate, a, b, c))
UNSIGNED(shift_left, b << shift_of(lane))
UNSIGNED(shift_right, b >> shift_of(lane))
INTEGER(shift_signed, b >> shift_of(lane))
UNSIGNED(shift_add, (a << (b & 31)) + c)
UNSIGNED(shift_add_64, (a << (b & 7)) + c)
UNSIGNED(add_shift, (a + b) << (c & 31))
UNSIGNED(shift_or, a << (b & 31) | c)
UNSIGNED(extract, a >> (b & 31) & low_bits(c & 31))
INTEGER(extract_signed, c & 31 ? sign_extend(a >> (b & 31), c & 31) : 0)
UNSIGNED(insert, (a & b) | (~a & c))
UNSIGNED(field_mask, low_bits(a & 31) << (b & 31))
UNSIGNED(align_bits, (a << 32 | b) >> (c & 31))
UNSIGNED(align_bytes, (a << 32 | b) >> 8 * (c & 3))
UNSIGNED(permute, permuted(a << 32 | b, c))
UNSIGNED(pack, a | b << 16)
UNSIGNED(reverse, reversed(a))
UNSIGNED(count_ones, __builtin_popcountll(a) + b)
UNSIGNED(count_below_low, __builtin_popcountll(a &low_bits(lane->index)) + b)
UNSIGNED(count_below_high, __builtin_popcountll(a << 32 & low_bits(lane->index)) + b)
INTEGER(count_leading, leading_zeros(a))
INTEGER(count_signs, leading_zeros(a ^ a >> 31))
INTEGER(count_trailing, __builtin_ffsll(a) - 1)
UNSIGNED(next_random, a << 1 ^ (a >> 31 ? 197 : 0))

UNSIGNED(average_bytes, averaged_bytes(a, b, c))
UNSIGNED(sad_8, differences(a, b, 8, false) + c)
UNSIGNED(sad_8_high, (differences(a, b, 8, false) << 16) + c)
UNSIGNED(sad_16, differences(a, b, 16, false) + c)
UNSIGNED(sad_32, differences(a, b, 32, false) + c)
UNSIGNED(masked_sad, differences(a, b, 8, true) + c)
UNSIGNED(quad_sad, sliding_differences(a, b, c, false))
UNSIGNED(masked_quad_sad, sliding_differences(a, b, c, true))
INTEGER(saturate_bytes, two_bytes((int16_t)a, (int16_t)(a >> 16), 0, UINT8_MAX))
INTEGER(shift_to_i8, two_bytes(a >> (c & 31), b >> (c & 31), INT8_MIN, INT8_MAX))
INTEGER(shift_to_u8, two_bytes(a >> (c & 31), b >> (c & 31), 0, UINT8_MAX))

const struct lane_row integer_rows[] = {
    ROW(mov_b32, move, move, 0),
    ROW(accvgpr_read_b32, move, move, 0),
    ROW(accvgpr_write_b32, move, move, 0),
    ROW(accvgpr_mov_b32, move, move, 0),
    ROW(pk_mov_b32, move, move, 0),
    ROW(cvt_i32_i16, move, move, 0),
    ROW(cvt_u32_u16, move, move, 0),
    ROW(mov_b16, move, move, ROW_LOW_BITS),
    ROW(mov_b64, move, move_64, 0),
    ROW(cndmask_b32, choose, choose, ROW_LOW_BITS),
    ROW(cndmask_b16, choose, choose, ROW_LOW_BITS),
    ROW(add_nc_u32, add, add, ROW_SATURATES | ROW_LOW_BITS),
    ROW(add_nc_i32, add, add, ROW_SATURATES | ROW_LOW_BITS),
    ROW(add_nc_u16, add, add, ROW_SATURATES | ROW_LOW_BITS),
    ROW(add_nc_i16, add, add, ROW_SATURATES | ROW_LOW_BITS),
    ROW(pk_add_u16, add, add, ROW_SATURATES | ROW_LOW_BITS),
    ROW(pk_add_i16, add, add, ROW_SATURATES | ROW_LOW_BITS),
    ROW(sub_nc_u32, sub, sub, ROW_SATURATES | ROW_LOW_BITS),
    ROW(sub_nc_i32, sub, sub, ROW_SATURATES | ROW_LOW_BITS),
    ROW(sub_nc_u16, sub, sub, ROW_SATURATES | ROW_LOW_BITS),
    ROW(sub_nc_i16, sub, sub, ROW_SATURATES | ROW_LOW_BITS),
    ROW(pk_sub_u16, sub, sub, ROW_SATURATES | ROW_LOW_BITS),
    ROW(pk_sub_i16, sub, sub, ROW_SATURATES | ROW_LOW_BITS),
    ROW(subrev_nc_u32, subrev, subrev, ROW_SATURATES | ROW_LOW_BITS),
    ROW(subrev_u16, subrev, subrev, ROW_SATURATES | ROW_LOW_BITS),
    ROW(add3_u32, add3, add3, 0),
    ROW(add_co_u32, add_carry, add_carry, ROW_SATURATES),
    ROW(add_co_ci_u32, add_carry, add_carry, ROW_SATURATES),
    ROW(sub_co_u32, sub_borrow, sub_borrow, ROW_SATURATES),
    ROW(sub_co_ci_u32, sub_borrow, sub_borrow, ROW_SATURATES),
    ROW(subrev_co_u32, subrev_borrow, subrev_borrow, ROW_SATURATES),
    ROW(subrev_co_ci_u32, subrev_borrow, subrev_borrow, ROW_SATURATES),
    ROW(mul_lo_u32, mad, mad, ROW_LOW_BITS),
    ROW(mul_lo_u16, mad, mad, ROW_LOW_BITS),
    ROW(pk_mul_lo_u16, mad, mad, ROW_LOW_BITS),
    ROW(mad_u16, mad, mad, ROW_SATURATES | ROW_LOW_BITS),
    ROW(mad_i16, mad, mad, ROW_SATURATES | ROW_LOW_BITS),
    ROW(mad_legacy_u16, mad, mad, ROW_SATURATES | ROW_LOW_BITS),
    ROW(mad_legacy_i16, mad, mad, ROW_SATURATES | ROW_LOW_BITS),
    ROW(pk_mad_u16, mad, mad, ROW_SATURATES | ROW_LOW_BITS),
    ROW(pk_mad_i16, mad, mad, ROW_SATURATES | ROW_LOW_BITS),
    ROW(mad_u32_u16, mad, mad, ROW_SATURATES),
    ROW(mad_i32_i16, mad, mad, ROW_SATURATES),
    ROW(mul_hi_u32, mul_high, mul_high_u32, 0),
    ROW(mul_hi_i32, mul_high, mul_high_i32, 0),
    ROW(mul_u32_u24, mad_u24, mad_u24, ROW_SATURATES),
    ROW(mad_u32_u24, mad_u24, mad_u24, ROW_SATURATES),
    ROW(mul_i32_i24, mad_i24, mad_i24, ROW_SATURATES),
    ROW(mad_i32_i24, mad_i24, mad_i24, ROW_SATURATES),
    ROW(mul_hi_u32_u24, mul_high_u24, none, 0),
    ROW(mul_hi_i32_i24, mul_high_i24, none, 0),
    ROW(mad_u64_u32, mad_64, mad_u64, 0),
    ROW(mad_i64_i32, mad_64, mad_i64, 0),
    ROW(min_i32, min, min_i32, ROW_SATURATES),
    ROW(min_i16, min, min_i32, ROW_SATURATES),
    ROW(min_u16, min, min_i32, ROW_SATURATES),
    ROW(pk_min_i16, min, min_i32, ROW_SATURATES),
    ROW(pk_min_u16, min, min_i32, ROW_SATURATES),
    ROW(max_i32, max, max_i32, ROW_SATURATES),
    ROW(max_i16, max, max_i32, ROW_SATURATES),
    ROW(max_u16, max, max_i32, ROW_SATURATES),
    ROW(pk_max_i16, max, max_i32, ROW_SATURATES),
    ROW(pk_max_u16, max, max_i32, ROW_SATURATES),
    ROW(min_u32, min, min_u32, ROW_SATURATES),
    ROW(max_u32, max, max_u32, ROW_SATURATES),
    ROW(min3_i32, min3, min3_i32, ROW_SATURATES),
    ROW(min3_i16, min3, min3_i32, ROW_SATURATES),
    ROW(min3_u16, min3, min3_i32, ROW_SATURATES),
    ROW(max3_i32, max3, max3_i32, ROW_SATURATES),
    ROW(max3_i16, max3, max3_i32, ROW_SATURATES),
    ROW(max3_u16, max3, max3_i32, ROW_SATURATES),
    ROW(med3_i32, med3, med3_i32, ROW_SATURATES),
    ROW(med3_i16, med3, med3_i32, ROW_SATURATES),
    ROW(med3_u16, med3, med3_i32, ROW_SATURATES),
    ROW(min3_u32, min3, min3_u32, ROW_SATURATES),
    ROW(max3_u32, max3, none, ROW_SATURATES),
    ROW(med3_u32, med3, none, ROW_SATURATES),
    ROW(minmax_i32, minmax, none, ROW_SATURATES),
    ROW(minmax_u32, minmax, none, ROW_SATURATES),
    ROW(maxmin_i32, maxmin, none, ROW_SATURATES),
    ROW(maxmin_u32, maxmin, none, ROW_SATURATES),
    ROW(not_b32, invert, invert, ROW_LOW_BITS),
    ROW(not_b16, invert, invert, ROW_LOW_BITS),
    ROW(and_b32, bit_and, bit_and, ROW_LOW_BITS),
    ROW(and_b16, bit_and, bit_and, ROW_LOW_BITS),
    ROW(or_b32, bit_or, bit_or, ROW_LOW_BITS),
    ROW(or_b16, bit_or, bit_or, ROW_LOW_BITS),
    ROW(xor_b32, bit_xor, bit_xor, ROW_LOW_BITS),
    ROW(xor_b16, bit_xor, bit_xor, ROW_LOW_BITS),
    ROW(or3_b32, bit_or, or3, 0),
    ROW(xor3_b32, bit_xor, xor3, 0),
    ROW(xnor_b32, xnor, xnor, 0),
    ROW(and_or_b32, and_or, and_or, 0),
    ROW(xad_u32, xor_add, xor_add, 0),
    ROW(bitop3_b32, truth_table, truth_table, ROW_LOW_BITS),
    ROW(bitop3_b16, truth_table, truth_table, ROW_LOW_BITS),
    ROW(lshlrev_b32, shift_left, shift_left, 0),
    ROW(lshrrev_b32, shift_right, shift_right, 0),
    ROW(ashrrev_i32, shift_signed, shift_signed, 0),
    ROW(lshlrev_b16, shift_left, shift_left_16, ROW_LOW_BITS),
    ROW(pk_lshlrev_b16, shift_left, shift_left_16, ROW_LOW_BITS),
    ROW(lshrrev_b16, shift_right, shift_right_16, 0),
    ROW(pk_lshrrev_b16, shift_right, shift_right_16, 0),
    ROW(ashrrev_i16, shift_signed, shift_right_16, 0),
    ROW(pk_ashrrev_i16, shift_signed, shift_right_16, 0),
    ROW(lshlrev_b64, shift_left, shift_left_64, 0),
    ROW(lshrrev_b64, shift_right, shift_right_64, 0),
    ROW(ashrrev_i64, shift_signed, shift_signed_64, 0),
    ROW(lshl_add_u32, shift_add, shift_add, 0),
    ROW(lshl_add_u64, shift_add_64, shift_add_64, 0),
    ROW(add_lshl_u32, add_shift, add_shift, 0),
    ROW(lshl_or_b32, shift_or, shift_or, 0),
    ROW(bfe_u32, extract, extract, 0),
    ROW(bfe_i32, extract_signed, extract_signed, 0),
    ROW(bfi_b32, insert, insert, 0),
    ROW(bfm_b32, field_mask, none, 0),
    ROW(alignbit_b32, align_bits, align_bits, 0),
    ROW(alignbyte_b32, align_bytes, none, 0),
    ROW(perm_b32, permute, permute_bytes, 0),
    ROW(pack_b32_f16, pack, pack, ROW_RAW | ROW_LOW_BITS),
    ROW(bfrev_b32, reverse, reverse, 0),
    ROW(bcnt_u32_b32, count_ones, count_ones, 0),
    ROW(mbcnt_lo_u32_b32, count_below_low, count_below_low, 0),
    ROW(mbcnt_hi_u32_b32, count_below_high, count_below_high, 0),
    ROW(clz_i32_u32, count_leading, none, 0),
    ROW(cls_i32, count_signs, none, 0),
    ROW(ctz_i32_b32, count_trailing, none, 0),
    ROW(prng_b32, next_random, none, 0),
    ROW(lerp_u8, average_bytes, none, 0),
    ROW(sad_u8, sad_8, none, ROW_SATURATES),
    ROW(sad_hi_u8, sad_8_high, none, ROW_SATURATES),
    ROW(sad_u16, sad_16, none, ROW_SATURATES),
    ROW(sad_u32, sad_32, none, ROW_SATURATES),
    ROW(msad_u8, masked_sad, none, ROW_SATURATES),
    ROW(qsad_pk_u16_u8, quad_sad, none, 0),
    ROW(mqsad_pk_u16_u8, masked_quad_sad, none, 0),
    ROW(sat_pk_u8_i16, saturate_bytes, none, 0),
    ROW(ashr_pk_i8_i32, shift_to_i8, none, 0),
    ROW(ashr_pk_u8_i32, shift_to_u8, none, 0),
    END_OF_ROWS,
};
