/* The host's vectors, for a file that has defined WIDTH. A comparison of two gives all ones in each lane where it
 * holds, and such masks are what pick() and gather_bits() take: they look at the top bit. */
#pragma once

#define INLINE static inline __attribute__((always_inline))

typedef uint32_t words __attribute__((vector_size(4 * WIDTH)));
typedef int32_t signed_words __attribute__((vector_size(4 * WIDTH)));
typedef float floats __attribute__((vector_size(4 * WIDTH)));

/* Half as many lanes. */
typedef uint64_t longs __attribute__((vector_size(4 * WIDTH)));
typedef int64_t signed_longs __attribute__((vector_size(4 * WIDTH)));
typedef double doubles __attribute__((vector_size(4 * WIDTH)));

INLINE words splat(uint32_t value) { return (words)HOST(set1_epi32)((int)value); }
