// Makes gfx942 code right for gfx950. An xf32 product becomes two fp32 ones, on inputs cut to TF32's ten mantissa bits:
//
//     v_mfma_f32_16x16x8_xf32 a[0:3], v[2:3], v[4:5], a[0:3]      v_and_b32 v6, 0xffffe000, v2
//                                                                 v_and_b32 v7, 0xffffe000, v3
//                                                                 v_and_b32 v8, 0xffffe000, v4
//                                                                 v_and_b32 v9, 0xffffe000, v5
//                                                                 v_mfma_f32_16x16x4_f32 a[0:3], v6, v8, a[0:3]
//                                                                 v_mfma_f32_16x16x4_f32 a[0:3], v7, v9, a[0:3]
//
// A lane holds two neighbouring values of k in xf32's layout and one in fp32's, for the same row or column, so the
// first product sums over the even k and the second over the odd. Whatever else differs on gfx950 is refused.
#include "emu/passes.h"
#include "emu/program/gate.h"
#include "emu/program/liveness.h"
#include "emu/program/registers.h"

enum { TF32_BITS = (int32_t)0xffffe000, HWREG_ID_MASK = 63, HWREG_LDS_ALLOC = 6 };
enum { DENORMAL_FIELD = 1 | 4 << 6 | (2 - 1) << 11, KEEP_DENORMALS = 3 }; // MODE's, for fp32

static bool is_xf32(const struct isa_inst *inst) {
    return isa_info(inst)->op_class == ISA_CLASS_MATRIX && isa_info(inst)->matrix.a == ISA_XF32;
}

const char *difference_on_gfx950(const struct isa_target *target, const struct isa_inst *inst) {
    if (!isa_has_op(target, inst->op))
        return "gfx950 lacks this gfx942 instruction";
    if (strstr(isa_info(inst)->name, "fp8") || strstr(isa_info(inst)->name, "bf8"))
        return "8-bit floats are FNUZ on gfx942 and OCP on gfx950, so the same bits are other numbers";
    if (inst->op == OP_s_getreg_b32 && (inst->imm & HWREG_ID_MASK) == HWREG_LDS_ALLOC)
        return "gfx942 and gfx950 count their LDS allocation in different units";
    return NULL;
}

static void copy_input(struct builder *b, struct isa_operand copy, struct isa_operand input, enum emu_tf32 mode) {
    if (input.file == ISA_AGPR) {
        emit(b, OP_v_accvgpr_read_b32, copy, input);
        input = copy;
    }
    if (mode == EMU_TF32_ROUNDED)
        emit(b, OP_v_and_b32, copy, isa_imm(TF32_BITS), input);
    else if (!operands_overlap(copy, input))
        emit(b, OP_v_mov_b32, copy, input);
}

static void emulate(struct program *program, uint32_t index, enum emu_tf32 mode, bool may_flush) {
    const struct isa_inst *xf32 = &program->instructions[index].isa;
    struct builder b = edit_replace(program, index, 1);
    struct isa_operand inputs[2][2], copies[2][2] = {0};
    bool copies_inactive_lanes = false;
    for (unsigned side = 0; side < 2; side++)
        for (unsigned k = 0; k < 2; k++) {
            inputs[side][k] = operand_part(xf32->src[side], k, 1);
            if (mode != EMU_TF32_ROUNDED && !operands_overlap(xf32->dst, inputs[side][k]))
                continue;
            copies[side][k] = temporary_in_all_lanes(&b, 1);
            copies_inactive_lanes |= isa_regs_has(held_outside_exec(program, index), operand_reg(inputs[side][k]));
        }

    // A matrix instruction reads every lane, whatever EXEC is.
    struct isa_operand exec = copies_inactive_lanes ? temporary_mask(&b) : NO_OPERAND;
    struct isa_operand denormals = may_flush ? temporary(&b, ISA_SGPR, 1) : NO_OPERAND;
    if (exec.file) {
        emit(&b, OP_s_mov_b64, exec, exec_mask(&b));
        emit(&b, OP_s_mov_b64, exec_mask(&b), isa_imm(-1));
    }
    for (unsigned side = 0; side < 2; side++)
        for (unsigned k = 0; k < 2; k++)
            if (copies[side][k].file) {
                copy_input(&b, copies[side][k], inputs[side][k], mode);
                inputs[side][k] = copies[side][k];
            }
    if (exec.file)
        emit(&b, OP_s_mov_b64, exec_mask(&b), exec);

    // xf32 keeps denormals whatever MODE says, and fp32 does not.
    if (may_flush) {
        EMIT(&b, OP_s_getreg_b32, .dst = denormals, .imm = DENORMAL_FIELD);
        EMIT(&b, OP_s_setreg_imm32_b32, .src = {isa_imm(KEEP_DENORMALS)}, .imm = DENORMAL_FIELD);
    }
    enum isa_op product =
        xf32->op == OP_v_mfma_f32_16x16x8_xf32 ? OP_v_mfma_f32_16x16x4_f32 : OP_v_mfma_f32_32x32x2_f32;
    for (unsigned k = 0; k < 2; k++)
        EMIT(&b, product, .dst = xf32->dst, .src = {inputs[0][k], inputs[1][k], k ? xf32->dst : xf32->src[2]});
    if (may_flush)
        EMIT(&b, OP_s_setreg_b32, .src = {denormals}, .imm = DENORMAL_FIELD);
    edit_end(&b);
}

bool tf32_pass(struct program *program, enum emu_tf32 mode, uint32_t *rewritten) {
    bool may_flush = (~program->setup.float_mode | program_float_state(program).changing_modes) & MODE_F32_DENORMALS;
    for (uint32_t i = 0; i < program->count && !program->failed; i++) {
        struct isa_inst *inst = &program->editable[i].isa;
        if (!is_xf32(inst)) {
            const char *why = difference_on_gfx950(program->target, inst);
            inst->target = program->target;
            if (why || !isa_complete(inst, &why))
                program_refuse(program, i, "%s", why);
        } else if (mode == EMU_TF32_OFF) {
            program_refuse(program, i, "gfx950 has no xf32, and ROCSHIM_TF32 is off");
        } else if (inst->cbsz || inst->abid || inst->blgp) {
            program_refuse(program, i, "an xf32 product that broadcasts an input is not emulated");
        } else {
            emulate(program, i, mode, may_flush);
            ++*rewritten;
        }
    }
    return !program->failed;
}
