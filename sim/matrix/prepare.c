/* Makes the plan of a WMMA, SWMMAC, MFMA or SMFMAC instruction. */
#include "sim/matrix/matrix.h"

alignas(64) const float matrix_zeros[PLANE_FLOATS];

static bool describe_inputs(struct prepare_context *context, struct matrix_plan *plan) {
    const struct isa_inst *instruction = plan->instruction;
    const struct isa_op_info *info = isa_info(instruction);
    if (!isa_is_vector(&instruction->src[0]) || !isa_is_vector(&instruction->src[1]) ||
        !matrix_describe_input(context, &instruction->src[0], info->matrix.a, instruction->cbsz, &plan->a) ||
        !matrix_describe_input(context, &instruction->src[1], info->matrix.b, instruction->blgp, &plan->b))
        return false;
    matrix_lay_out(instruction, plan->a.bits, plan->b.bits, &plan->layout);
    plan->a.planes = plan->layout.a_planes;
    plan->b.planes = plan->layout.b_planes;
    if (info->matrix.sparse)
        plan->a.planes = plan->a.planes * plan->a.bits > 32 ? plan->a.planes / 2 : 32 / plan->a.bits;
    else if (info->matrix.a != ISA_F8F6F4 && info->matrix.a != ISA_F64)
        plan->b_swizzle = instruction->blgp;
    return true;
}

static void describe_sums(struct prepare_context *context, struct matrix_plan *plan) {
    const struct isa_inst *instruction = plan->instruction;
    const struct isa_operand *c = &instruction->src[2], *d = &instruction->dst;
    plan->c_type = isa_info(instruction)->matrix.c;
    plan->c_offset = source_offset(context, c);
    plan->d_offset = destination_offset(context, d);
    bool unmodified = plan->c_type == ISA_F32 && !c->neg && !c->neg_hi && !c->abs;
    bool overlaps = c->file == d->file && c->index != d->index && c->index < d->index + d->dwords &&
                    d->index < c->index + c->dwords;
    plan->plain_c = unmodified && isa_is_vector(c) && !overlaps;
    plan->constant_c = unmodified && isa_is_immediate(c) && c->value == 0 ? matrix_zeros : NULL;
    plan->flushes_always = plan->a.flush_below != 0;
}

static const char *obstacle(const struct matrix_plan *plan) {
    const struct isa_inst *instruction = plan->instruction;
    const struct isa_op_info *info = isa_info(instruction);
    if (isa_is_cdna(instruction->target) && info->matrix.sparse && plan->b.planes * plan->b.bits > 128)
        return "gfx950's double-depth sparse multiplications are not simulated";
    if (info->matrix.c == ISA_F64 && instruction->blgp && instruction->target->generation == ISA_GFX90A)
        return "blgp is not simulated for f64";
    return NULL;
}

bool matrix_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared) {
    struct matrix_plan *plan = prepare_allocate(context, sizeof *plan);
    plan->instruction = instruction;
    if (!describe_inputs(context, plan) || (context->refusal = obstacle(plan)))
        return false;
    describe_sums(context, plan);
    plan->index_offset = source_offset(context, &instruction->sparse_index);
    for (unsigned input = 0; input < 2; input++)
        plan->scale_offset[input] = source_offset(context, &instruction->scale[input]);
    plan->kernels = matrix_kernels_for(plan->layout.columns == BAND_COLUMNS ? context->simd : SIMD_PORTABLE);

    *PREPARED_OPERANDS(const struct matrix_plan *, prepared) = plan;
    if (instruction->scale[0].file != ISA_NONE)
        prepared->run = matrix_run_scaled;
    else if (plan->c_type == ISA_F64)
        prepared->run = matrix_run_double;
    else
        prepared->run = plan->c_type == ISA_I32 ? matrix_run_integer : matrix_run_float;
    return true;
}
