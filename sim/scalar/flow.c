/* Branches, calls, barriers, sleeps, traps and the end of a wave. Each but s_getpc ends its block, so wave->pc already
 * holds the address of the next instruction. */
#include "sim/engine/control.h"
#include "sim/engine/step.h"
#include "sim/scalar/scalar.h"

enum { TRAP_ABORT = 2, TRAP_DEBUG = 3, WORKGROUP_BARRIER = -1 };

#define BRANCH(name, condition)                                                                                        \
    SCALAR_HANDLER(name) {                                                                                             \
        if (condition)                                                                                                 \
            wave->pc = scalar_operands(prepared)->extra;                                                               \
    }
BRANCH(run_branch, true)
BRANCH(run_if_scc0, !wave->sgpr[SLOT_SCC])
BRANCH(run_if_scc1, wave->sgpr[SLOT_SCC])
BRANCH(run_if_vccz, !wave_mask(wave, SLOT_VCC))
BRANCH(run_if_vccnz, wave_mask(wave, SLOT_VCC))
BRANCH(run_if_execz, !wave_exec(wave))
BRANCH(run_if_execnz, wave_exec(wave))

SCALAR_HANDLER(run_call) {
    scalar_result64(wave, prepared, wave->pc);
    wave->pc = scalar_operands(prepared)->extra;
}

/* The program counter has 48 bits, and no two lowest ones. */
SCALAR_HANDLER(run_jump) {
    uint64_t target = scalar_source64(wave, prepared, 0) & UINT64_C(0xfffffffffffc);
    scalar_result64(wave, prepared, wave->pc);
    wave->pc = target;
}

SCALAR_HANDLER(run_getpc) { scalar_result64(wave, prepared, prepared->site->pc + 4); }

SCALAR_HANDLER(run_end) { wave->control->state = WAVE_ENDED; }

SCALAR_HANDLER(run_sleep) { wave_yield(wave); }

SCALAR_HANDLER(run_barrier) {
    barrier_signal(wave);
    barrier_wait(wave);
}

static void require_workgroup_barrier(struct wave *wave, const struct prepared *prepared, int32_t barrier) {
    if (barrier != WORKGROUP_BARRIER)
        wave_fault(wave, prepared->site, FAULT_INSTRUCTION, "only barrier -1, the workgroup's, is simulated");
}

SCALAR_HANDLER(run_barrier_signal) {
    require_workgroup_barrier(wave, prepared, scalar_source32(wave, prepared, 0));
    if (wave->control->signalled)
        wave_fault(wave, prepared->site, FAULT_STRICT, "the wave signals the same barrier twice");
    bool first = barrier_signal(wave);
    if (isa_is(prepared->site->instruction, ISA_WRITES_SCC))
        wave->sgpr[SLOT_SCC] = first;
}

SCALAR_HANDLER(run_barrier_wait) {
    require_workgroup_barrier(wave, prepared, (int16_t)scalar_operands(prepared)->extra);
    barrier_wait(wave);
}

SCALAR_HANDLER(run_barrier_state) {
    const struct group *group = wave->control->group;
    require_workgroup_barrier(wave, prepared, scalar_source32(wave, prepared, 0));
    scalar_result32(wave, prepared, group->signalled_waves << 16 | group->live_waves << 4 | 1);
}

SCALAR_HANDLER(run_trap) {
    unsigned trap = scalar_operands(prepared)->extra & 0xff;
    if (trap == TRAP_ABORT)
        wave_fault(wave, prepared->site, FAULT_TRAP, "the kernel aborted or failed an assertion");
    wave_fault(wave, prepared->site, FAULT_TRAP, "the kernel raised trap %u", trap);
}

SCALAR_HANDLER(run_halt) {
    wave_fault(wave, prepared->site, FAULT_TRAP, "the wave halted, and no debugger is there to resume it");
}

SCALAR_HANDLER(run_code_end) {
    wave_fault(wave, prepared->site, FAULT_INSTRUCTION, "the wave ran past the end of its code");
}

static instruction_handler *const handlers[] = {
    [OP_s_branch] = run_branch,
    [OP_s_cbranch_scc0] = run_if_scc0,
    [OP_s_cbranch_scc1] = run_if_scc1,
    [OP_s_cbranch_vccz] = run_if_vccz,
    [OP_s_cbranch_vccnz] = run_if_vccnz,
    [OP_s_cbranch_execz] = run_if_execz,
    [OP_s_cbranch_execnz] = run_if_execnz,
    [OP_s_call_b64] = run_call,
    [OP_s_setpc_b64] = run_jump,
    [OP_s_swappc_b64] = run_jump,
    [OP_s_getpc_b64] = run_getpc,
    [OP_s_endpgm] = run_end,
    [OP_s_sleep] = run_sleep,
    [OP_s_sleep_var] = run_sleep,
    [OP_s_barrier] = run_barrier,
    [OP_s_barrier_signal] = run_barrier_signal,
    [OP_s_barrier_signal_isfirst] = run_barrier_signal,
    [OP_s_barrier_wait] = run_barrier_wait,
    [OP_s_get_barrier_state] = run_barrier_state,
    [OP_s_trap] = run_trap,
    [OP_s_sethalt] = run_halt,
    [OP_s_code_end] = run_code_end,

    /* No debugger is attached. */
    [OP_s_cbranch_cdbgsys] = run_nothing,
    [OP_s_cbranch_cdbguser] = run_nothing,
    [OP_s_cbranch_cdbgsys_or_user] = run_nothing,
    [OP_s_cbranch_cdbgsys_and_user] = run_nothing,

    /* Timing, tracing and prefetching. */
    [OP_s_nop] = run_nothing,
    [OP_s_clause] = run_nothing,
    [OP_s_delay_alu] = run_nothing,
    [OP_s_waitcnt_depctr] = run_nothing,
    [OP_s_wait_event] = run_nothing,
    [OP_s_wakeup] = run_nothing,
    [OP_s_setprio] = run_nothing,
    [OP_s_set_inst_prefetch_distance] = run_nothing,
    [OP_s_icache_inv] = run_nothing,
    [OP_s_incperflevel] = run_nothing,
    [OP_s_decperflevel] = run_nothing,
    [OP_s_ttracedata] = run_nothing,
    [OP_s_ttracedata_imm] = run_nothing,
    [OP_s_version] = run_nothing,
};

instruction_handler *scalar_flow_handler(const struct site *site, uint64_t *extra) {
    const struct isa_inst *instruction = site->instruction;
    if (isa_is(instruction, ISA_BRANCH))
        *extra = isa_branch_target(instruction, site->pc);
    if ((instruction->op == OP_s_trap && (instruction->imm & 0xff) == TRAP_DEBUG) ||
        (instruction->op == OP_s_sethalt && !(instruction->imm & 1)))
        return run_nothing;
    return instruction->op < sizeof handlers / sizeof *handlers ? handlers[instruction->op] : NULL;
}
