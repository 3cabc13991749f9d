// Judges a kernel that was built for a sibling of its chip, and mends the one thing that RDNA's siblings do otherwise:
//
//     image_sample v0, ...                image_sample v0, ...
//     image_sample v0, ...                s_waitcnt vmcnt(0)
//                                         image_sample v0, ...
//
// On gfx1100 samples write their registers in order, so LLVM lets two have one destination. Where point samples take a
// shorter way, the second may come first. Image operands are not decoded, so every sample waits.
//
// By LLVM's feature sets, all else is safe: the gfx103x are one, and gfx1100's code avoids every erratum of the other
// gfx11 chips but one of exports, which the gate refuses. emu/tf32 mends gfx942's code.
#include "emu/object/object.h"
#include "emu/passes.h"
#include "emu/program/builder.h"
#include "emu/refusal.h"

static bool is_sample(const struct isa_inst *inst) {
    static const char *const stems[] = {"image_sample", "image_gather", "image_get_lod", "image_msaa_load"};
    for (size_t i = 0; isa_info(inst)->op_class == ISA_CLASS_GRAPHICS && i < sizeof stems / sizeof *stems; i++)
        if (!strncmp(isa_info(inst)->name, stems[i], strlen(stems[i])))
            return true;
    return false;
}

bool samples_pass(struct program *program, uint32_t *waits) {
    for (uint32_t index = 0; index < program->count && !program->failed; index++) {
        if (!is_sample(&program->instructions[index].isa))
            continue;
        struct builder b = edit_before(program, index);
        emit_wait(&b, ISA_CNT_LOAD, 0);
        edit_end(&b);
        ++*waits;
    }
    return !program->failed;
}

static bool differs(const struct isa_target *chip, const struct isa_inst *inst) {
    if (isa_is_cdna(chip))
        return difference_on_gfx950(chip, inst);
    return inst->op == OP_exp || (chip->features & ISA_HAS_FAST_POINT_SAMPLES && is_sample(inst));
}

bool emu_sibling_may_differ(const char *chip) {
    const struct isa_target *target = isa_target_named(chip);
    return target && (target->generation == ISA_GFX950 || target->generation == ISA_GFX115);
}

// Data among the code may hide where an instruction starts, so bytes that do not decode are stepped over.
bool emu_differs_on_target(const struct emu_object *object) {
    for (const struct segment *segment = object->segments; segment < object->segments + object->segment_count;
         segment++)
        for (size_t at = 0, size; segment->executable && at + 4 <= segment->contents.size; at += size ? size : 4) {
            struct isa_inst inst;
            size =
                isa_decode(object->compiled_for, 64, segment->contents.bytes + at, segment->contents.size - at, &inst);
            if (size && differs(object->target, &inst))
                return true;
        }
    return false;
}

// gfx950's matrix instructions need longer waits, so there the hazard pass sees every kernel.
bool emu_needs_mending(const struct emu_object *object, const struct emu_kernel *kernel) {
    if (!emu_retargeted_from(&object->header, sizeof object->header) || !emu_sibling_may_differ(object->target->name))
        return false;
    if (isa_is_cdna(object->target))
        return true;
    struct program program = {0};
    bool is_known = program_read(&program, object, kernel, &(struct emu_refusal){0}) && !program.calls_out;
    bool needs = !is_known && emu_differs_on_target(object);
    for (uint32_t index = 0; is_known && !needs && index < program.count; index++)
        needs = differs(object->target, &program.instructions[index].isa);
    program_free(&program);
    return needs;
}

bool emu_workgroup_fits(const struct emu_object *object, const struct emu_kernel *kernel, uint64_t items,
                        struct emu_refusal *refusal) {
    const struct isa_target *chip = object->target;
    struct isa_kernel_setup setup;
    isa_descriptor_read(chip, &kernel_record(kernel)->descriptor, &setup);
    unsigned room = isa_waves_per_simd(chip, &setup) * chip->simds_per_cu * (setup.wgp_mode ? 2 : 1) * setup.wave_size;
    return items <= room ||
           refuse(refusal,
                  "it was built for %s and takes %u VGPRs; %s has registers for a workgroup of %u work-items, not %u",
                  isa_sibling_of(chip)->name, setup.vgprs + setup.agprs, chip->name, room, (unsigned)items);
}
