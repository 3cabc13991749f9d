/* Random vector ALU instructions of every target: each has a handler or is listed here, and the host's vector
 * instructions give the portable path's bits. */
#include "sim/engine/control.h"
#include "sim/vector/form.h"
#include "tests/sim/lone_wave.h"

#include <criterion/criterion.h>
#include <string.h>

static const struct {
    const char *name;
    unsigned lanes;
} chips[] = {{"gfx90a", 64},  {"gfx942", 64},  {"gfx950", 64},  {"gfx1030", 32}, {"gfx1030", 64},
             {"gfx1100", 32}, {"gfx1100", 64}, {"gfx1151", 32}, {"gfx1201", 32}, {"gfx1201", 64}};

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static uint64_t seed = 1;
static uint32_t below(uint64_t bound) { return random_next(&seed) % bound; }
static uint32_t any_bits(void) { return random_next(&seed); }

/* Random bits under one of the vector encodings' prefixes. Few registers, so that operands overlap, and few modifiers.
 */
static bool random_instruction(const struct wave *wave, struct isa_inst *inst) {
    static const uint32_t extensions[] = {0xf9, 0xfa, 0xfa, 0xe9, 0xea};
    bool cdna = isa_is_cdna(wave->target);
    uint32_t words[5] = {any_bits(), any_bits(), any_bits(), any_bits()};
    uint32_t *first_source = &words[0];
    switch (below(8)) {
    case 0: words[0] = (words[0] & 0x01ffffff) | 0x7e000000; break;
    case 1: words[0] = (words[0] & 0x01ffffff) | 0x7c000000; break;
    case 2: words[0] &= 0x7fffffff; break;
    case 3: words[0] = (words[0] & 0x03ffffff) | 0xc8000000; break;
    case 4: words[0] = (words[0] & 0x007fffff) | (cdna ? 0xd3800000 : 0xcc000000), first_source++; break;
    default: words[0] = (words[0] & 0x03ffffff) | (cdna ? 0xd0000000 : 0xd4000000), first_source++;
    }
    if (first_source != words) {
        words[0] &= ~0xfff8U | (below(2) ? 0 : any_bits() & below(0x10000) & 0xff00);
        words[1] &= ~(0xf8U | 0xf8 << 9 | 0xf8 << 18) | (below(4) ? 0 : any_bits());
        words[1] &= below(2) ? 0x07ffffff : below(2) ? 0xe7ffffff : UINT32_MAX;
    } else if (words[0] >> 31) {
        words[0] &= ~0x1f8fcU, words[1] &= ~0xf8f9f8fcU;
    } else if (below(2)) {
        words[1] &= ~0xc000U;
    }
    if (below(3) == 0)
        *first_source = (*first_source & ~0x1ffU) | extensions[below(COUNT(extensions))];
    return isa_decode(wave->target, wave->lanes, words, sizeof words, inst) &&
           isa_info(inst)->op_class == ISA_CLASS_VALU;
}

enum { VALUE_KINDS = 5, NUMERATOR = 4 /* src[2]: a zero there takes a way of its own through a division */ };

/* Edges of f32, of f64's high half, of f16 pairs and of integers, numbers near one another, and noise; or all mixed. */
static uint32_t random_value(unsigned kind) {
    static const uint32_t edges[] = {
        0,          1,          31,         0x007fffff, 0x00800000, 0x3f000000, 0x3f800000, 0x3fc00000, 0x477ff000,
        0x33000000, 0x387fe000, 0x4f000000, 0x4f800000, 0x42fc0000, 0x43000000, 0x7f7fffff, 0x7f800000, 0x7f800001,
        0x7fc00000, 0x7fffffff, 0x7ff00000, 0x7ff80000, 0x7c007c01, 0x7e003c00, 0x03ff0400, 0x7bff8001, 0x0c0b0a08,
    };
    switch (kind < VALUE_KINDS ? kind : below(VALUE_KINDS)) {
    case 0: return edges[below(COUNT(edges))] ^ below(2) << 31;
    case 1: return (any_bits() & 0x83ff8fff) | 0x3c003000 | below(2) << 30 >> 8 * below(4);
    case 2: return below(2) ? below(600) - 300 : any_bits() & 0x0f0f0f0f;
    case 3: return (any_bits() & 0x81ffffff) | 0x3e000000;
    default: return any_bits();
    }
}

static void randomize(struct wave *wave, const struct prepare_context *context, const struct isa_inst *inst,
                      unsigned kind) {
    for (unsigned i = 0; i < ISA_OPERANDS; i++) {
        const struct isa_operand *operand = &inst->operand[i];
        if (operand->file == ISA_NONE || isa_is_immediate(operand) ||
            (operand->file == ISA_SPECIAL && operand->index > ISA_M0))
            continue;
        uint32_t *words = wave_at(wave, source_offset(context, operand));
        for (unsigned word = 0; word < operand->dwords * (isa_is_vector(operand) ? wave->lanes : 1); word++)
            words[word] = i == NUMERATOR && word % 8 == 5 ? 0 : random_value(kind);
    }
    wave_set_sgpr64(wave, SLOT_VCC, below(2) ? random_next(&seed) : 0);
    wave_set_sgpr64(wave, SLOT_EXEC, below(2) ? random_next(&seed) : UINT64_MAX);
}

static uint32_t random_mode(const struct wave *wave) {
    uint32_t switches = wave->target->generation < ISA_GFX12 ? any_bits() & (MODE_IEEE | MODE_DX10_CLAMP) : 0;
    return switches | (below(3) ? 0xf0 : below(2) ? 0xc0 : any_bits() & (0xff | MODE_FP16_OVERFLOW));
}

