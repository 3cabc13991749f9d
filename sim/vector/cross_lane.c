/* Instructions that move data between lanes, or between registers that their operands do not name one to one. */
#include "sim/engine/step.h"
#include "sim/memory/lanes.h"
#include "sim/vector/dpp.h"
#include "sim/vector/prepare.h"

struct moves {
    uint32_t dst;
    uint32_t src[3];
    uint8_t kind[3]; /* enum place_kind */
    uint8_t op_sel;
    uint16_t op;
};

static const struct moves *moves_of(const struct prepared *prepared) {
    return PREPARED_OPERANDS(const struct moves, prepared);
}

static uint32_t read_source(struct wave *wave, const struct moves *moves, unsigned source, unsigned lane) {
    if (moves->kind[source] == PLACE_CONSTANT)
        return moves->src[source];
    return wave_at(wave, moves->src[source])[moves->kind[source] == PLACE_ROW ? lane : 0];
}

static void write_lanes(struct wave *wave, uint32_t offset, const uint32_t *values, uint64_t lanes) {
    FOR_EACH_LANE (lane, lanes)
        wave_at(wave, offset)[lane] = values[lane];
}

static void read_first_lane(struct wave *wave, const struct prepared *prepared) {
    uint64_t exec = wave_exec(wave);
    const struct moves *moves = moves_of(prepared);
    *wave_at(wave, moves->dst) = read_source(wave, moves, 0, exec ? __builtin_ctzll(exec) : 0);
}

static void read_lane(struct wave *wave, const struct prepared *prepared) {
    const struct moves *moves = moves_of(prepared);
    *wave_at(wave, moves->dst) = read_source(wave, moves, 0, read_source(wave, moves, 1, 0) & (wave->lanes - 1));
}

static void write_lane(struct wave *wave, const struct prepared *prepared) {
    const struct moves *moves = moves_of(prepared);
    wave_at(wave, moves->dst)[read_source(wave, moves, 1, 0) & (wave->lanes - 1)] = read_source(wave, moves, 0, 0);
}

/* v_permlane16 and its kin. op_sel holds DPP's two switches: fetch inactive lanes, and read zero for one that is not
 * fetched. */
static void permute_in_rows(struct wave *wave, const struct prepared *prepared) {
    const struct moves *moves = moves_of(prepared);
    bool per_lane = moves->op == OP_v_permlane16_var_b32 || moves->op == OP_v_permlanex16_var_b32;
    unsigned crossing = moves->op == OP_v_permlanex16_b32 || moves->op == OP_v_permlanex16_var_b32 ? ROW_LANES : 0;
    uint64_t exec = wave_exec(wave), readable = moves->op_sel & 1 ? UINT64_MAX : exec, found = 0;
    uint32_t values[MAX_LANES];
    for (unsigned lane = 0; lane < wave->lanes; lane++) {
        uint32_t selector = per_lane ? read_source(wave, moves, 1, lane)
                                     : read_source(wave, moves, 1 + lane / 8 % 2, 0) >> 4 * (lane % 8);
        unsigned source = ((lane & ~15U) ^ crossing) | (selector & 15);
        values[lane] = readable >> source & 1 ? read_source(wave, moves, 0, source) : 0;
        found |= (readable >> source & 1) << lane;
    }
    write_lanes(wave, moves->dst, values, moves->op_sel & 2 ? exec : exec & found);
}

/* It does nothing in a wave32. */
static void swap_wave_halves(struct wave *wave, const struct prepared *prepared) {
    uint32_t values[MAX_LANES];
    if (wave->lanes != MAX_LANES)
        return;
    for (unsigned lane = 0; lane < MAX_LANES; lane++)
        values[lane] = read_source(wave, moves_of(prepared), 0, lane ^ 32);
    write_lanes(wave, moves_of(prepared)->dst, values, wave_exec(wave));
}

/* gfx950: the destination's odd groups of 16 or 32 lanes trade places with the source's even ones. */
static void swap_lane_groups(struct wave *wave, const struct prepared *prepared) {
    const struct moves *moves = moves_of(prepared);
    unsigned group = moves->op == OP_v_permlane16_swap_b32 ? 16 : 32;
    uint32_t *first = wave_at(wave, moves->dst), *second = wave_at(wave, moves->src[0]);
    uint64_t exec = wave_exec(wave), even_groups = group == 16 ? 0x0000ffff0000ffff : UINT32_MAX;
    if ((exec ^ exec >> group) & even_groups)
        wave_fault(wave, prepared->site, FAULT_INSTRUCTION, "a swap with an inactive lane is not simulated");
    FOR_EACH_LANE (lane, exec & even_groups) {
        uint32_t value = first[lane + group];
        first[lane + group] = second[lane];
        second[lane] = value;
    }
}

