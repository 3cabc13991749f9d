// Arithmetic on swizzles. A bit that would not be linear in the id's bits stops being exact.
#include "emu/spill/swizzle.h"

enum { MAX_PROBES = 16 };

static struct swizzle only(struct swizzle a, uint32_t bits) {
    a.exact &= bits;
    a.constant &= bits;
    for (unsigned bit = 0; bit < ID_BITS; bit++)
        a.columns[bit] &= bits;
    return a;
}

static uint32_t varying(const struct swizzle *a) {
    uint32_t bits = 0;
    for (unsigned bit = 0; bit < ID_BITS; bit++)
        bits |= a->columns[bit];
    return bits;
}

static uint32_t zeros(const struct swizzle *a) { return a->exact & ~a->constant & ~varying(a); }
static uint32_t ones(const struct swizzle *a) { return a->constant & ~varying(a); }

static struct swizzle exclusive_or(struct swizzle a, struct swizzle b) {
    a.constant ^= b.constant;
    for (unsigned bit = 0; bit < ID_BITS; bit++)
        a.columns[bit] ^= b.columns[bit];
    return only(a, a.exact & b.exact);
}

static struct swizzle with_constant(struct swizzle a, uint32_t bits, uint32_t constant) {
    a = only(a, ~bits);
    a.exact |= bits;
    a.constant |= constant & bits;
    return a;
}

static struct swizzle inclusive_or(struct swizzle a, struct swizzle b) {
    return with_constant(only(exclusive_or(a, b), zeros(&a) | zeros(&b)), ones(&a) | ones(&b), UINT32_MAX);
}

static struct swizzle inverse(struct swizzle a) {
    a.constant ^= a.exact;
    return a;
}

static struct swizzle conjunction(struct swizzle a, struct swizzle b) {
    return inverse(inclusive_or(inverse(a), inverse(b)));
}

// Exact up to the first bit that may carry.
struct swizzle swizzle_sum(struct swizzle a, struct swizzle b) {
    uint32_t carries = ~zeros(&a) & ~zeros(&b);
    return only(exclusive_or(a, b), carries ^ (carries - 1));
}

static uint32_t shift_bits(uint32_t bits, unsigned by, bool left) { return left ? bits << by : bits >> by; }

static struct swizzle shifted(struct swizzle a, struct value count, bool left) {
    if (!value_is_constant(count))
        return (struct swizzle){0};
    unsigned by = count.ones % 32;
    a.exact = ~shift_bits(~a.exact, by, left);
    a.constant = shift_bits(a.constant, by, left);
    for (unsigned bit = 0; bit < ID_BITS; bit++)
        a.columns[bit] = shift_bits(a.columns[bit], by, left);
    return a;
}

static struct swizzle field(struct swizzle a, struct value first, struct value bits) {
    return value_is_constant(bits) ? with_constant(shifted(a, first, false), UINT32_MAX << bits.ones % 32, 0)
                                   : (struct swizzle){0};
}

static uint32_t sign_extended(uint32_t number, unsigned bits) {
    return (int32_t)(number << (32 - bits)) >> (32 - bits);
}

static struct swizzle signed_field(struct swizzle a, struct value first, struct value count) {
    unsigned bits = count.ones % 32;
    if (!value_is_constant(count) || !bits || first.ones % 32 + bits > 32)
        return (struct swizzle){0};
    a = shifted(a, first, false);
    a.exact = sign_extended(a.exact, bits);
    a.constant = sign_extended(a.constant, bits);
    for (unsigned bit = 0; bit < ID_BITS; bit++)
        a.columns[bit] = sign_extended(a.columns[bit], bits);
    return a;
}

struct swizzle swizzle_of(const struct swizzle *table, const struct fact *fact) {
    return with_constant(table[fact->swizzle], ~(fact->value.ones ^ fact->value.maybe), fact->value.ones);
}

