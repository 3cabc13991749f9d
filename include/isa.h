/* The AMD GPU instruction sets that the rewriter and the simulator share: targets, operations, decoded instructions
 * and the kernel descriptor. Every function is pure and thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Targets ---- */

/* One opcode map each, oldest first within a family: `generation >= ISA_GFX11` is meaningful. */
enum isa_generation {
    ISA_GFX90A,
    ISA_GFX942,
    ISA_GFX950,
    ISA_GFX10,
    ISA_GFX11,
    ISA_GFX115,
    ISA_GFX12,
    ISA_GENERATIONS
};

enum isa_feature {
    ISA_HAS_AGPRS = 1 << 0,             /* CDNA: wave64 only, MFMA, even-aligned vector register tuples */
    ISA_HAS_WAVE32 = 1 << 1,            /* RDNA: both wave sizes, WGP and CU mode */
    ISA_HAS_XNACK = 1 << 2,             /* the target id may carry xnack+ or xnack- */
    ISA_HAS_SRAMECC = 1 << 3,           /* with it on, a d16 load may clear the other half of its register */
    ISA_HAS_PACKED_IDS = 1 << 4,        /* work-item ids arrive in v0, ten bits each */
    ISA_HAS_FLAT_SCRATCH = 1 << 5,      /* architected: the hardware sets the scratch base */
    ISA_HAS_TTMP_IDS = 1 << 6,          /* workgroup ids arrive in ttmp9 and ttmp7, the wave's index in ttmp8 */
    ISA_HAS_PRELOAD = 1 << 7,           /* kernel arguments can be preloaded into SGPRs */
    ISA_HAS_XF32 = 1 << 8,              /* v_mfma_*_xf32 */
    ISA_HAS_USER_SGPR_PADDING = 1 << 9, /* wave32 kernels pad their user and system SGPRs to 16 */
    ISA_IS_APU = 1 << 10,
    ISA_IS_GENERIC = 1 << 11,             /* names code, never a chip; its limits are the least of its members' */
    ISA_HAS_FAST_POINT_SAMPLES = 1 << 12, /* a point sample may write its registers before an earlier sample does */
};

struct isa_target {
    char name[16];        /* "gfx1100", "gfx11-generic" */
    uint8_t elf_mach;     /* e_flags & 0xff */
    uint8_t generic_mach; /* of the generic target whose code this chip also runs, or 0 */
    uint8_t major, minor, stepping;
    uint8_t generation; /* enum isa_generation */
    uint32_t features;  /* enum isa_feature */
    uint32_t lds_bytes; /* the most one workgroup can have */
    uint32_t lds_granule;
    uint16_t sgprs;       /* addressable, from s0 */
    uint16_t vgprs;       /* per wave, AGPRs included: 256 or 512 */
    uint16_t simd_vgprs;  /* a SIMD's file, in registers of the smallest wave size */
    uint8_t vgpr_granule; /* allocation unit at the smallest wave size; half of it for RDNA's wave64 */
    uint8_t waves_per_simd;
    uint8_t simds_per_cu;
    uint8_t dies;           /* each has its own L2 cache */
    uint16_t compute_units; /* of the largest product, over all dies */
    struct {
        uint16_t pci_id;
        uint8_t family; /* the kernel driver's AMDGPU_FAMILY_* */
        uint8_t shader_engines;
        uint8_t disabled_units; /* how many of `compute_units` it lacks */
    } product;                  /* the one that the simulator shows */
};

extern const struct isa_target isa_targets[];
extern const size_t isa_target_count;

/* NULL if unknown. The name may be a full target id: "amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-". */
const struct isa_target *isa_target_named(const char *name);
const struct isa_target *isa_target_for_mach(unsigned elf_mach);
bool isa_target_runs(const struct isa_target *chip, const struct isa_target *code);

/* The chip whose code the shim can run on this one, or NULL. `chip` may be NULL. */
const struct isa_target *isa_sibling_of(const struct isa_target *chip);

static inline bool isa_is_cdna(const struct isa_target *target) { return target->generation <= ISA_GFX950; }

/* ---- Operations ---- */