static void exchange(struct wave *wave, uint32_t first_offset, uint32_t second_offset, size_t bytes) {
    FOR_EACH_LANE (lane, wave_exec(wave)) {
        uint32_t *first = wave_at(wave, first_offset + sizeof(uint32_t) * lane);
        uint32_t *second = wave_at(wave, second_offset + sizeof(uint32_t) * lane);
        uint32_t value;
        __builtin_memcpy(&value, first, bytes);
        __builtin_memmove(first, second, bytes);
        __builtin_memcpy(second, &value, bytes);
    }
}

static void swap_dwords(struct wave *wave, const struct prepared *prepared) {
    exchange(wave, moves_of(prepared)->dst, moves_of(prepared)->src[0], sizeof(uint32_t));
}

static void swap_words(struct wave *wave, const struct prepared *prepared) {
    const struct isa_inst *inst = prepared->site->instruction;
    exchange(wave, moves_of(prepared)->dst + select_shift(inst->dst.select) / 8,
             moves_of(prepared)->src[0] + select_shift(inst->src[0].select) / 8, sizeof(uint16_t));
}

/* The register `distance` after the one at `offset`. Out of range, the hardware reads v0 and drops a write, which
 * returns 0 here. */
static uint32_t relative(const struct wave *wave, uint32_t offset, uint32_t distance) {
    uint64_t row_bytes = sizeof(uint32_t) * wave->lanes, moved = offset + distance * row_bytes;
    return moved < offsetof(struct wave, vgpr) + wave->vgpr_count * row_bytes ? (uint32_t)moved : 0;
}

static void move_relative(struct wave *wave, const struct prepared *prepared) {
    struct moves moves = *moves_of(prepared);
    uint32_t m0 = wave->sgpr[SLOT_M0];
    bool two_distances = moves.op == OP_v_movrelsd_2_b32 || moves.op == OP_v_swaprel_b32;
    if (moves.op != OP_v_movreld_b32)
        moves.src[0] = relative(wave, moves.src[0], two_distances ? m0 & 0x3ff : m0) ?: offsetof(struct wave, vgpr);
    if (moves.op != OP_v_movrels_b32 && !(moves.dst = relative(wave, moves.dst, two_distances ? m0 >> 16 & 0x3ff : m0)))
        return;
    if (moves.op == OP_v_swaprel_b32) {
        exchange(wave, moves.dst, moves.src[0], sizeof(uint32_t));
        return;
    }
    FOR_EACH_LANE (lane, wave_exec(wave))
        wave_at(wave, moves.dst)[lane] = read_source(wave, &moves, 0, lane);
}

static instruction_handler *handler_for(enum isa_op op) {
    switch (op) {
    case OP_v_nop:
    case OP_v_pipeflush:
    case OP_v_clrexcp: return run_nothing;
    case OP_v_readfirstlane_b32: return read_first_lane;
    case OP_v_readlane_b32: return read_lane;
    case OP_v_writelane_b32: return write_lane;
    case OP_v_permlane16_b32:
    case OP_v_permlanex16_b32:
    case OP_v_permlane16_var_b32:
    case OP_v_permlanex16_var_b32: return permute_in_rows;
    case OP_v_permlane64_b32: return swap_wave_halves;
    case OP_v_permlane16_swap_b32:
    case OP_v_permlane32_swap_b32: return swap_lane_groups;
    case OP_v_swap_b32: return swap_dwords;
    case OP_v_swap_b16: return swap_words;
    case OP_v_movrels_b32:
    case OP_v_movreld_b32:
    case OP_v_movrelsd_b32:
    case OP_v_movrelsd_2_b32:
    case OP_v_swaprel_b32: return move_relative;
    default: return NULL;
    }
}

bool prepare_cross_lane(struct prepare_context *context, const struct isa_inst *inst, struct prepared *prepared) {
    if (!(prepared->run = handler_for(inst->op)))
        return false;
    struct moves *moves = PREPARED_OPERANDS(struct moves, prepared);
    *moves = (struct moves){.dst = destination_offset(context, &inst->dst), .op_sel = inst->op_sel, .op = inst->op};
    bool modified = inst->extension != ISA_PLAIN || inst->clamp || inst->omod;
    for (unsigned i = 0; i < 3; i++) {
        struct place source = source_place(context, &inst->src[i]);
        moves->src[i] = source.value;
        moves->kind[i] = source.kind;
        modified |= source.neg || source.abs;
    }
    if (modified && prepared->run != run_nothing) {
        context->refusal = "modifiers, DPP and SDWA on this move are not simulated";
        return false;
    }
    return true;
}
