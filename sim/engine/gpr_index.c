/* gfx9's register index mode: while it is on, M0[7:0] is added to the vector registers that M0[15:12] selects. Each
 * value of M0 that an instruction meets gets a prepared copy of it with those registers. */
#include "sim/engine/control.h"

enum { INDEX_MASK = 0xff, SELECTION_SHIFT = 12, M0_FIELDS = 0xf0ff, SELECT_DESTINATION = 3 };

struct indexed_copy {
    struct prepared step;
    struct site site;
    struct isa_inst instruction;
    uint32_t m0;
    struct indexed_copy *next;
};

struct indexed_operands {
    _Atomic(struct indexed_copy *) *copies;
};

static bool add_index(struct isa_inst *instruction, uint32_t m0) {
    for (unsigned i = 0; i <= SELECT_DESTINATION; i++) {
        struct isa_operand *operand = i == SELECT_DESTINATION ? &instruction->dst : &instruction->src[i];
        if (!(m0 >> (SELECTION_SHIFT + i) & 1) || !isa_is_vector(operand))
            continue;
        if (operand->index + (m0 & INDEX_MASK) > UINT8_MAX)
            return false;
        operand->index += m0 & INDEX_MASK;
    }
    return true;
}

static bool fits(const struct isa_kernel_setup *setup, const struct isa_operand *operand) {
    return operand->file != ISA_VGPR || operand->index + operand->dwords <= setup->vgprs;
}

/* An index past the wave's registers is legal: compilers emit one for a select whose result is unused. The hardware
 * then reads v0 and drops the write. */
static struct indexed_copy *make_copy(struct kernel *kernel, const struct site *site, uint32_t m0) {
    struct indexed_copy *copy = prepare_allocate(&kernel->context, sizeof *copy);
    copy->m0 = m0;
    copy->instruction = *site->instruction;
    copy->site = (struct site){site->pc, &copy->instruction};
    if (!add_index(&copy->instruction, m0) || !fits(&kernel->setup, &copy->instruction.dst))
        return copy;
    for (unsigned i = 0; i < 3; i++)
        if (!fits(&kernel->setup, &copy->instruction.src[i]))
            copy->instruction.src[i].index = 0;
    prepare_step(kernel, &copy->site, &copy->step);
    return copy;
}

static void run_indexed(struct wave *wave, const struct prepared *step) {
    _Atomic(struct indexed_copy *) *copies = PREPARED_OPERANDS(struct indexed_operands, step)->copies;
    uint32_t m0 = wave->sgpr[SLOT_M0] & M0_FIELDS;
    struct indexed_copy *copy = *copies;
    while (copy && copy->m0 != m0)
        copy = copy->next;
    if (!copy) {
        struct kernel *kernel = wave->control->group->kernel;
        pthread_mutex_lock(&kernel->lock);
        copy = make_copy(kernel, step->site, m0);
        copy->next = *copies;
        *copies = copy;
        pthread_mutex_unlock(&kernel->lock);
    }
    if (copy->step.run)
        copy->step.run(wave, &copy->step);
}

void prepare_gpr_indexed(struct kernel *kernel, const struct site *site, struct prepared *step) {
    *step = (struct prepared){.run = run_indexed, .site = site};
    PREPARED_OPERANDS(struct indexed_operands, step)->copies = prepare_allocate(&kernel->context, sizeof(void *));
}