/* One value per behaviour, named by its gfx11 mnemonic, else by gfx12's, else by its own: OP_ds_load_b32 is also
 * gfx9's ds_read_b32. The rows in emu/isa list each generation's spelling. */
enum isa_op {
    OP_invalid,
#define OP(name, ...) OP_##name,
#include "emu/isa/ops.def"
#undef OP
    ISA_OP_COUNT
};

enum isa_class {
    ISA_CLASS_SALU,    /* SOP1, SOP2, SOPC, SOPK */
    ISA_CLASS_CONTROL, /* SOPP, and the SOPK waits */
    ISA_CLASS_SMEM,
    ISA_CLASS_VALU,
    ISA_CLASS_MATRIX, /* WMMA, SWMMAC, MFMA, SMFMAC */
    ISA_CLASS_DS,
    ISA_CLASS_FLAT,
    ISA_CLASS_GLOBAL,
    ISA_CLASS_SCRATCH,
    ISA_CLASS_BUFFER,   /* typed ones too */
    ISA_CLASS_GRAPHICS, /* image, export, interpolation, LDS parameter: named and sized, with no operands */
};

enum isa_type {
    ISA_UNTYPED,
    ISA_B8,
    ISA_I8,
    ISA_U8,
    ISA_B16,
    ISA_I16,
    ISA_U16,
    ISA_F16,
    ISA_BF16,
    ISA_B32,
    ISA_I32,
    ISA_U32,
    ISA_F32,
    ISA_B64,
    ISA_I64,
    ISA_U64,
    ISA_F64,
    ISA_PK_I16,
    ISA_PK_U16,
    ISA_PK_F16,
    ISA_PK_BF16,
    ISA_PK_F32, /* two elements */
    ISA_MASK,   /* a bit per lane: one or two dwords */
    /* Matrix elements only. IU takes its sign from the operand's `neg`; F8F6F4 its format from cbsz and blgp. */
    ISA_XF32,
    ISA_FP8,
    ISA_BF8,
    ISA_IU8,
    ISA_IU4,
    ISA_F8F6F4,
};

enum isa_flag {
    ISA_READS_SCC = 1 << 0,
    ISA_WRITES_SCC = 1 << 1,
    ISA_READS_EXEC = 1 << 2, /* set only where the class does not imply it; isa_accesses() reports all */
    ISA_WRITES_EXEC = 1 << 3,
    ISA_READS_VCC = 1 << 4,
    ISA_READS_M0 = 1 << 5,
    ISA_READS_DST = 1 << 6,    /* the result depends on dst's old value, or dst may stay as it was */
    ISA_IGNORES_EXEC = 1 << 7, /* v_readlane, v_writelane */
    ISA_BRANCH = 1 << 8,       /* to isa_branch_target(); with ISA_CALL for s_call_b64 */
    ISA_CONDITIONAL = 1 << 9,
    ISA_INDIRECT = 1 << 10, /* to the address in src[0]; with ISA_CALL for s_swappc_b64 */
    ISA_CALL = 1 << 11,
    ISA_END = 1 << 12,
    ISA_WAIT = 1 << 13, /* see isa_wait_counts() */
    ISA_BARRIER = 1 << 14,
    ISA_LOAD = 1 << 15, /* a memory op has one of these three, or touches no storage (permute, GWS, cache control) */
    ISA_STORE = 1 << 16,
    ISA_ATOMIC = 1 << 17,
    ISA_SIGNED = 1 << 18,      /* a load that extends the sign */
    ISA_D16 = 1 << 19,         /* uses half a register: the low one, */
    ISA_D16_HI = 1 << 20,      /* or, with this flag as well, the high one */
    ISA_ADDTID = 1 << 21,      /* no address register: the lane's index times four */
    ISA_TRANSPOSE = 1 << 22,   /* a load that moves elements between lanes */
    ISA_FORMAT = 1 << 23,      /* a buffer access that converts; `bytes` counts register bytes */
    ISA_GWS = 1 << 24,         /* a DS op for the global wave sync or GDS alone */
    ISA_TRANS = 1 << 25,       /* runs on the transcendental unit */
    ISA_RELATIVE = 1 << 26,    /* isa_accesses() is incomplete: M0 picks a register, or it is a graphics op */
    ISA_ACCUMULATES = 1 << 27, /* src[2] is dst again, and not encoded: v_fmac, s_fmac, v_dot2acc, sparse matrices */
    ISA_DOT = 1 << 28,
    ISA_WRITES_SRC0 = 1 << 29, /* v_swap, v_permlane*_swap */
};

