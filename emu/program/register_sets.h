// Operations on sets of registers.
#pragma once

#include "isa.h"

#define EACH_WORD(word) _Pragma("GCC unroll 12") for (unsigned word = 0; word < ISA_REGS / 64; word++)

static inline void regs_unite(struct isa_regs *restrict set, const struct isa_regs *restrict other) {
    EACH_WORD(word) { set->bits[word] |= other->bits[word]; }
}

static inline void regs_subtract(struct isa_regs *restrict set, const struct isa_regs *restrict other) {
    EACH_WORD(word) { set->bits[word] &= ~other->bits[word]; }
}

static inline void regs_unite_vectors(struct isa_regs *set, const struct isa_regs *other) {
    for (unsigned word = ISA_REG_VGPR / 64; word < ISA_REGS / 64; word++)
        set->bits[word] |= other->bits[word];
}

static inline bool regs_meet(const struct isa_regs *one, const struct isa_regs *other) {
    uint64_t common = 0;
    EACH_WORD(word) { common |= one->bits[word] & other->bits[word]; }
    return common;
}
