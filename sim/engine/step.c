/* Turns one decoded instruction into a step: checks its registers, then asks its family. */
#include "sim/engine/step.h"

#include "sim/engine/control.h"

#include <stdarg.h>
#include <stdio.h>

struct planned_fault {
    enum fault_kind kind;
    char *cause;
};

enum { CAUSE_BYTES = 200 };

static void run_fault(struct wave *wave, const struct prepared *step) {
    const struct planned_fault *fault = PREPARED_OPERANDS(struct planned_fault, step);
    if (fault->kind == FAULT_MEMORY)
        wave_memory_fault(wave, step->site, step->site->pc, "%s", fault->cause);
    wave_fault(wave, step->site, fault->kind, "%s", fault->cause);
}

void prepare_fault(struct kernel *kernel, struct prepared *step, enum fault_kind kind, const char *format, ...) {
    struct planned_fault *fault = PREPARED_OPERANDS(struct planned_fault, step);
    *fault = (struct planned_fault){kind, arena_allocate(&kernel->arena, CAUSE_BYTES, 1)};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->cause, CAUSE_BYTES, format, arguments);
    va_end(arguments);
    step->run = run_fault;
}

void run_nothing(struct wave *wave, const struct prepared *step) {
    (void)wave;
    (void)step;
}

static bool names_special(const struct isa_inst *instruction, enum isa_special one, enum isa_special other) {
    for (unsigned i = 0; i < ISA_OPERANDS; i++) {
        const struct isa_operand *operand = &instruction->operand[i];
        if (operand->file == ISA_SPECIAL && (operand->index == one || operand->index == other))
            return true;
    }
    return false;
}

bool reads_zero_flags(const struct isa_inst *instruction) { return names_special(instruction, ISA_VCCZ, ISA_EXECZ); }

void refresh_zero_flags(struct wave *wave, const struct prepared *step) {
    (void)step;
    wave->sgpr[SLOT_VCCZ] = wave_mask(wave, SLOT_VCC) == 0;
    wave->sgpr[SLOT_EXECZ] = wave_exec(wave) == 0;
}

/* A wave's storage ends with its last vector register, so those are checked in every mode. */
static bool fault_if_beyond_descriptor(struct kernel *kernel, struct prepared *step) {
    const struct isa_kernel_setup *setup = &kernel->setup;
    for (unsigned i = 0; i < ISA_OPERANDS; i++) {
        const struct isa_operand *operand = &step->site->instruction->operand[i];
        if (!isa_is_vector(operand) && !(operand->file == ISA_SGPR && kernel->context.strict))
            continue;
        bool scalar = operand->file == ISA_SGPR, vgpr = operand->file == ISA_VGPR;
        unsigned limit = scalar ? setup->sgprs : vgpr ? setup->vgprs : setup->agprs;
        if (operand->index + operand->dwords > limit) {
            prepare_fault(kernel, step, FAULT_STRICT, "%c%u is beyond the %u %cGPRs of the kernel descriptor",
                          "avs"[vgpr + 2 * scalar], operand->index + operand->dwords - 1, limit,
                          "AVS"[vgpr + 2 * scalar]);
            return true;
        }
    }
    return false;
}

static bool prepare_by_family(struct prepare_context *context, const struct isa_inst *instruction,
                              struct prepared *step) {
    if (names_special(instruction, ISA_POPS_WAVE_ID, ISA_LDS_DIRECT))
        return false;
    switch (isa_info(instruction)->op_class) {
    case ISA_CLASS_SALU:
    case ISA_CLASS_CONTROL: return scalar_prepare(context, instruction, step);
    case ISA_CLASS_VALU: return vector_prepare(context, instruction, step);
    case ISA_CLASS_MATRIX: return matrix_prepare(context, instruction, step);
    case ISA_CLASS_GRAPHICS: context->refusal = "image and graphics instructions are not simulated"; return false;
    default:
        if (isa_is(instruction, ISA_GWS))
            return gws_prepare(context, instruction, step);
        if (instruction->op == OP_s_memtime || instruction->op == OP_s_memrealtime)
            return scalar_prepare(context, instruction, step);
        return memory_prepare(context, instruction, step);
    }
}

void prepare_step(struct kernel *kernel, const struct site *site, struct prepared *step) {
    *step = (struct prepared){.site = site};
    kernel->context.refusal = NULL;
    if (fault_if_beyond_descriptor(kernel, step) || prepare_by_family(&kernel->context, site->instruction, step))
        return;
    const char *refusal = kernel->context.refusal;
    prepare_fault(kernel, step, FAULT_INSTRUCTION, "%s", refusal ? refusal : "this instruction is not simulated");
}
