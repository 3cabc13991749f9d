/* Hardware registers, clocks, messages and registers chosen by M0. */
#include "sim/driver/machine.h"
#include "sim/engine/control.h"
#include "sim/scalar/scalar.h"

enum hardware_register {
    HW_MODE = 1,
    HW_STATUS = 2,
    HW_TRAPSTS = 3,
    HW_ID = 4, /* gfx9 */
    HW_SH_MEM_BASES = 15,
    HW_EXCEPTION_FLAGS = 18, /* gfx12 */
    HW_XCC_ID = 20,          /* gfx942, gfx950 */
    HW_SCRATCH_LO = 20,      /* RDNA */
    HW_SCRATCH_HI = 21,
    HW_ID1 = 23,
    HW_ID2 = 24,
    HW_SCHEDULE_MODE = 26, /* gfx12 */
    HW_CYCLES = 29,
    HW_CYCLES_HI = 30,
};

enum message {
    MSG_INTERRUPT = 1,
    MSG_DEALLOC_VGPRS = 3, /* from gfx11 */
    MSG_GET_DOORBELL = 0x80,
    MSG_GET_REALTIME = 0x83,
};

/* ---- Hardware registers ---- */

/* Different CUs get different ids, laid out in the fields of HW_ID or HW_ID1. */
static uint32_t hardware_id(const struct wave *wave) {
    const struct gpu *gpu = wave->dispatch->gpu;
    if (isa_is_cdna(wave->target)) {
        unsigned cu = wave->place.cu % (gpu->compute_units / gpu->dies), engines = gpu->dies > 1 ? 4 : 8;
        return wave->index / 4 | wave->index % 4 << 4 | cu / engines << 8 | cu % engines << 13;
    }
    unsigned wgp = wave->place.wgp, simd = wave->place.cu % 2 | wave->index / 2 % 2 << 1;
    return wave->index / 4 | simd << 8 | wgp / 8 << 10 | wgp % 2 << 16 | wgp / 2 % 4 << 18;
}

static uint32_t status(const struct wave *wave) {
    uint32_t scc = wave->target->generation < ISA_GFX12 ? wave->sgpr[SLOT_SCC] : 0;
    return scc | !wave_exec(wave) << 9 | !wave_mask(wave, SLOT_VCC) << 10 | (wave->workgroup->wave_count > 1) << 11 |
           1 << 16;
}

/* The storage of a register that keeps what is written to it, or NULL. */
static uint32_t *writable_register(struct wave *wave, unsigned id) {
    enum isa_generation generation = wave->target->generation;
    if (id == HW_MODE)
        return &wave->mode;
    if (id == (generation < ISA_GFX12 ? HW_TRAPSTS : HW_EXCEPTION_FLAGS))
        return &wave->control->exception_flags;
    if (id == HW_SCHEDULE_MODE && generation == ISA_GFX12)
        return &wave->control->schedule_mode;
    if ((id == HW_SCRATCH_LO || id == HW_SCRATCH_HI) && generation >= ISA_GFX10)
        return &wave->sgpr[SLOT_FLAT_SCRATCH + id - HW_SCRATCH_LO];
    return NULL;
}

static uint32_t read_register(struct wave *wave, const struct site *site, unsigned id) {
    enum isa_generation generation = wave->target->generation;
    bool cdna = isa_is_cdna(wave->target);
    const uint32_t *stored = writable_register(wave, id);
    if (stored)
        return *stored;
    if (id == HW_STATUS)
        return status(wave);
    if (id == (cdna ? HW_ID : HW_ID1))
        return hardware_id(wave);
    if (id == HW_ID2 && !cdna)
        return wave->dispatch->queue_id % 16;
    if (id == HW_XCC_ID && generation != ISA_GFX90A)
        return wave->place.die;
    if (id == HW_SH_MEM_BASES)
        return LDS_APERTURE_BASE >> 48 << 16 | SCRATCH_APERTURE_BASE >> 48;
    if (id == HW_CYCLES && !cdna)
        return generation < ISA_GFX12 ? host_clock_ns() & 0xfffff : host_clock_ns();
    if (id == HW_CYCLES_HI && generation == ISA_GFX12)
        return host_clock_ns() >> 32;
    wave_fault(wave, site, FAULT_INSTRUCTION, "reading hardware register %u is not simulated", id);
}

struct register_field {
    unsigned id, shift;
    uint32_t mask;
};

static struct register_field field_of(const struct prepared *prepared) {
    unsigned immediate = scalar_operands(prepared)->extra, shift = immediate >> 6 & 31;
    return (struct register_field){immediate & 63, shift, UINT32_MAX >> (31 - (immediate >> 11)) << shift};
}

/* No instruction raises these flags here, so a kernel that tests them would be told that nothing happened. */
static bool has_exception_flags(const struct wave *wave, struct register_field field) {
    return field.id == (wave->target->generation < ISA_GFX12 ? HW_TRAPSTS : HW_EXCEPTION_FLAGS) && field.mask & 0x7f;
}

SCALAR_HANDLER(run_getreg) {
    struct register_field field = field_of(prepared);
    if (has_exception_flags(wave, field))
        wave_fault(wave, prepared->site, FAULT_INSTRUCTION, "the flags of arithmetic exceptions are not simulated");
    scalar_result32(wave, prepared, (read_register(wave, prepared->site, field.id) & field.mask) >> field.shift);
}

SCALAR_HANDLER(run_setreg) {
    struct register_field field = field_of(prepared);
    uint32_t *stored = writable_register(wave, field.id);
    if (!stored)
        wave_fault(wave, prepared->site, FAULT_INSTRUCTION, "writing hardware register %u is not simulated", field.id);
    *stored = (*stored & ~field.mask) | (scalar_source32(wave, prepared, 0) << field.shift & field.mask);
    if (wave->target->generation == ISA_GFX12)
        wave->mode &= ~(MODE_DX10_CLAMP | MODE_IEEE);
}

