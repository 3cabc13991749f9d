/* Atomic arithmetic, on bits. The float rules are those of the chapter "Float Memory Atomics" in AMD's ISA guides, and
 * the dropped operations those of ROCm's "Hardware atomics operation support" tables. */
#include "sim/memory/atomic.h"

#include "sim/settings.h"

struct float_layout {
    uint64_t sign, exponent, quiet;
};

static const struct float_layout half = {0x8000, 0x7c00, 0x200}, brain = {0x8000, 0x7f80, 0x40},
                                 single = {0x80000000, 0x7f800000, 0x400000},
                                 wide = {UINT64_C(1) << 63, UINT64_C(0x7ff) << 52, UINT64_C(1) << 51};

struct float_rules {
    const struct float_layout *layout;
    bool flush_inputs, flush_output;
};

static bool is_float(enum isa_type type) {
    return type == ISA_F32 || type == ISA_F64 || type == ISA_PK_F16 || type == ISA_PK_BF16;
}

struct atomic atomic_of(const struct isa_inst *instruction) {
    const struct isa_op_info *info = isa_info(instruction);
    enum isa_generation generation = instruction->target->generation;
    bool drops = generation == ISA_GFX90A || (generation >= ISA_GFX10 && generation < ISA_GFX12);
    bool adds = info->atomic == ISA_ATOMIC_ADD;
    bool pcie_has_it = adds || info->atomic == ISA_ATOMIC_SWAP || info->atomic == ISA_ATOMIC_CMPSWAP;
    struct atomic atomic = {
        .kind = info->atomic,
        .type = info->type,
        .denormals = DENORMALS_KEPT,
        .gfx12_extremes = generation >= ISA_GFX12,
        .needs_cache = drops && is_float(info->type),
        .needs_fabric = drops && !(pcie_has_it && sim_settings()->pcie_atomics),
    };
    /* LLVM uses the fp32 add for IEEE arithmetic on every target that has it but gfx90a. */
    if (adds && info->type == ISA_F32 && generation == ISA_GFX90A)
        atomic.denormals = DENORMALS_FLUSHED;
    else if (!adds && drops && generation != ISA_GFX90A)
        atomic.denormals = DENORMALS_BY_MODE;
    return atomic;
}

bool atomic_is_dropped(struct atomic atomic, const struct gpu *gpu, unsigned memory_flags) {
    if (!(memory_flags & MEMORY_FINE_GRAINED))
        return false;
    bool behind_pcie = memory_flags & (MEMORY_HOST | MEMORY_PEER) && !gpu->integrated;
    return atomic.needs_cache || (behind_pcie && atomic.needs_fabric);
}

static bool is_nan(const struct float_layout *layout, uint64_t bits) {
    return (bits & ~layout->sign) > layout->exponent;
}

static uint64_t flushed(const struct float_layout *layout, uint64_t bits, bool flush) {
    return flush && !(bits & layout->exponent) ? bits & layout->sign : bits;
}

#define ADD_AS(real, integer, left, right)                                                                             \
    __extension__({                                                                                                    \
        union {                                                                                                        \
            integer bits;                                                                                              \
            real value;                                                                                                \
        } sum = {(integer)(left)}, addend = {(integer)(right)};                                                        \
        sum.value += addend.value;                                                                                     \
        sum.bits;                                                                                                      \
    })