static uint32_t number_of(struct swizzle *table, struct swizzle swizzle) {
    if (!varying(&swizzle))
        return 0;
    uint32_t hash = swizzle.exact * 31 + swizzle.constant;
    for (unsigned bit = 0; bit < ID_BITS; bit++)
        hash = (hash + swizzle.columns[bit]) * UINT32_C(0x9e3779b1);
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        uint32_t number = 1 + ((hash >> 16) + probe) % (MAX_SWIZZLES - 1);
        if (!table[number].exact)
            table[number] = swizzle;
        if (!memcmp(&table[number], &swizzle, sizeof swizzle))
            return number;
    }
    return 0;
}

uint32_t swizzle_of_id(struct swizzle *table) {
    struct swizzle id = {.exact = (1 << ID_BITS) - 1};
    for (unsigned bit = 0; bit < ID_BITS; bit++)
        id.columns[bit] = UINT32_C(1) << bit;
    return number_of(table, id);
}

static struct swizzle result_of(const struct swizzle *table, enum isa_op op, const struct fact sources[3]) {
    struct swizzle a = swizzle_of(table, &sources[0]), b = swizzle_of(table, &sources[1]);
    struct swizzle c = swizzle_of(table, &sources[2]);
    switch (op) {
    case OP_v_mov_b32: return a;
    case OP_v_and_b32: return conjunction(a, b);
    case OP_v_or_b32: return inclusive_or(a, b);
    case OP_v_xor_b32: return exclusive_or(a, b);
    case OP_v_add_nc_u32: return swizzle_sum(a, b);
    case OP_v_lshlrev_b32:
    case OP_v_lshrrev_b32: return shifted(b, sources[0].value, op == OP_v_lshlrev_b32);
    case OP_v_bfe_u32: return field(a, sources[1].value, sources[2].value);
    case OP_v_bfe_i32: return signed_field(a, sources[1].value, sources[2].value);
    case OP_v_and_or_b32: return inclusive_or(conjunction(a, b), c);
    case OP_v_or3_b32: return inclusive_or(inclusive_or(a, b), c);
    case OP_v_xor3_b32: return exclusive_or(exclusive_or(a, b), c);
    case OP_v_xad_u32: return swizzle_sum(exclusive_or(a, b), c);
    case OP_v_add3_u32: return swizzle_sum(swizzle_sum(a, b), c);
    case OP_v_lshl_or_b32: return inclusive_or(shifted(a, sources[1].value, true), c);
    case OP_v_lshl_add_u32: return swizzle_sum(shifted(a, sources[1].value, true), c);
    case OP_v_add_lshl_u32: return shifted(swizzle_sum(a, b), sources[2].value, true);
    default: return (struct swizzle){0};
    }
}

uint32_t swizzle_of_result(struct swizzle *table, enum isa_op op, const struct fact sources[3]) {
    bool any = sources[0].swizzle || sources[1].swizzle || sources[2].swizzle;
    return any ? number_of(table, result_of(table, op, sources)) : 0;
}

// What is left of `bits` after Gaussian elimination. `basis` is indexed by each vector's lowest bit.
static uint32_t reduced(const uint32_t basis[32], uint32_t bits) {
    while (bits && basis[__builtin_ctz(bits)])
        bits ^= basis[__builtin_ctz(bits)];
    return bits;
}

// They meet if some columns of the two make up the difference of their constants.
bool swizzles_may_meet(const struct swizzle *a, const struct swizzle *b) {
    uint32_t basis[32] = {0}, exact = a->exact & b->exact;
    for (unsigned i = 0; i < 2 * ID_BITS; i++) {
        uint32_t rest = reduced(basis, (i < ID_BITS ? a : b)->columns[i % ID_BITS] & exact);
        if (rest)
            basis[__builtin_ctz(rest)] = rest;
    }
    return !reduced(basis, (a->constant ^ b->constant) & exact);
}
