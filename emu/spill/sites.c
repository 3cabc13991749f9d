// Finds the instructions that may reach LDS, and says whether an access falls in the spilled range.
#include "emu/spill/pass.h"

enum { HW_REG_LDS_ALLOC = 6, HW_REG_ID_MASK = 63 };

static const char *unsupported_because(const struct isa_inst *inst) {
    switch (inst->op) {
    case OP_ds_bvh_stack_rtn_b32:
    case OP_ds_bvh_stack_push4_pop1_rtn_b32:
    case OP_ds_bvh_stack_push8_pop1_rtn_b32:
    case OP_ds_bvh_stack_push8_pop2_rtn_b64:
        return "a ray-tracing stack cannot be spilled: its address has no room for more LDS";
    case OP_buffer_store_lds_dword: return "a store straight from LDS cannot be spilled";
    case OP_s_getreg_b32:
        return (inst->imm & HW_REG_ID_MASK) == HW_REG_LDS_ALLOC ? "it would see the real LDS size, not the spilled one"
                                                                : NULL;
    default: break;
    }
    if (inst->lds && (inst->tfe || isa_is(inst, ISA_FORMAT)))
        return "a converting load into LDS cannot be spilled";
    return NULL;
}

static bool describe(const struct isa_inst *inst, struct site *site) {
    const struct isa_op_info *info = isa_info(inst);
    if (!isa_is(inst, ISA_LOAD | ISA_STORE | ISA_ATOMIC) || isa_is(inst, ISA_GWS) || inst->gds)
        return false;
    site->bytes = access_bytes(inst);
    if (inst->lds) {
        site->kind = SITE_DIRECT;
        site->bytes = align_up(info->bytes, 4);
        site->lane_stride = site->bytes == 4 ? 4 : 16;
    } else if (info->op_class == ISA_CLASS_FLAT) {
        site->kind = SITE_FLAT;
    } else if (info->op_class != ISA_CLASS_DS) {
        return false;
    } else if (inst->op == OP_ds_append || inst->op == OP_ds_consume) {
        site->kind = SITE_COUNTER;
        site->bytes = 4;
    } else if (isa_is(inst, ISA_ADDTID)) {
        site->kind = SITE_LANE_INDEX;
        site->lane_stride = 4;
    } else {
        site->kind = isa_is(inst, ISA_TRANSPOSE) ? SITE_TRANSPOSE : SITE_DS;
    }
    return true;
}

bool find_sites(struct pass *pass) {
    struct program *program = pass->program;
    pass->loads_in_order = true;
    for (uint32_t index = 0; index < program->count; index++) {
        const struct isa_inst *inst = &program->instructions[index].isa;
        enum isa_class class = isa_info(inst)->op_class;
        pass->loads_in_order &= class != ISA_CLASS_FLAT && class != ISA_CLASS_GRAPHICS;
        pass->uses_gds |= inst->gds || isa_is(inst, ISA_GWS);
        const char *cause = unsupported_because(inst);
        if (cause)
            return program_refuse(program, index, "%s", cause);
        struct site site = {
            .index = index, .order = {ORDER_BY_FENCES, ORDER_BY_FENCES}, .base = fact_of(VALUE_UNKNOWN)};
        if (!describe(inst, &site))
            continue;
        if (!ARRAY_PUSH(&pass->sites, site))
            return program_refuse(program, NO_INDEX, "out of memory");
    }
    return true;
}

bool access_has_moved(const struct pass *pass, struct value base, int32_t offset, unsigned bytes) {
    int64_t first = (int64_t)base.min + offset, end = (int64_t)base.max + offset + bytes;
    return first >= pass->resume && first < pass->limit && end <= pass->moved_end;
}

// A negative base is no obstacle to real LDS, which adds modulo 2^32; a global access would extend it with zeros.
enum side side_of_access(const struct pass *pass, struct value base, int32_t offset, unsigned bytes) {
    int64_t first = (int64_t)base.min + offset, end = (int64_t)base.max + offset + bytes;
    if (end <= pass->cut || first >= greater(pass->limit, pass->own_lds_end) ||
        access_has_moved(pass, base, offset, bytes))
        return SIDE_LOW;
    return base.min >= 0 && first >= pass->cut && end <= pass->resume ? SIDE_HIGH : SIDE_EITHER;
}

