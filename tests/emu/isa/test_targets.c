// The target table and the kernel descriptor, against what clang's assembler writes.
#include "emu/object/object.h"
#include "tests/emu/sample.h"

static struct isa_descriptor descriptor_of(const struct isa_target *target, unsigned vgprs, unsigned sgprs) {
    struct opened_sample opened =
        sample_open((struct sample){target->name, "s_endpgm", .vgprs = vgprs, .sgprs = sgprs});
    cr_assert_eq(opened.object->target, target);
    return kernel_record(opened.kernel)->descriptor;
}

Test(targets, each_row_is_the_assemblers) {
    for (const struct isa_target *target = isa_targets; target < isa_targets + isa_target_count; target++) {
        struct isa_descriptor descriptor = descriptor_of(target, 40, 26), changed = descriptor;
        struct isa_kernel_setup setup;
        isa_descriptor_read(target, &descriptor, &setup);
        cr_expect(setup.vgprs == 40 && setup.agprs == 0 && setup.sgprs >= 26, "%s", target->name);
        cr_assert(isa_descriptor_set_registers(target, &changed, 256, 0, 100));
        cr_assert(isa_descriptor_set_registers(target, &changed, 40, 0, 26));
        cr_expect(!memcmp(&changed, &descriptor, sizeof changed), "%s", target->name);
    }
}

Test(targets, register_limits) {
    const struct isa_target *cdna = isa_target_named("gfx942"), *rdna = isa_target_named("gfx1100");
    struct isa_descriptor descriptor = {0};
    struct isa_kernel_setup setup;
    cr_expect(!isa_descriptor_set_registers(rdna, &descriptor, 8, 1, 8) &&
              !isa_descriptor_set_registers(rdna, &descriptor, 257, 0, 8));
    cr_expect(!isa_descriptor_set_registers(cdna, &descriptor, 8, 0, 103));
    cr_assert(isa_descriptor_set_registers(cdna, &descriptor, 130, 100, 102));
    isa_descriptor_read(cdna, &descriptor, &setup);
    cr_expect(setup.vgprs == 132 && setup.agprs == 100 && setup.sgprs == 102 && isa_waves_per_simd(cdna, &setup) == 2);
    cr_expect_eq(isa_waves_per_simd(rdna, &(struct isa_kernel_setup){.wave_size = 32, .vgprs = 97}), 12);
    cr_expect_eq(isa_waves_per_simd(rdna, &(struct isa_kernel_setup){.wave_size = 64, .vgprs = 256}), 2);
}

Test(targets, names_and_generic_code) {
    const struct isa_target *chip = isa_target_named("amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-"),
                            *generic = isa_target_named("gfx9-4-generic");
    cr_assert_str_eq(chip->name, "gfx942");
    cr_expect(!isa_target_named("gfx94") && !isa_target_named("gfx9420") && !isa_target_for_mach(0));
    cr_expect(isa_target_runs(chip, generic) && !isa_target_runs(generic, chip) &&
              !isa_target_runs(isa_target_named("gfx90a"), generic));
    cr_expect(isa_has_op(chip, OP_v_mfma_f32_16x16x8_xf32) && !isa_has_op(generic, OP_v_mfma_f32_16x16x8_xf32));
}

Test(targets, each_register_file_gives_llvms_occupancy) {
    static const char kernel[] =
        "define amdgpu_kernel void @k() {\ncall void asm sideeffect \"\", \"~{v103}\"()\nret void\n}";
    for (const struct isa_target *target = isa_targets; target < isa_targets + isa_target_count; target++) {
        char command[160];
        snprintf(command, sizeof command,
                 "llc-22 -mtriple=amdgcn-amd-amdhsa -mcpu=%s $INPUT -o - | grep Occupancy:", target->name);
        if (target->features & ISA_IS_GENERIC)
            continue;
        struct span line = command_output(command, (struct span){(const uint8_t *)kernel, strlen(kernel)});
        char theirs[32], ours[32];
        struct isa_kernel_setup setup = {.wave_size = isa_is_cdna(target) ? 64 : 32, .vgprs = 104};
        snprintf(theirs, sizeof theirs, "%.*s", (int)line.size, line.bytes);
        snprintf(ours, sizeof ours, "; Occupancy: %u\n", isa_waves_per_simd(target, &setup));
        cr_expect_str_eq(ours, theirs, "%s: %s, but LLVM has %s", target->name, ours, theirs);
    }
}