enum isa_atomic {
    ISA_ATOMIC_NONE,
    ISA_ATOMIC_SWAP,
    ISA_ATOMIC_CMPSWAP, /* DS: `data` is stored if memory equals `data2`, on every generation. Else: data = {new,
                           compare} */
    ISA_ATOMIC_ADD,
    ISA_ATOMIC_SUB,
    ISA_ATOMIC_RSUB,
    ISA_ATOMIC_MIN,
    ISA_ATOMIC_MAX,
    ISA_ATOMIC_AND,
    ISA_ATOMIC_OR,
    ISA_ATOMIC_XOR,
    ISA_ATOMIC_INC,
    ISA_ATOMIC_DEC,
    ISA_ATOMIC_MSKOR,     /* (old & ~data) | data2 */
    ISA_ATOMIC_SUB_CLAMP, /* old < data ? 0 : old - data */
    ISA_ATOMIC_COND_SUB,  /* old < data ? old : old - data */
    ISA_ATOMIC_WRAP,      /* old >= data ? old - data : old + data2 */
    ISA_ATOMIC_OTHER,     /* append, consume, condxchg, ordered add, BVH stacks: see the op */
};

/* A comparison is true when its bit for the operands' relation is set; 0 is never and 15 always. */
enum isa_relation { ISA_LESS = 1, ISA_EQUAL = 2, ISA_GREATER = 4, ISA_UNORDERED = 8 };

struct isa_op_info {
    char name[40];
    uint32_t flags;   /* enum isa_flag */
    uint8_t op_class; /* enum isa_class */
    bool compares;    /* s_cmp, s_cmpk, v_cmp, v_cmpx but for the class tests; the type is src[0]'s */
    uint8_t relation; /* enum isa_relation */
    uint8_t bytes;    /* memory: per lane and address */
    uint16_t stride;  /* two-address DS: the bytes per offset unit, else 0 */
    uint8_t atomic;   /* enum isa_atomic */
    uint8_t type;     /* enum isa_type of an atomic */
    struct {
        uint8_t m, n, k, blocks;
        uint8_t a, b, c; /* enum isa_type of the elements; c is also the result's */
        bool sparse;     /* src[2] is then dst, and `sparse_index` the index register */
    } matrix;
    /* For the decoder. ALU: dst and the sources. Memory: dst, a DS op's address, data, data2. */
    uint16_t quirks;
    struct isa_shape {
        uint8_t type, dwords, file;
    } shape[4];
};

extern const struct isa_op_info isa_ops[ISA_OP_COUNT];

bool isa_has_op(const struct isa_target *target, enum isa_op op);
/* As this target spells it; the op's own name if the target lacks it. */
const char *isa_op_name(const struct isa_target *target, enum isa_op op);

/* ---- Operands ---- */

enum isa_file { ISA_NONE, ISA_SGPR, ISA_SPECIAL, ISA_VGPR, ISA_AGPR, ISA_CONSTANT, ISA_LITERAL };

/* The index of an ISA_SPECIAL operand, the same on every generation. Those below 128 continue the SGPRs' numbers, so
 * one array of 128 holds all scalar registers. */
enum isa_special {
    ISA_FLAT_SCRATCH_LO = 102, /* CDNA only, as are the next three: on RDNA these are SGPRs */
    ISA_FLAT_SCRATCH_HI,
    ISA_XNACK_MASK_LO,
    ISA_XNACK_MASK_HI,
    ISA_VCC = 106,
    ISA_VCC_HI,
    ISA_TTMP0 = 108,
    ISA_M0 = 124,
    ISA_NULL = 125, /* reads zero and drops writes, at any width */
    ISA_EXEC = 126,
    ISA_EXEC_HI,
    ISA_SHARED_BASE = 235,
    ISA_SHARED_LIMIT,
    ISA_PRIVATE_BASE,
    ISA_PRIVATE_LIMIT,
    ISA_POPS_WAVE_ID,
    ISA_VCCZ = 251,
    ISA_EXECZ,
    ISA_SCC,
    ISA_LDS_DIRECT,
};