/* A float has over twice the digits of either 16-bit format, so rounding through it changes no sum. */
static uint64_t rounded_sum(const struct float_layout *layout, uint64_t left, uint64_t right) {
    if (layout == &wide)
        return ADD_AS(double, uint64_t, left, right);
    if (layout == &single)
        return ADD_AS(float, uint32_t, left, right);
    if (layout == &half)
        return ADD_AS(_Float16, uint16_t, left, right);
    uint32_t bits = ADD_AS(float, uint32_t, left << 16, right << 16);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static uint64_t float_add(struct float_rules rules, uint64_t old, uint64_t data) {
    const struct float_layout *layout = rules.layout;
    if (is_nan(layout, old) || is_nan(layout, data))
        return (is_nan(layout, old) ? old : data) | layout->quiet;
    if ((old & ~layout->sign) == layout->exponent && data == (old ^ layout->sign))
        return layout->sign | layout->exponent | layout->quiet;
    uint64_t sum =
        rounded_sum(layout, flushed(layout, old, rules.flush_inputs), flushed(layout, data, rules.flush_inputs));
    return flushed(layout, sum, rules.flush_output);
}

/* Rises with the number, and puts -0 below +0. */
static int64_t rank(const struct float_layout *layout, uint64_t bits) {
    int64_t magnitude = (int64_t)(bits & ~layout->sign);
    return bits & layout->sign ? ~magnitude : magnitude;
}

/* Before gfx12 only the comparison flushes, and the result is one of the inputs. Two denormals may then come out either
 * way, so they come out in their true order. */
static uint64_t float_extreme(struct atomic atomic, struct float_rules rules, uint64_t old, uint64_t data) {
    uint64_t quiet = rules.layout->quiet;
    old = flushed(rules.layout, old, rules.flush_inputs && atomic.gfx12_extremes);
    data = flushed(rules.layout, data, rules.flush_inputs && atomic.gfx12_extremes);
    bool old_is_nan = is_nan(rules.layout, old), data_is_nan = is_nan(rules.layout, data);
    if (old_is_nan && !(old & quiet) && !atomic.gfx12_extremes)
        return old | quiet;
    if (data_is_nan && !(data & quiet) && !atomic.gfx12_extremes)
        return data | quiet;
    if (old_is_nan)
        return data_is_nan ? old | quiet : data;
    if (data_is_nan)
        return old;
    int64_t old_rank = rank(rules.layout, old), data_rank = rank(rules.layout, data);
    return (atomic.kind == ISA_ATOMIC_MIN ? data_rank < old_rank : data_rank > old_rank) ? data : old;
}

static uint64_t float_compare_and_swap(struct float_rules rules, uint64_t old, uint64_t data, uint64_t expected) {
    const struct float_layout *layout = rules.layout;
    uint64_t left = flushed(layout, old, rules.flush_inputs), right = flushed(layout, expected, rules.flush_inputs);
    bool equal = !is_nan(layout, left) && (left == right || !((left | right) & ~layout->sign));
    return equal ? flushed(layout, data, rules.flush_inputs) : old;
}

static uint64_t float_result(struct atomic atomic, uint32_t mode, uint64_t old, uint64_t data, uint64_t second) {
    struct float_rules rules = {.layout = atomic.type == ISA_F32      ? &single
                                          : atomic.type == ISA_F64    ? &wide
                                          : atomic.type == ISA_PK_F16 ? &half
                                                                      : &brain};
    bool adds = atomic.kind == ISA_ATOMIC_ADD;
    if (atomic.denormals == DENORMALS_FLUSHED) {
        rules.flush_inputs = rules.flush_output = true;
    } else if (atomic.denormals == DENORMALS_BY_MODE && !(adds && atomic.type == ISA_F64)) {
        rules.flush_inputs = !(mode & (atomic.type == ISA_F32 ? MODE_DENORM_32_IN : MODE_DENORM_16_64_IN));
        rules.flush_output = !(mode & (atomic.type == ISA_F32 ? MODE_DENORM_32_OUT : MODE_DENORM_16_64_OUT));
    }
    if (atomic.type == ISA_PK_F16 || atomic.type == ISA_PK_BF16)
        return float_add(rules, old & 0xffff, data & 0xffff) | float_add(rules, old >> 16, data >> 16) << 16;
    if (adds)
        return float_add(rules, old, data);
    if (atomic.kind == ISA_ATOMIC_CMPSWAP)
        return float_compare_and_swap(rules, old, data, second);
    return float_extreme(atomic, rules, old, data);
}

static bool is_less(enum isa_type type, uint64_t left, uint64_t right) {
    if (type == ISA_I32)
        return (int32_t)left < (int32_t)right;
    return type == ISA_I64 ? (int64_t)left < (int64_t)right : left < right;
}

uint64_t atomic_result(struct atomic atomic, uint32_t mode, uint64_t old, uint64_t data, uint64_t second) {
    if (is_float(atomic.type))
        return float_result(atomic, mode, old, data, second);
    switch (atomic.kind) {
    case ISA_ATOMIC_CMPSWAP: return old == second ? data : old;
    case ISA_ATOMIC_ADD: return old + data;
    case ISA_ATOMIC_SUB: return old - data;
    case ISA_ATOMIC_RSUB: return data - old;
    case ISA_ATOMIC_MIN: return is_less(atomic.type, data, old) ? data : old;
    case ISA_ATOMIC_MAX: return is_less(atomic.type, old, data) ? data : old;
    case ISA_ATOMIC_AND: return old & data;
    case ISA_ATOMIC_OR: return old | data;
    case ISA_ATOMIC_XOR: return old ^ data;
    case ISA_ATOMIC_INC: return old >= data ? 0 : old + 1;
    case ISA_ATOMIC_DEC: return old == 0 || old > data ? data : old - 1;
    case ISA_ATOMIC_MSKOR: return (old & ~data) | second;
    case ISA_ATOMIC_SUB_CLAMP: return old < data ? 0 : old - data;
    case ISA_ATOMIC_COND_SUB: return old < data ? old : old - data;
    case ISA_ATOMIC_WRAP: return old >= data ? old - data : old + second;
    default: return data;
    }
}

#define UPDATE(type)                                                                                                   \
    __extension__({                                                                                                    \
        type old = __atomic_load_n((type *)host, __ATOMIC_RELAXED);                                                    \
        while (!__atomic_compare_exchange_n((type *)host, &old, (type)atomic_result(atomic, mode, old, data, second),  \
                                            true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))                                 \
            continue;                                                                                                  \
        old;                                                                                                           \
    })

uint64_t atomic_update(struct atomic atomic, uint32_t mode, void *host, unsigned bytes, uint64_t data,
                       uint64_t second) {
    if (bytes == 8)
        return UPDATE(uint64_t);
    return UPDATE(uint32_t);
}
