/* Builds a block: decodes up to the next jump or barrier, and lays out a step for each instruction that does anything.
 *
 *     s_nop 0                         strict mode:  check the registers of s_nop and v_add_f32
 *     v_add_f32 v0, v1, v2                          v_add_f32
 *     ds_load_b32 v3, v0         ->                 check and note ds_load_b32
 *     s_waitcnt lgkmcnt(0)                          ds_load_b32
 *                                                   retire what the wait covers
 */
#include "sim/engine/control.h"
#include "sim/engine/step.h"
#include "sim/strict/waits.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_INSTRUCTIONS = 512,
    MAX_STEPS_EACH = 3,
    VECTOR_MEMORY_COUNTERS = 1 << ISA_CNT_LOAD | 1 << ISA_CNT_STORE,
};

struct builder {
    struct prepared steps[MAX_INSTRUCTIONS * MAX_STEPS_EACH];
    struct site sites[MAX_INSTRUCTIONS];
    struct kernel *kernel;
    struct block *block;
    struct prepared *open_check; /* strict mode's check that the next instruction can join */
};

struct drain_operands {
    uint8_t raised, drained;
};

static struct prepared *add_step(struct builder *builder, const struct site *site, instruction_handler *run) {
    struct prepared *step = &builder->steps[builder->block->step_count++];
    *step = (struct prepared){.run = run, .site = site};
    return step;
}

static void run_drain_count(struct wave *wave, const struct prepared *step) {
    const struct drain_operands *operands = PREPARED_OPERANDS(struct drain_operands, step);
    unsigned undrained = wave->control->undrained | operands->raised;
    wave->counts->full_drains += (undrained & operands->drained) != 0;
    wave->control->undrained = undrained & ~operands->drained;
}

static void add_wait(struct builder *builder, const struct site *site, const uint8_t counts[ISA_COUNTERS]) {
    uint8_t drained = (counts[ISA_CNT_LOAD] == 0) << ISA_CNT_LOAD | (counts[ISA_CNT_STORE] == 0) << ISA_CNT_STORE;
    if (drained) {
        *PREPARED_OPERANDS(struct drain_operands, add_step(builder, site, run_drain_count)) =
            (struct drain_operands){builder->block->trailing_counters, drained};
        builder->block->trailing_counters = 0;
    }
    if (builder->kernel->context.strict)
        waits_prepare_wait(counts, add_step(builder, site, NULL));
    builder->open_check = NULL;
}

/* One check serves a run of instructions during which neither EXEC nor the outstanding results change. */
static void add_strict_check(struct builder *builder, const struct site *site) {
    struct prepare_context *context = &builder->kernel->context;
    if (isa_counters(site->instruction)) {
        waits_prepare_issue(context, add_step(builder, site, NULL));
        builder->open_check = NULL;
        return;
    }
    if (!builder->open_check)
        builder->open_check = add_step(builder, site, NULL);
    if (!waits_extend_check(context, builder->open_check, site))
        builder->open_check = NULL;
}

static bool uses_vector_registers(const struct isa_inst *instruction) {
    for (unsigned i = 0; i < ISA_OPERANDS; i++)
        if (isa_is_vector(&instruction->operand[i]))
            return true;
    return false;
}

static void add_instruction(struct builder *builder, const struct site *site) {
    const struct isa_inst *instruction = site->instruction;
    struct kernel *kernel = builder->kernel;
    uint64_t variant = builder->block->key & VARIANT_MASK;
    uint8_t counts[ISA_COUNTERS];
    if (isa_wait_counts(instruction, counts)) {
        add_wait(builder, site, counts);
        return;
    }
    struct prepared step = {.site = site};
    if (variant & VARIANT_NO_VGPRS && uses_vector_registers(instruction))
        prepare_fault(kernel, &step, FAULT_STRICT, "the wave has given up its VGPRs with MSG_DEALLOC_VGPRS");
    else if (variant & VARIANT_GPR_INDEX && isa_info(instruction)->op_class == ISA_CLASS_VALU)
        prepare_gpr_indexed(kernel, site, &step);
    else
        prepare_step(kernel, site, &step);
    if (step.run == run_nothing && !isa_counters(instruction))
        return;
    if (kernel->context.strict)
        add_strict_check(builder, site);
    if (reads_zero_flags(instruction))
        add_step(builder, site, refresh_zero_flags);
    *add_step(builder, site, NULL) = step;
    builder->block->trailing_counters |= isa_counters(instruction) & VECTOR_MEMORY_COUNTERS;
}