/* The part of a register that is used. SDWA, op_sel and gfx11's v0.h all end up here: a 16-bit operand of a vector ALU
 * op has ISA_WORD0 or ISA_WORD1 unless SDWA says otherwise. Packed ops use the instruction's op_sel fields instead. */
enum isa_select { ISA_DWORD, ISA_BYTE0, ISA_BYTE1, ISA_BYTE2, ISA_BYTE3, ISA_WORD0, ISA_WORD1 };

/* What becomes of the rest of dst when its `select` is not ISA_DWORD. */
enum isa_unused { ISA_UNUSED_ZERO, ISA_UNUSED_SEXT, ISA_UNUSED_PRESERVE };

struct isa_operand {
    uint8_t file;  /* enum isa_file */
    uint8_t index; /* the first register; for ISA_CONSTANT the hardware's code, 128 to 248 */
    uint8_t dwords;
    uint8_t type;   /* enum isa_type; the encoder ignores it */
    uint8_t select; /* enum isa_select */
    bool neg : 1, abs : 1, sext : 1;
    bool neg_hi : 1; /* packed ops, where `neg` is neg_lo. v_fma_mix has `abs` instead */
    uint64_t value;  /* constant or literal: the bits that an operand of this type reads, before modifiers */
};

static inline struct isa_operand isa_register(enum isa_file file, unsigned index, unsigned dwords) {
    return (struct isa_operand){.file = file, .index = (uint8_t)index, .dwords = (uint8_t)dwords};
}
static inline struct isa_operand isa_sgpr(unsigned index, unsigned dwords) {
    return isa_register(ISA_SGPR, index, dwords);
}
static inline struct isa_operand isa_vgpr(unsigned index, unsigned dwords) {
    return isa_register(ISA_VGPR, index, dwords);
}
static inline struct isa_operand isa_special(enum isa_special index, unsigned dwords) {
    return isa_register(ISA_SPECIAL, index, dwords);
}
/* An inline constant for -16 to 64, else a literal. It suits an operand of any width that can hold it. */
struct isa_operand isa_imm(int64_t value);

static inline bool isa_is_16_bit(enum isa_type type) { return type >= ISA_B16 && type <= ISA_BF16; }
static inline bool isa_is_vector(const struct isa_operand *operand) {
    return operand->file == ISA_VGPR || operand->file == ISA_AGPR;
}
static inline bool isa_is_immediate(const struct isa_operand *operand) { return operand->file >= ISA_CONSTANT; }

/* ---- Instructions ---- */

enum isa_encoding {
    ISA_ENC_AUTO, /* for the encoder: the shortest that fits */
    ISA_ENC_SOP1,
    ISA_ENC_SOP2,
    ISA_ENC_SOPC,
    ISA_ENC_SOPK,
    ISA_ENC_SOPP,
    ISA_ENC_SMEM,
    ISA_ENC_VOP1,
    ISA_ENC_VOP2,
    ISA_ENC_VOPC,
    ISA_ENC_VOP3,
    ISA_ENC_VOP3P,
    ISA_ENC_VOPD,
    ISA_ENC_DS,
    ISA_ENC_FLAT,
    ISA_ENC_SCRATCH,
    ISA_ENC_GLOBAL,
    ISA_ENC_MUBUF,
    ISA_ENC_MTBUF,
    ISA_ENC_IMAGE,
    ISA_ENC_SAMPLE,
    ISA_ENC_EXPORT,
    ISA_ENC_INTERP,
    ISA_ENC_LDSDIR,
    ISA_ENCODINGS
};

enum isa_extension { ISA_PLAIN, ISA_SDWA, ISA_DPP16, ISA_DPP8 };

/* The cache bits as encoded, but for an atomic's return bit, which is `dst.file != ISA_NONE`. */
struct isa_cache {
    bool glc : 1;      /* gfx942's sc0 */
    bool slc : 1;      /* gfx942's nt */
    bool dlc : 1;      /* gfx10, gfx11 */
    bool sc1 : 1;      /* gfx90a's scc */
    uint8_t scope : 2; /* gfx12 */
    uint8_t th : 3;    /* gfx12 */
};