static bool prepare(struct prepare_context context, enum host_simd simd, const struct site *site,
                    struct prepared *step) {
    context.simd = simd;
    *step = (struct prepared){.site = site};
    return vector_prepare(&context, site->instruction, step);
}

static void copy_registers(struct wave *to, const struct wave *from) {
    memcpy(to->sgpr, from->sgpr, sizeof to->sgpr);
    memcpy(to->vgpr, from->vgpr, sizeof(uint32_t) * from->vgpr_count * from->lanes);
    to->mode = from->mode;
}

static void expect_same(const struct wave *fast, const struct wave *portable, const struct isa_inst *inst) {
    char text[ISA_TEXT_BYTES];
    if (memcmp(fast->sgpr, portable->sgpr, sizeof(uint32_t) * SLOT_SINK) != 0)
        cr_expect_fail("%s, mode %#x: %s: the SGPRs differ", fast->target->name, fast->mode, isa_print(inst, text));
    if (memcmp(fast->vgpr, portable->vgpr, sizeof(uint32_t) * fast->vgpr_count * fast->lanes) == 0)
        return;
    size_t at = 0;
    while (fast->vgpr[at] == portable->vgpr[at])
        at++;
    cr_expect_fail("%s, mode %#x: %s: v%zu lane %zu is %#x, not %#x", fast->target->name, fast->mode,
                   isa_print(inst, text), at / fast->lanes, at % fast->lanes, fast->vgpr[at], portable->vgpr[at]);
}

struct comparison {
    enum host_simd simd;
    struct wave *fast, *portable;
    struct prepare_context context;
};

/* False if the instruction has no routine, or no handler at all. */
static bool compare_instruction(struct comparison *with, const struct isa_inst *inst) {
    struct site site = {.instruction = inst};
    struct prepared quick, plain;
    with->context.mode = random_mode(with->fast);
    bool handled = prepare(with->context, with->simd, &site, &quick);
    cr_assert_eq(prepare(with->context, SIMD_PORTABLE, &site, &plain), handled, "%s", isa_info(inst)->name);
    if (!handled || quick.run == plain.run)
        return false;
    for (unsigned kind = 0; kind <= VALUE_KINDS; kind++) {
        with->fast->mode = below(4) ? with->context.mode : random_mode(with->fast);
        randomize(with->fast, &with->context, inst, kind);
        copy_registers(with->portable, with->fast);
        quick.run(with->fast, &quick);
        plain.run(with->portable, &plain);
        expect_same(with->fast, with->portable, inst);
    }
    return true;
}

/* Each op gets an equal share, however few of the random words are its own. */
static void compare_paths(enum host_simd simd) {
    if (host_simd_level() < simd)
        cr_skip_test("this processor lacks the instructions");
    const char *typed = getenv("TEST_VECTOR_ROUNDS");
    unsigned long rounds = typed ? strtoul(typed, NULL, 10) : 8;
    bool seen[ROUTINE_COUNT] = {0};
    for (size_t chip = 0; chip < COUNT(chips); chip++) {
        struct comparison with = {simd, lone_wave(chips[chip].name, chips[chip].lanes),
                                  lone_wave(chips[chip].name, chips[chip].lanes)};
        with.context = with.fast->control->group->kernel->context;
        unsigned long runs[ISA_OP_COUNT][2] = {0};
        for (unsigned long draw = 0; draw < 25000 * rounds; draw++) {
            struct isa_inst inst;
            if (!random_instruction(with.fast, &inst))
                continue;
            unsigned long *done = &runs[inst.op][inst.dual_op != OP_invalid];
            if (*done == rounds || !compare_instruction(&with, &inst))
                continue;
            ++*done;
            seen[lane_row_for(&inst) ? lane_row_for(&inst)->routine : ROUTINE_none] = true;
        }
    }
    for (unsigned routine = ROUTINE_move; routine < ROUTINE_COUNT; routine++)
        cr_expect(seen[routine], "no instruction ran routine %u", routine);
}

Test(vector_paths, avx2_gives_the_portable_bits) { compare_paths(SIMD_AVX2); }
Test(vector_paths, avx512_gives_the_portable_bits) { compare_paths(SIMD_AVX512); }

/* One is for graphics, one is the matrix unit's prefix, and one compares bytes into four registers. */
static bool is_left_out(enum isa_op op) {
    return op == OP_v_screen_partition_4se_b32 || op == OP_v_mfma_ld_scale_b32 || op == OP_v_mqsad_u32_u8;
}

Test(vector_paths, every_op_has_a_handler_but_three) {
    for (size_t chip = 0; chip < COUNT(chips); chip++) {
        struct wave *wave = lone_wave(chips[chip].name, chips[chip].lanes);
        bool handled[ISA_OP_COUNT] = {0};
        for (unsigned round = 0; round < 400000; round++) {
            struct isa_inst inst;
            struct prepared step;
            if (random_instruction(wave, &inst) && !handled[inst.op])
                handled[inst.op] =
                    prepare(wave->control->group->kernel->context, SIMD_PORTABLE, &(struct site){0, &inst}, &step);
        }
        for (unsigned op = 1; op < ISA_OP_COUNT; op++)
            if (isa_ops[op].op_class == ISA_CLASS_VALU && isa_has_op(wave->target, op))
                cr_expect_neq(handled[op], is_left_out(op), "%s: %s", chips[chip].name, isa_ops[op].name);
    }
}
