/* Stale copies of scalar registers in the vector ALU.
 *
 * Once a vector op has read a scalar register, a later write of it must be waited for before the next read. On gfx12
 * that holds for any read and for the register's whole pair, for ever. On gfx11 it holds in wave64, for a read as a
 * lane mask and for one write by a later instruction: an add with carry does not make its own carry stale. */
#include "emu/isa/hazard/model.h"

typedef unsigned __int128 scalar_set;

static const scalar_set vcc = (scalar_set)3 << ISA_VCC;
static const scalar_set even = (scalar_set)0x5555555555555555 << 64 | 0x5555555555555555;

static scalar_set load(const uint64_t words[2]) { return (scalar_set)words[1] << 64 | words[0]; }

static void store(uint64_t words[2], scalar_set set) {
    words[0] = (uint64_t)set;
    words[1] = (uint64_t)(set >> 64);
}

static bool is_affected(const struct isa_inst *inst) {
    return isa_in(inst->target, GFX12) || (isa_in(inst->target, GFX11S) && inst->wave_size == 64);
}

/* M0 and EXEC are exempt, and the halves of VCC count as one. */
static scalar_set used(const struct subject *subject, unsigned role) {
    scalar_set set = 0;
    for (const struct use *use = subject->uses; use < subject->uses + subject->use_count; use++)
        if (use->role & role && use->first < ISA_M0)
            set |= (((scalar_set)1 << use->count) - 1) << use->first;
    return set & vcc && isa_in(subject->inst->target, GFX12) ? set | vcc : set;
}

void hazard_check_scalars(const struct hazard_state *state, struct subject *subject) {
    const struct isa_inst *inst = subject->inst;
    scalar_set by_scalar = load(state->scalar_written), by_vector = load(state->vector_written);
    if (!(by_scalar | by_vector) || (isa_in(inst->target, GFX12) && !(subject->traits & (SALU | VECTOR))))
        return;
    const char *rule =
        isa_in(inst->target, GFX12)
            ? "a scalar register that a vector op has read is rewritten and read again without s_wait_alu"
            : "a wave64 lane mask is rewritten and read again without s_waitcnt_depctr";
    scalar_set read = used(subject, READS | KEEPS | IMPLIED);
    if (read & by_scalar)
        hazard_ask(subject, rule, 0, WAIT_SA_SDST);
    if (read & by_vector && !(subject->traits & SALU))
        hazard_ask(subject, rule, 0,
                   (read & by_vector & vcc ? WAIT_VA_VCC : 0) | (read & by_vector & ~vcc ? WAIT_VA_SDST : 0));
}

static scalar_set newly_watched(const struct subject *subject) {
    const struct isa_inst *inst = subject->inst;
    if (!(subject->traits & VECTOR))
        return 0;
    if (isa_in(inst->target, GFX11S))
        return used(subject, (inst->src[2].type == ISA_MASK ? SRC2 : 0) | IMPLIED);
    scalar_set read = used(subject, READS | IMPLIED), pairs = (read | read >> 1) & even;
    return pairs | pairs << 1;
}

/* The waits that an instruction does by its nature, on gfx12. */
static unsigned implied_waits(const struct subject *subject, scalar_set watched) {
    if (subject->traits & SMEM || isa_info(subject->inst)->op_class == ISA_CLASS_BUFFER)
        return WAIT_SA_SDST | WAIT_VA_SDST | WAIT_VA_VCC;
    scalar_set read = subject->traits & SALU ? used(subject, READS | KEEPS | IMPLIED) : 0;
    /* LLVM counts on this only for a watched register, but it watches those of all paths, and a run has only one. */
    if (subject->with_advice)
        read &= watched;
    return (read & vcc ? WAIT_VA_VCC : 0) | (read & ~vcc ? WAIT_VA_SDST : 0);
}

/* Enough ds_nop in a row flush the copies. */
static bool flushes(struct hazard_state *state, const struct isa_inst *inst) {
    unsigned enough = inst->wave_size / 8;
    state->ds_nops = inst->op != OP_ds_nop ? 0 : state->ds_nops + (state->ds_nops < enough);
    return state->ds_nops == enough;
}

void hazard_advance_scalars(struct hazard_state *state, const struct subject *subject) {
    if (!is_affected(subject->inst))
        return;
    bool gfx12 = isa_in(subject->inst->target, GFX12);
    unsigned waits = subject->waits | (gfx12 ? implied_waits(subject, load(state->watched)) : 0);
    scalar_set read = newly_watched(subject), watched = load(state->watched) | (gfx12 ? read : 0);
    scalar_set by_scalar = waits & WAIT_SA_SDST ? 0 : load(state->scalar_written);
    scalar_set by_vector =
        load(state->vector_written) & ~((waits & WAIT_VA_VCC ? vcc : 0) | (waits & WAIT_VA_SDST ? ~vcc : 0));
    scalar_set written = used(subject, WRITES), stale = subject->traits & (SALU | VECTOR) ? written & watched : 0;
    if (gfx12 && stale & vcc) {
        by_scalar &= ~vcc;
        by_vector &= ~vcc;
    }
    store(state->scalar_written, by_scalar | (subject->traits & SALU ? stale : 0));
    store(state->vector_written, by_vector | (subject->traits & VECTOR ? stale : 0));
    if (gfx12 ? flushes(state, subject->inst) : isa_is(subject->inst, ISA_CALL | ISA_INDIRECT))
        watched = 0;
    /* Where LLVM moves a tuple piece by piece, it takes the first piece, even a spill of it, for a write of all. */
    scalar_set written_pairs = (written | written >> 1) & even;
    if (!gfx12 && !subject->with_advice)
        watched &= subject->inst->op == OP_v_writelane_b32 ? 0 : ~(written_pairs | written_pairs << 1);
    store(state->watched, gfx12 ? watched : (watched & ~written) | read);
    /* A call's own write of the return address is never waited for. */
    if (isa_is(subject->inst, ISA_CALL))
        store(state->scalar_written, by_scalar);
}