/* Who is sure to agree with an access: ISA_SCOPE_CU may be served by the nearest cache. */
enum isa_scope { ISA_SCOPE_CU, ISA_SCOPE_GROUP, ISA_SCOPE_DEVICE, ISA_SCOPE_SYSTEM };

enum { ISA_OPERANDS = 14, ISA_MAX_BYTES = 20, ISA_TEXT_BYTES = 256 };

/* Operands that an encoding only implies are spelt out: VCC in the short forms of v_cmp (sdst), v_cndmask (src[2])
 * and the carry ops (sdst, src[2]); the constant of v_fmaak (src[2]) and v_fmamk (src[1]); dst as src[2] of v_fmac.
 * SOPK: s_movk has its extended constant in src[0]; s_addk, s_mulk and s_cmpk the register in src[0] and the constant
 * in src[1]; s_setreg its value in src[0]. An absent operand, `off` included, has file ISA_NONE. */
struct isa_inst {
    const struct isa_target *target;
    uint16_t op;       /* enum isa_op */
    uint16_t dual_op;  /* VOPD's second op, else OP_invalid: see isa_dual_half() */
    uint8_t wave_size; /* 32 or 64 */
    uint8_t size;      /* in bytes, literal included */
    uint8_t encoding;  /* enum isa_encoding */
    uint8_t extension; /* enum isa_extension */
    union {
        struct isa_operand operand[ISA_OPERANDS];
        struct {
            struct isa_operand dst;  /* ALU result (an SGPR for v_readlane too), loaded data, an atomic's old value */
            struct isa_operand sdst; /* a vector op's lane mask: comparison or carry. RDNA's v_cmpx has none */
            struct isa_operand src[3];
            struct isa_operand addr;        /* vector address or offset; for a buffer, index then offset */
            struct isa_operand data, data2; /* stored or atomic data; data2 is DS only */
            struct isa_operand base;        /* scalar: SMEM base, global or scratch saddr, buffer resource */
            struct isa_operand soffset;     /* SMEM and buffer */
            union {
                struct {
                    struct isa_operand dual_dst, dual_src[3];
                };
                struct {
                    struct isa_operand sparse_index, scale[2];
                };
            };
        };
    };
    int32_t offset;  /* memory: in bytes, sign-extended; the first address of a two-address DS op, also in bytes */
    int32_t offset2; /* its second address, in bytes */
    int32_t imm; /* SOPP and SOPK's 16 bits, sign-extended for a branch; a typed buffer's format; v_bitop3's table */
    struct isa_cache cache;
    bool offen : 1, idxen : 1, tfe : 1, gds : 1;
    bool lds : 1; /* a buffer, global or scratch load that writes LDS at M0 and has no dst */
    bool clamp : 1;
    uint8_t omod;       /* 1: times 2, 2: times 4, 3: halved */
    uint8_t dst_unused; /* enum isa_unused */
    uint8_t op_sel;     /* bit i is for src[i], bit 3 for dst; only the bits that no operand's `select` stands for */
    uint8_t op_sel_hi;  /* packed ops; 7 is the plain case */
    uint8_t cbsz, abid, blgp; /* MFMA */
    struct {
        uint32_t control; /* DPP16: dpp_ctrl. DPP8: three bits per lane */
        uint8_t row_mask, bank_mask;
        bool bound_ctrl, fetch_inactive;
    } dpp;
    /* The bytes that were decoded. The encoder returns them while they still say the same, unused bits included. */
    uint32_t words[ISA_MAX_BYTES / 4];
};

static inline const struct isa_op_info *isa_info(const struct isa_inst *inst) { return &isa_ops[inst->op]; }
static inline bool isa_is(const struct isa_inst *inst, uint32_t any_flag) {
    return (isa_info(inst)->flags & any_flag) != 0;
}
static inline uint64_t isa_branch_target(const struct isa_inst *inst, uint64_t address) {
    return address + 4 + (uint64_t)((int64_t)inst->imm * 4);
}

/* Returns the instruction's size; 0, with op OP_invalid, if the bytes are no whole instruction of this target. */
size_t isa_decode(const struct isa_target *target, unsigned wave_size, const void *bytes, size_t available,
                  struct isa_inst *inst);

