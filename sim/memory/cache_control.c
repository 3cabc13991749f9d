/* The instructions that invalidate or write back caches, and the hints that change nothing. */
#include "sim/memory/coherence.h"
#include "sim/memory/handlers.h"

enum { NO_CACHE_INSTRUCTION = -1 };

static int actions_of(const struct isa_inst *instruction) {
    bool beyond_cu = instruction->cache.scope != 0, beyond_group = instruction->cache.sc1;
    switch (instruction->op) {
    case OP_buffer_gl0_inv:
    case OP_buffer_wbinvl1:
    case OP_buffer_wbinvl1_vol: return INVALIDATE_INNER;
    case OP_buffer_gl1_inv:
    case OP_s_gl1_inv: return INVALIDATE_OUTER;
    case OP_buffer_inv: return beyond_group ? INVALIDATE_INNER | INVALIDATE_OUTER : 0;
    case OP_buffer_wbl2: return beyond_group || instruction->target->generation == ISA_GFX90A ? WRITE_BACK : 0;
    case OP_global_inv: return beyond_cu ? INVALIDATE_INNER : 0;
    case OP_global_wb: return beyond_cu ? WRITE_BACK : 0;
    case OP_global_wbinv: return beyond_cu ? WRITE_BACK | INVALIDATE_INNER : 0;
    case OP_s_dcache_inv:
    case OP_s_dcache_inv_vol: return INVALIDATE_SCALAR;
    case OP_buffer_invl2:
    case OP_s_dcache_wb:
    case OP_s_dcache_wb_vol:
    case OP_s_dcache_discard:
    case OP_s_dcache_discard_x2:
    case OP_s_atc_probe:
    case OP_s_atc_probe_buffer:
    case OP_s_prefetch_inst:
    case OP_s_prefetch_inst_pc_rel:
    case OP_s_prefetch_data:
    case OP_s_prefetch_data_pc_rel:
    case OP_s_buffer_prefetch_data:
    case OP_ds_nop: return 0;
    default: return NO_CACHE_INSTRUCTION;
    }
}

static void run_cache_control(struct wave *wave, const struct prepared *prepared) {
    unsigned actions = *PREPARED_OPERANDS(const unsigned, prepared);
    if (!actions)
        return;
    if (wave->strict)
        coherence_control(wave, actions);
    atomic_thread_fence(memory_order_seq_cst); /* the host's own caches and store buffers */
}

bool cache_control_prepare(const struct isa_inst *instruction, struct prepared *prepared) {
    int actions = actions_of(instruction);
    if (actions == NO_CACHE_INSTRUCTION)
        return false;
    *PREPARED_OPERANDS(unsigned, prepared) = (unsigned)actions;
    prepared->run = run_cache_control;
    return true;
}