SCALAR_HANDLER(run_round_mode) { wave->mode = (wave->mode & ~0x0fU) | (scalar_operands(prepared)->extra & 0xf); }
SCALAR_HANDLER(run_denorm_mode) { wave->mode = (wave->mode & ~0xf0U) | (scalar_operands(prepared)->extra & 0xf) << 4; }

/* ---- Clocks and messages ---- */

/* The shader's clock counts nanoseconds. */
SCALAR_HANDLER(run_memtime) { scalar_result64(wave, prepared, host_clock_ns()); }
SCALAR_HANDLER(run_realtime) { scalar_result64(wave, prepared, gpu_clock()); }

SCALAR_HANDLER(run_message) {
    bool from_gfx11 = wave->target->generation >= ISA_GFX11;
    unsigned message = scalar_operands(prepared)->extra & (from_gfx11 ? 0xff : 0xf);
    if (message == MSG_INTERRUPT)
        dispatch_interrupt(wave->dispatch, wave->sgpr[SLOT_M0]);
    else if (message == MSG_DEALLOC_VGPRS && from_gfx11)
        wave->control->variant |= VARIANT_NO_VGPRS;
    else
        wave_fault(wave, prepared->site, FAULT_INSTRUCTION, "message %u is not simulated", message);
}

SCALAR_HANDLER(run_message_with_reply) {
    unsigned message = scalar_operands(prepared)->extra;
    if (message != MSG_GET_REALTIME && message != MSG_GET_DOORBELL)
        wave_fault(wave, prepared->site, FAULT_INSTRUCTION, "message %u is not simulated", message);
    uint64_t reply = message == MSG_GET_REALTIME ? gpu_clock() : wave->dispatch->queue_id;
    if (prepared->site->instruction->dst.dwords == 2)
        scalar_result64(wave, prepared, reply);
    else
        scalar_result32(wave, prepared, reply);
}

/* ---- Registers chosen by M0 ---- */

/* Past the SGPRs, a source is s0 and a write is dropped. */
SCALAR_HANDLER(run_move_relative) {
    const struct isa_inst *instruction = prepared->site->instruction;
    const struct scalar_operands *operands = scalar_operands(prepared);
    uint64_t m0 = wave->sgpr[SLOT_M0], from = operands->slot[0], to = operands->destination;
    unsigned dwords = instruction->dst.dwords, limit = SLOT_VCC - dwords;
    if (instruction->op != OP_s_movreld_b32 && instruction->op != OP_s_movreld_b64) {
        from += instruction->op == OP_s_movrelsd_2_b32 ? m0 & 0x3ff : m0;
        from = from > limit ? 0 : from;
    }
    if (instruction->op != OP_s_movrels_b32 && instruction->op != OP_s_movrels_b64) {
        to += instruction->op == OP_s_movrelsd_2_b32 ? m0 >> 16 & 0x3ff : m0;
        to = to > limit ? SLOT_SINK : to;
    }
    uint64_t value = wave_sgpr64(wave, from) | operands->constant[0];
    __builtin_memcpy(&wave->sgpr[to], &value, dwords * sizeof(uint32_t));
}

SCALAR_HANDLER(run_gpr_index) {
    wave->sgpr[SLOT_M0] = (wave->sgpr[SLOT_M0] & ~0xffU) | (scalar_source32(wave, prepared, 0) & 0xff);
}

SCALAR_HANDLER(run_gpr_index_mode) {
    wave->sgpr[SLOT_M0] = (wave->sgpr[SLOT_M0] & ~0xf000U) | (scalar_operands(prepared)->extra & 0xf) << 12;
}

SCALAR_HANDLER(run_gpr_index_on) {
    run_gpr_index(wave, prepared);
    run_gpr_index_mode(wave, prepared);
    wave->mode |= MODE_GPR_INDEX;
    wave->control->variant |= VARIANT_GPR_INDEX;
}

SCALAR_HANDLER(run_gpr_index_off) {
    wave->mode &= ~MODE_GPR_INDEX;
    wave->control->variant &= ~VARIANT_GPR_INDEX;
}

static instruction_handler *const handlers[] = {
    [OP_s_getreg_b32] = run_getreg,
    [OP_s_setreg_b32] = run_setreg,
    [OP_s_setreg_imm32_b32] = run_setreg,
    [OP_s_round_mode] = run_round_mode,
    [OP_s_denorm_mode] = run_denorm_mode,
    [OP_s_memtime] = run_memtime,
    [OP_s_memrealtime] = run_realtime,
    [OP_s_sendmsg] = run_message,
    [OP_s_sendmsg_rtn_b32] = run_message_with_reply,
    [OP_s_sendmsg_rtn_b64] = run_message_with_reply,
    [OP_s_movrels_b32] = run_move_relative,
    [OP_s_movrels_b64] = run_move_relative,
    [OP_s_movreld_b32] = run_move_relative,
    [OP_s_movreld_b64] = run_move_relative,
    [OP_s_movrelsd_2_b32] = run_move_relative,
    [OP_s_set_gpr_idx_idx] = run_gpr_index,
    [OP_s_set_gpr_idx_mode] = run_gpr_index_mode,
    [OP_s_set_gpr_idx_on] = run_gpr_index_on,
    [OP_s_set_gpr_idx_off] = run_gpr_index_off,
};

instruction_handler *scalar_state_handler(const struct isa_inst *instruction) {
    return instruction->op < sizeof handlers / sizeof *handlers ? handlers[instruction->op] : NULL;
}