/* Returns the size, or 0 and a static text in *why (which may be NULL) if anything does not fit: nothing is truncated.
 * A decoded instruction gives its own bytes. To build one, zero it and set target, wave_size, op and the operands. */
size_t isa_encode(const struct isa_inst *inst, uint8_t bytes[ISA_MAX_BYTES], const char **why);

/* Encodes and decodes a built or edited instruction, which fills in size, encoding, types and implied operands. */
bool isa_complete(struct isa_inst *inst, const char **why);

/* Writes LLVM's syntax and returns `text`. */
char *isa_print(const struct isa_inst *inst, char text[ISA_TEXT_BYTES]);

/* One of a VOPD's two ops (0 or 1) as an ordinary instruction. Both read their sources before either writes. */
void isa_dual_half(const struct isa_inst *inst, unsigned half, struct isa_inst *out);

enum isa_scope isa_scope(const struct isa_inst *inst);
/* Sets the cache bits of a vector memory op as LLVM does for a relaxed atomic access of this scope. ISA_SCOPE_GROUP
 * is for a workgroup that may span two caches (WGP mode) and for gfx942; use ISA_SCOPE_CU in RDNA's CU mode. */
void isa_set_scope(struct isa_inst *inst, enum isa_scope scope);

/* ---- Registers read and written ---- */

/* One numbering for all: an SGPR or special register below 128 by its index, then these. */
enum { ISA_REG_SCC = 128, ISA_REG_VGPR = 256, ISA_REG_AGPR = 512, ISA_REGS = 768 };

enum { ISA_READ = 1, ISA_WRITE = 2, ISA_IMPLICIT = 0xff, ISA_MAX_ACCESSES = 16 };

struct isa_access {
    uint16_t first;
    uint8_t count;
    uint8_t mode;    /* ISA_READ, ISA_WRITE or both; a write that may keep part of an active lane's value is both */
    uint8_t operand; /* index into inst->operand, or ISA_IMPLICIT */
};

/* Lists every register access, implicit ones (EXEC, VCC, SCC, M0) too, and returns how many. A vector write leaves
 * inactive lanes alone, which is not counted as a read. */
unsigned isa_accesses(const struct isa_inst *inst, struct isa_access accesses[ISA_MAX_ACCESSES]);

struct isa_regs {
    uint64_t bits[ISA_REGS / 64];
};

static inline bool isa_regs_has(const struct isa_regs *regs, unsigned reg) {
    return regs->bits[reg / 64] >> reg % 64 & 1;
}
static inline void isa_regs_add(struct isa_regs *regs, unsigned first, unsigned count) {
    for (unsigned end = first + count, some; first < end; first += some) {
        some = end - first < 64 - first % 64 ? end - first : 64 - first % 64;
        regs->bits[first / 64] |= UINT64_MAX >> (64 - some) << first % 64;
    }
}

/* isa_accesses() as two sets. */
void isa_registers(const struct isa_inst *inst, struct isa_regs *reads, struct isa_regs *writes);

/* ---- Wait counters ---- */

/* gfx12's counters. Older targets fold them: vmcnt is ISA_CNT_LOAD, lgkmcnt is ISA_CNT_DS, vscnt is ISA_CNT_STORE. */
enum isa_counter {
    ISA_CNT_LOAD,
    ISA_CNT_STORE,
    ISA_CNT_DS,
    ISA_CNT_KM,
    ISA_CNT_EXP,
    ISA_CNT_SAMPLE,
    ISA_CNT_BVH,
    ISA_COUNTERS
};

enum { ISA_NO_WAIT = 0xff, ISA_MAX_WAITS = ISA_COUNTERS };

/* The counter that does this one's job on the target: ISA_CNT_LOAD for CDNA's stores, ISA_CNT_DS for KM before gfx12.
 */
