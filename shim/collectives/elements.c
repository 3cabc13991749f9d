// Arithmetic on arrays of NCCL's data types.
#include "shim/collectives/elements.h"

#include <math.h>
#include <string.h>

// A float of 8 or 16 bits. Its codes here are without the sign.
struct small_float {
    int mantissa_bits, bias;
    uint16_t sign, largest, infinity, nan; // `infinity` is 0 where there is none
    bool saturates;
};

static const struct small_float *small_float_of(struct element_type type) {
    static const struct small_float half = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00, false},
                                    bfloat = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0, false},
                                    e4m3 = {3, 7, 0x80, 0x7e, 0, 0x7f, true},
                                    e5m2 = {2, 15, 0x80, 0x7b, 0x7c, 0x7e, true},
                                    e4m3_fnuz = {3, 8, 0x80, 0x7f, 0, 0x80, true},
                                    e5m2_fnuz = {2, 16, 0x80, 0x7f, 0, 0x80, true};
    switch (type.type) {
    case ncclFloat16: return &half;
    case ncclBfloat16: return &bfloat;
    case ncclFloat8e4m3: return type.fnuz ? &e4m3_fnuz : &e4m3;
    case ncclFloat8e5m2: return type.fnuz ? &e5m2_fnuz : &e5m2;
    default: return NULL;
    }
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The sum has no room for a fraction, so it rounds to even. The shim does without libm, which would displace a
// program's.
static long nearest(double small) { return (long)(small + 0x1p52 - 0x1p52); }

static double widen(const struct small_float *format, uint16_t bits) {
    unsigned code = bits & (format->sign - 1), one = 1U << format->mantissa_bits, exponent = code / one;
    if (bits == format->nan || (code > format->largest && code != format->infinity))
        return NAN;
    double magnitude = code > format->largest
                           ? INFINITY
                           : (code % one + (exponent ? one : 0)) *
                                 power_of_two((exponent ? (int)exponent : 1) - format->bias - format->mantissa_bits);
    return bits & format->sign ? -magnitude : magnitude;
}

static uint16_t narrow(const struct small_float *format, double value) {
    uint16_t sign = signbit(value) ? format->sign : 0;
    if (isnan(value) || (isinf(value) && !format->infinity))
        return format->nan;
    if (isinf(value))
        return sign | format->infinity;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    if (exponent < 1 - format->bias)
        exponent = 1 - format->bias;
    // The leading one, and a carry out of the mantissa, add themselves to the exponent's field.
    long code = ((long)(exponent + format->bias - 1) << format->mantissa_bits) +
                nearest(fabs(value) * power_of_two(format->mantissa_bits - exponent));
    if (code > format->largest)
        code = format->saturates ? format->largest : format->infinity;
    return code == 0 && format->nan == format->sign ? 0 : sign | code;
}

bool elements_are_fnuz(const char *chip, int version) {
    static const struct {
        int since;
        bool others;          // on a chip that is not listed
        const char *chips[7]; // on which it is the reverse
    } releases[] = {
        {22804, true, {"gfx950", "gfx1200", "gfx1201", "gfx1250"}},
        {22800, false, {"gfx942", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1151"}},
        {22600, false, {"gfx942", "gfx1030", "gfx1100", "gfx1101", "gfx1102"}},
        {INT_MIN, true, {NULL}},
    };
    __auto_type release = releases;
    while (version < release->since)
        release++;
    const char *const *listed = release->chips;
    while (*listed && strcmp(*listed, chip) != 0)
        listed++;
    return *listed ? !release->others : release->others;
}

size_t element_bytes(ncclDataType_t type) {
    static const uint8_t bytes[ncclNumTypes] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return bytes[type];
}

bool element_is_float(ncclDataType_t type) { return type >= ncclFloat16; }

uint64_t element_from_double(struct element_type type, double value) {
    uint64_t bits = 0;
    if (type.type == ncclFloat64)
        memcpy(&bits, &value, sizeof value);
    else if (type.type == ncclFloat32)
        memcpy(&bits, &(float){(float)value}, sizeof(float));
    else
        bits = narrow(small_float_of(type), value);
    return bits;
}

#define COMBINE(op, a, b, Wrapping, larger, smaller)                                                                   \
    ((op) == ncclSum    ? (Wrapping)(a) + (Wrapping)(b)                                                                \
     : (op) == ncclProd ? (Wrapping)(a) * (Wrapping)(b)                                                                \
     : (op) == ncclMax  ? (Wrapping)larger(a, b)                                                                       \
                        : (Wrapping)smaller(a, b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER_FLOAT(a, b) (isnan(b) ? (a) : LARGER(a, b))
#define SMALLER_FLOAT(a, b) (isnan(b) ? (a) : SMALLER(a, b))

#define INTEGER_TYPES(X)                                                                                               \
    X(ncclInt8, int8_t)                                                                                                \
    X(ncclUint8, uint8_t) X(ncclInt32, int32_t) X(ncclUint32, uint32_t) X(ncclInt64, int64_t) X(ncclUint64, uint64_t)

#define COMBINE_ALL(Type, Wrapping, larger, smaller)                                                                   \
    for (size_t i = 0; i < count; i++) {                                                                               \
        Type a = ((Type *)into)[i], b = ((const Type *)from)[i * stride];                                              \
        ((Type *)into)[i] = (Type)COMBINE(op, a, b, Wrapping, larger, smaller);                                        \
    }

#define COMBINE_SMALL_FLOATS(Bits)                                                                                     \
    for (size_t i = 0; i < count; i++) {                                                                               \
        double a = widen(format, ((Bits *)into)[i]), b = widen(format, ((const Bits *)from)[i * stride]);              \
        ((Bits *)into)[i] = narrow(format, COMBINE(op, a, b, double, LARGER_FLOAT, SMALLER_FLOAT));                    \
    }

static void combine(struct element_type type, ncclRedOp_t op, void *into, const void *from, size_t stride,
                    size_t count) {
    const struct small_float *format = small_float_of(type);
    switch (type.type) {
#define CASE(name, Type)                                                                                               \
    case name: COMBINE_ALL(Type, uint64_t, LARGER, SMALLER) break;
        INTEGER_TYPES(CASE)
#undef CASE
    case ncclFloat32: COMBINE_ALL(float, float, LARGER_FLOAT, SMALLER_FLOAT) break;
    case ncclFloat64: COMBINE_ALL(double, double, LARGER_FLOAT, SMALLER_FLOAT) break;
    case ncclFloat16:
    case ncclBfloat16: COMBINE_SMALL_FLOATS(uint16_t) break;
    default: COMBINE_SMALL_FLOATS(uint8_t) break;
    }
}

void elements_combine(struct element_type type, ncclRedOp_t op, void *into, const void *from, size_t count) {
    combine(type, op, into, from, 1, count);
}

void elements_scale(struct element_type type, void *values, uint64_t factor, size_t count) {
    union {
        uint64_t u64;
        uint32_t u32;
        uint16_t u16;
        double f64;
        float f32;
    } element = {factor};
    combine(type, ncclProd, values, &element, 0, count);
}

void elements_divide(ncclDataType_t type, void *values, int divisor, size_t count) {
    switch (type) {
#define CASE(name, Type)                                                                                               \
    case name:                                                                                                         \
        for (size_t i = 0; i < count; i++)                                                                             \
            ((Type *)values)[i] /= (Type)divisor;                                                                      \
        break;
        INTEGER_TYPES(CASE)
#undef CASE
    default: break;
    }
}