static bool ends_block(const struct isa_inst *instruction) {
    switch (instruction->op) {
    case OP_s_sleep:
    case OP_s_sleep_var:
    case OP_s_sendmsg:
    case OP_s_trap:
    case OP_s_set_gpr_idx_on:
    case OP_s_set_gpr_idx_off: return true;
    default: return isa_is(instruction, ISA_BRANCH | ISA_INDIRECT | ISA_END | ISA_BARRIER | ISA_GWS);
    }
}

static void *keep(struct kernel *kernel, const void *source, size_t size, size_t alignment) {
    return memcpy(arena_allocate(&kernel->arena, size, alignment), source, size);
}

/* Stops before bytes that are no instruction, which only fault if a wave gets there. */
static void decode(struct builder *builder, const uint8_t *code, size_t available) {
    struct kernel *kernel = builder->kernel;
    struct block *block = builder->block;
    struct isa_inst instruction;
    size_t offset = 0;
    while (block->instruction_count < MAX_INSTRUCTIONS &&
           isa_decode(kernel->context.target, kernel->context.lanes, code + offset, available - offset, &instruction)) {
        builder->sites[block->instruction_count++] =
            (struct site){block->end, keep(kernel, &instruction, sizeof instruction, alignof(struct isa_inst))};
        block->end += instruction.size;
        offset += instruction.size;
        if (ends_block(&instruction))
            break;
    }
    block->bytes = offset ? keep(kernel, code, offset, 1) : NULL;
    block->sites = keep(kernel, builder->sites, block->instruction_count * sizeof(struct site), alignof(struct site));
}

static void add_undecodable(struct builder *builder, const uint8_t *code, size_t available) {
    struct kernel *kernel = builder->kernel;
    struct site site = {.pc = builder->block->end};
    struct prepared *step = add_step(builder, keep(kernel, &site, sizeof site, alignof(struct site)), NULL);
    if (!code) {
        prepare_fault(kernel, step, FAULT_MEMORY, "jump to unmapped address %#llx", (unsigned long long)site.pc);
        return;
    }
    uint32_t words[2] = {0};
    memcpy(words, code, available < sizeof words ? available : sizeof words);
    prepare_fault(kernel, step, FAULT_INSTRUCTION, "unknown instruction: %08x %08x is none of %s's", words[0], words[1],
                  kernel->context.target->name);
}

struct block *block_build(struct kernel *kernel, uint64_t key) {
    static _Thread_local struct builder *builder;
    if (!builder)
        builder = allocate_or_abort(sizeof *builder);
    struct block *block = prepare_allocate(&kernel->context, sizeof *block);
    builder->kernel = kernel;
    builder->block = block;
    builder->open_check = NULL;
    block->key = key;
    block->end = key & ~(uint64_t)VARIANT_MASK;

    size_t available = 0;
    const uint8_t *code = kernel_code(kernel, block->end, &available);
    if (code)
        decode(builder, code, available);
    if (block->instruction_count == 0)
        add_undecodable(builder, code, available);
    for (uint32_t i = 0; i < block->instruction_count; i++)
        add_instruction(builder, &block->sites[i]);
    block->steps = keep(kernel, builder->steps, block->step_count * sizeof(struct prepared), sizeof(struct prepared));
    return block;
}
