/* What the parts of the hazard model share. */
#pragma once

#include "emu/isa/hazard.h"
#include "emu/isa/tables.h"

/* What an instruction is, as far as a rule asks. */
enum {
    SALU = 1 << 0, /* program control too */
    SMEM = 1 << 1,
    VMEM = 1 << 2,
    DS = 1 << 3,
    PLAIN = 1 << 4, /* the vector ALU has these three kinds, apart from matrices */
    TRANS = 1 << 5,
    DOT = 1 << 6,
    WMMA = 1 << 7,
    XDL_SHORT = 1 << 8, /* MFMAs by pipeline; short is two passes */
    XDL_LONG = 1 << 9,
    SGEMM_SHORT = 1 << 10,
    SGEMM_LONG = 1 << 11,
    DGEMM_4 = 1 << 12,
    DGEMM_16 = 1 << 13,
    DPP = 1 << 14,
    DIV_FMAS = 1 << 15,
    READ_LANE = 1 << 16,
    WRITE_LANE = 1 << 17,
    PERMLANE = 1 << 18,
    SHIFTED = 1 << 19,      /* its result is moved to a part of the register */
    WIDE_STORE = 1 << 20,   /* more than 8 bytes of data */
    OFFSET_STORE = 1 << 21, /* the same, to a buffer with a register as its scalar offset */
    BEFORE_DGEMM = 1 << 22, /* given to an event when a DGEMM follows it */
    BEFORE_TRANS = 1 << 23, /* and when a transcendental does */

    VALU = PLAIN | TRANS | DOT,
    XDL = XDL_SHORT | XDL_LONG,
    SGEMM = SGEMM_SHORT | SGEMM_LONG,
    DGEMM = DGEMM_4 | DGEMM_16,
    MFMA = XDL | SGEMM | DGEMM,
    VECTOR = VALU | MFMA | WMMA,
    MEMORY = VMEM | DS,
};

/* How it uses a register. */
enum {
    WRITES = 1 << 0,
    SRC0 = 1 << 1,
    SRC1 = 1 << 2,
    SRC2 = 1 << 3,
    DATA = 1 << 4,
    OTHER = 1 << 5,   /* an address, a scale, a sparse index, the result's other lanes */
    KEEPS = 1 << 6,   /* part of the result's old value */
    IMPLIED = 1 << 7, /* a read that no operand names */
    READS = SRC0 | SRC1 | SRC2 | DATA | OTHER,
};

/* Stand-ins for what is no register, numbered after SCC. */
enum { REG_DGEMM = ISA_REG_SCC + 1, REG_DENORM_MODE, REG_HARDWARE };

enum { WAIT_VA_VDST = 1, WAIT_VA_SDST = 2, WAIT_VA_VCC = 4, WAIT_SA_SDST = 8, V_NOP = 16, V_MOV = 32 };

/* One instruction as the rules see it, and what they have asked for so far. */
struct subject {
    const struct isa_inst *inst;
    bool xnack, with_advice;
    uint32_t traits;
    uint8_t passes;
    uint8_t waits; /* the WAIT_* that it does */
    unsigned use_count;
    struct use {
        uint16_t first;
        uint8_t count, role;
    } uses[ISA_MAX_ACCESSES + 1];
    struct hazard_need need;
};

void hazard_describe(const struct isa_inst *inst, struct subject *subject);
void hazard_ask(struct subject *subject, const char *rule, unsigned wait_states, unsigned remedies);

/* Rules about two accesses close together. */
void hazard_check_pairs(const struct hazard_state *state, struct subject *subject);
void hazard_advance_pairs(struct hazard_state *state, const struct subject *subject);
bool hazard_add_event(struct hazard_state *state, struct hazard_event event);
bool hazard_ages_differ(const struct hazard_state *state, const struct hazard_state *other);

/* Rules about scalar registers that vector ops have read, however long ago. */
void hazard_check_scalars(const struct hazard_state *state, struct subject *subject);
void hazard_advance_scalars(struct hazard_state *state, const struct subject *subject);

/* The rule about runs of memory instructions that may be replayed. */
void hazard_check_clause(const struct hazard_state *state, struct subject *subject);
void hazard_advance_clause(struct hazard_state *state, const struct subject *subject);