enum isa_counter isa_fold_counter(const struct isa_target *target, enum isa_counter counter);
/* The largest count that the field holds; waiting for it is no wait. */
unsigned isa_counter_limit(const struct isa_target *target, enum isa_counter counter);
/* A bit for each folded counter that the instruction raises until it completes. */
unsigned isa_counters(const struct isa_inst *inst);
/* How many operations may stay outstanding on each folded counter, or ISA_NO_WAIT. False if `inst` is no such wait. */
bool isa_wait_counts(const struct isa_inst *inst, uint8_t counts[ISA_COUNTERS]);
/* The fewest instructions that wait for these counts, which are folded first and lowered to fit. Returns how many. */
unsigned isa_make_waits(const struct isa_target *target, unsigned wave_size, const uint8_t counts[ISA_COUNTERS],
                        struct isa_inst waits[ISA_MAX_WAITS]);

/* ---- The kernel descriptor ---- */

struct isa_descriptor {
    uint32_t group_segment_size, private_segment_size, kernarg_size;
    uint8_t reserved0[4];
    int64_t entry_offset; /* from the descriptor's own address */
    uint8_t reserved1[20];
    uint32_t rsrc3, rsrc1, rsrc2;
    uint16_t properties, preload;
    uint8_t reserved2[4];
};
_Static_assert(sizeof(struct isa_descriptor) == 64, "the descriptor's layout is the ABI's");

/* What a wave finds in its first SGPRs, in this order. */
enum isa_input {
    ISA_IN_SCRATCH_RESOURCE, /* 4 dwords */
    ISA_IN_DISPATCH_PTR,
    ISA_IN_QUEUE_PTR,
    ISA_IN_KERNARG_PTR,
    ISA_IN_DISPATCH_ID,
    ISA_IN_FLAT_SCRATCH_INIT, /* 2 each */
    ISA_IN_PRIVATE_SIZE,
    ISA_IN_PRELOAD, /* preload_dwords */
    ISA_IN_GROUP_X,
    ISA_IN_GROUP_Y,
    ISA_IN_GROUP_Z,
    ISA_IN_GROUP_INFO,
    ISA_IN_SCRATCH_OFFSET,
    ISA_INPUTS
};

enum { ISA_PRELOAD_ENTRY_BYTES = 256 }; /* hardware that preloads enters this far behind the entry point */

/* The descriptor's bit fields, unpacked. */
struct isa_kernel_setup {
    unsigned wave_size;
    unsigned vgprs, agprs;  /* usable: v0 to v[vgprs-1], a0 to a[agprs-1] */
    unsigned sgprs;         /* usable from s0. On gfx90a up to six of them may be VCC and its like: set before use */
    unsigned counted_sgprs; /* the descriptor's count, with VCC and its like; 0 on RDNA, where every wave gets all */
    int input[ISA_INPUTS];  /* first SGPR, or -1 */
    unsigned user_sgprs, input_sgprs;        /* the latter counts the system SGPRs too */
    unsigned preload_dwords, preload_offset; /* both in dwords */
    unsigned id_dimensions;                  /* work-item ids supplied: 1 to 3 */
    uint8_t float_mode; /* MODE[7:0]: rounding f32, f64/f16, then denormals f32, f64/f16, two bits each */
    bool ieee_mode, dx10_clamp, fp16_overflow;
    bool wgp_mode, tg_split, scratch, dynamic_stack;
};

void isa_descriptor_read(const struct isa_target *target, const struct isa_descriptor *descriptor,
                         struct isa_kernel_setup *setup);
/* Sets the register counts, rounded up to their granules. False, with nothing changed, if the target has too few. */
bool isa_descriptor_set_registers(const struct isa_target *target, struct isa_descriptor *descriptor, unsigned vgprs,
                                  unsigned agprs, unsigned sgprs);
/* The waves of this kernel that one SIMD's registers and wave slots hold, as HIP's occupancy calls count them. */
unsigned isa_waves_per_simd(const struct isa_target *target, const struct isa_kernel_setup *setup);
/* The same if a trap handler takes 16 more SGPRs for each wave, as CDNA's guides say that it does. */
unsigned isa_waves_beside_trap_handler(const struct isa_target *target, const struct isa_kernel_setup *setup);
/* Lowers INST_PREF_SIZE, where there is one, so that the prefetch at a wave's start ends with the code. */
void isa_descriptor_limit_prefetch(const struct isa_target *target, struct isa_descriptor *descriptor,
                                   uint32_t code_bytes);
