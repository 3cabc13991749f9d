/* Floating-point formats narrower than a double, converted bit-exactly to and from one. Every value of every format
 * is a double, so arithmetic on any of them is done once, on doubles. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum float_specials {
    SPECIALS_IEEE,    /* the top exponent holds infinities and NaNs */
    SPECIALS_TOP_NAN, /* all ones is NaN; no infinity */
    SPECIALS_FNUZ,    /* the negative zero is NaN; no infinity */
    SPECIALS_NONE,
};

struct float_format {
    uint8_t exponent_bits, mantissa_bits, bias;
    uint8_t specials; /* enum float_specials */
};

/* fp8 is E4M3 and bf8 is E5M2. gfx942 has the FNUZ forms, later chips OCP's. */
extern const struct float_format format_f32, format_f16, format_bf16, format_fp8, format_bf8, format_fp8_fnuz,
    format_bf8_fnuz, format_fp6, format_bf6, format_fp4;

/* The first four are MODE's values. */
enum rounding { ROUND_NEAREST, ROUND_UP, ROUND_DOWN, ROUND_TO_ZERO, ROUND_STOCHASTIC };

struct narrowing {
    uint8_t rounding; /* enum rounding */
    bool saturate;    /* a finite value that overflows becomes the largest one */
    uint32_t random;  /* ROUND_STOCHASTIC: a fraction of the last place, added before truncating */
};

/* Both keep a NaN's sign, its leading payload bits and whether it signals. Bits above the format's are ignored. */
double float_decode(const struct float_format *format, uint32_t bits);
uint32_t float_encode(const struct float_format *format, double value, struct narrowing how);

static inline unsigned float_width(const struct float_format *format) {
    return 1U + format->exponent_bits + format->mantissa_bits;
}

#define DOUBLE_SIGN (UINT64_C(1) << 63)
#define DOUBLE_QUIET (UINT64_C(1) << 51)
#define DOUBLE_EXPONENT (UINT64_C(0x7ff) << 52)

union number {
    uint64_t u;
    int64_t i;
    double f;
};

static inline uint64_t double_bits(double value) { return (union number){.f = value}.u; }
static inline double double_from_bits(uint64_t bits) { return (union number){.u = bits}.f; }