unsigned site_offsets(const struct pass *pass, const struct site *site, int32_t offsets[2]) {
    const struct isa_inst *inst = site_inst(pass, site);
    offsets[0] = inst->offset;
    offsets[1] = inst->offset2;
    return isa_info(inst)->stride ? 2 : 1;
}

enum side side_of_site(const struct pass *pass, const struct site *site) {
    int32_t offsets[2];
    unsigned count = site_offsets(pass, site, offsets);
    enum side first = side_of_access(pass, site->base.value, offsets[0], site->bytes);
    return first == side_of_access(pass, site->base.value, offsets[count - 1], site->bytes) ? first : SIDE_EITHER;
}

bool site_has_moved(const struct pass *pass, const struct site *site) {
    int32_t offsets[2];
    unsigned count = site_offsets(pass, site, offsets);
    return access_has_moved(pass, site->base.value, offsets[0], site->bytes) ||
           access_has_moved(pass, site->base.value, offsets[count - 1], site->bytes);
}

bool is_undecided(const struct pass *pass, const struct site *site) {
    int32_t offsets[2];
    unsigned count = site_offsets(pass, site, offsets);
    return side_of_access(pass, site->base.value, offsets[0], site->bytes) == SIDE_EITHER ||
           side_of_access(pass, site->base.value, offsets[count - 1], site->bytes) == SIDE_EITHER;
}

bool may_be_atomic_store(const struct pass *pass, const struct site *site) {
    const struct isa_inst *inst = site_inst(pass, site);
    return (site->kind == SITE_DS || site->kind == SITE_FLAT) && isa_is(inst, ISA_STORE) &&
           site->bytes <= MAX_ATOMIC_BYTES && !isa_info(inst)->stride &&
           largest_workgroup(pass->program->kernel) > pass->program->wave_size;
}

bool leaves_low_store(const struct pass *pass, const struct site *site) {
    return may_be_atomic_store(pass, site) && side_of_site(pass, site) != SIDE_HIGH;
}

// Only integer atomics have global twins that agree with them on every target, denormals and NaNs included.
bool needs_bounce(const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    if (!isa_is(inst, ISA_ATOMIC) || inst->op == OP_ds_append || inst->op == OP_ds_consume)
        return isa_is(inst, ISA_TRANSPOSE);
    bool is_integer = info->type >= ISA_B32 && info->type <= ISA_U64 && info->type != ISA_F32;
    return !is_integer || info->atomic == ISA_ATOMIC_RSUB || info->atomic > ISA_ATOMIC_DEC;
}

static bool does_the_same(const struct isa_op_info *twin, const struct isa_inst *inst) {
    enum { KIND = ISA_LOAD | ISA_STORE | ISA_ATOMIC | ISA_SIGNED | ISA_D16 | ISA_D16_HI };
    enum { EXOTIC = ISA_ADDTID | ISA_TRANSPOSE | ISA_FORMAT | ISA_GWS };
    const struct isa_op_info *info = isa_info(inst);
    if ((twin->flags ^ info->flags) & KIND || twin->flags & EXOTIC || twin->stride || twin->bytes != info->bytes ||
        strstr(twin->name, "_lds_"))
        return false;
    if (!isa_is(inst, ISA_ATOMIC))
        return true;
    bool returns = inst->dst.file != ISA_NONE || info->atomic == ISA_ATOMIC_SWAP;
    return twin->atomic == info->atomic && twin->type == info->type &&
           (twin->op_class != ISA_CLASS_DS || returns == (strstr(twin->name, "_rtn_") != NULL));
}

enum isa_op twin_op(struct pass *pass, const struct isa_inst *inst, enum isa_class op_class) {
    // Whether a flat atomic returns is no property of its op, so its twin is not remembered.
    bool remember = isa_info(inst)->op_class != ISA_CLASS_FLAT || !isa_is(inst, ISA_ATOMIC);
    uint16_t *known = &pass->twins[op_class == ISA_CLASS_DS][inst->op];
    if (remember && *known != OP_invalid)
        return *known;
    for (enum isa_op op = OP_invalid + 1; op < ISA_OP_COUNT; op++)
        if (isa_ops[op].op_class == op_class && does_the_same(&isa_ops[op], inst) &&
            isa_has_op(pass->program->target, op))
            return *known = op;
    return OP_invalid;
}
