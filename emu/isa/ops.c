/* The properties of every operation, from the shape and flags columns of ops.def. */
#include "emu/isa/tables.h"

// clang-format off
/* Operand types. */
#define _ {0}
#define B16 {ISA_B16, 1, 0}
#define I16 {ISA_I16, 1, 0}
#define U16 {ISA_U16, 1, 0}
#define F16 {ISA_F16, 1, 0}
#define BF16 {ISA_BF16, 1, 0}
#define B32 {ISA_B32, 1, 0}
#define I32 {ISA_I32, 1, 0}
#define U32 {ISA_U32, 1, 0}
#define F32 {ISA_F32, 1, 0}
#define B64 {ISA_B64, 2, 0}
#define I64 {ISA_I64, 2, 0}
#define U64 {ISA_U64, 2, 0}
#define F64 {ISA_F64, 2, 0}
#define PK_I16 {ISA_PK_I16, 1, 0}
#define PK_U16 {ISA_PK_U16, 1, 0}
#define PK_F16 {ISA_PK_F16, 1, 0}
#define PK_BF16 {ISA_PK_BF16, 1, 0}
#define PK_F32 {ISA_PK_F32, 2, 0}
#define MASK {ISA_MASK, 1, 0}
#define SCALAR {ISA_B32, 1, ISA_SGPR}
#define ACC {ISA_B32, 1, ISA_AGPR}
#define WIDE(dwords) {ISA_UNTYPED, dwords, 0}
// clang-format on

enum {
    NEVER = 0,
    LT = ISA_LESS,
    EQ = ISA_EQUAL,
    GT = ISA_GREATER,
    UNORDERED = ISA_UNORDERED,
    LE = LT | EQ,
    LG = LT | GT,
    GE = GT | EQ,
    ORDERED = LE | GT,
    ALWAYS = ORDERED | UNORDERED,
    NGE = ALWAYS ^ GE,
    NLG = ALWAYS ^ LG,
    NGT = ALWAYS ^ GT,
    NLE = ALWAYS ^ LE,
    NEQ = ALWAYS ^ EQ,
    NLT = ALWAYS ^ LT,
};
enum { DENSE, SPARSE };
enum { SILENT, RETURNS };

/* Shapes. */
#define SALU(...) .op_class = ISA_CLASS_SALU, .shape = {__VA_ARGS__}
#define VALU(...) .op_class = ISA_CLASS_VALU, .shape = {__VA_ARGS__}
#define CONTROL(source) .op_class = ISA_CLASS_CONTROL, .shape = {_, source}
#define COMPARE(unit, holds, type)                                                                                     \
    .op_class = ISA_CLASS_##unit, .compares = true, .relation = holds, .shape = {_, type, type}
#define MATRIX(m, n, k, blocks, a, b, c, sparse)                                                                       \
    .op_class = ISA_CLASS_MATRIX, .matrix = {m, n, k, blocks, ISA_##a, ISA_##b, ISA_##c, sparse}
#define GRAPHICS .op_class = ISA_CLASS_GRAPHICS

#define DWORDS(size) (((size) + 3) / 4)
#define TYPE_BYTES(type) ((type) >= ISA_B64 && (type) <= ISA_F64 ? 8 : 4)
#define TAKES_TWO(kind) ((kind) == ISA_ATOMIC_CMPSWAP || (kind) == ISA_ATOMIC_MSKOR || (kind) == ISA_ATOMIC_WRAP)
#define MEMORY(unit, size, dst, address, data, data2)                                                                  \
    .op_class = ISA_CLASS_##unit, .bytes = size, .shape = {WIDE(dst), WIDE(address), WIDE(data), WIDE(data2)}
#define UPDATE(unit, kind, element, dst, address, data, data2)                                                         \
    .atomic = kind, .type = element, MEMORY(unit, TYPE_BYTES(element), dst, address, data, data2)
#define SIZE(element) DWORDS(TYPE_BYTES(element))

#define LOAD(unit, size) MEMORY(unit, size, DWORDS(size), 1, 0, 0)
#define STORE(unit, size) MEMORY(unit, size, 0, 1, DWORDS(size), 0)
#define LOAD_PAIR(size, step) .stride = step, MEMORY(DS, size, 2 * DWORDS(size), 1, 0, 0)
#define STORE_PAIR(size, step) .stride = step, MEMORY(DS, size, 0, 1, DWORDS(size), DWORDS(size))
#define SWAP_PAIR(type, step)                                                                                          \
    .stride = step, UPDATE(DS, ISA_ATOMIC_SWAP, ISA_##type, 2 * SIZE(ISA_##type), 1, SIZE(ISA_##type), SIZE(ISA_##type))
#define ATOMIC(unit, kind, type)                                                                                       \
    UPDATE(unit, ISA_ATOMIC_##kind, ISA_##type, SIZE(ISA_##type), 1, SIZE(ISA_##type) << TAKES_TWO(ISA_ATOMIC_##kind), \
           0)
#define DS_ATOMIC(kind, type, returns)                                                                                 \
    UPDATE(DS, ISA_ATOMIC_##kind, ISA_##type, (returns) * SIZE(ISA_##type), 1, SIZE(ISA_##type),                       \
           TAKES_TWO(ISA_ATOMIC_##kind) * SIZE(ISA_##type))
#define DS_OTHER(type, dst, address, data, data2) UPDATE(DS, ISA_ATOMIC_OTHER, ISA_##type, dst, address, data, data2)
#define DS_LANES(dst, address, data, data2) MEMORY(DS, 0, dst, address, data, data2)
#define NO_ACCESS(unit, dst, address) MEMORY(unit, 0, dst, address, 0, 0)

/* The flag that a shape implies is named by pasting, before the shape expands. */
#define ACCESS_LOAD(...) ISA_LOAD
#define ACCESS_LOAD_PAIR(...) ISA_LOAD
#define ACCESS_STORE(...) ISA_STORE
#define ACCESS_STORE_PAIR(...) ISA_STORE
#define ACCESS_SWAP_PAIR(...) ISA_ATOMIC
#define ACCESS_ATOMIC(...) ISA_ATOMIC
#define ACCESS_DS_ATOMIC(...) ISA_ATOMIC
#define ACCESS_DS_OTHER(...) ISA_ATOMIC
#define ACCESS_DS_LANES(...) 0
#define ACCESS_NO_ACCESS(...) 0
#define ACCESS_SALU(...) 0
#define ACCESS_VALU(...) 0
#define ACCESS_CONTROL(...) 0
#define ACCESS_COMPARE(...) 0
#define ACCESS_MATRIX(...) 0
#define ACCESS_GRAPHICS ISA_RELATIVE

const struct isa_op_info isa_ops[ISA_OP_COUNT] = {
    {.name = "invalid", GRAPHICS},
#define OP(op, kind, bits, ...)                                                                                        \
    {.name = #op, .flags = (uint32_t)(bits) | ACCESS_##kind, .quirks = (uint64_t)(bits) >> 32, kind},
#include "emu/isa/ops.def"
};
