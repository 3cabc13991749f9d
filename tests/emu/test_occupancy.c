// The registers that a plan allows, against the occupancy that they leave.
#include "emu/occupancy.h"
#include "tests/emu/sample.h"

enum { K = 1024 };

static struct emu_chip chip_named(const char *name) {
    const struct isa_target *target = isa_target_named(name);
    return (struct emu_chip){name, target->lds_bytes, target->compute_units, target->dies};
}

static void expect_budget(const char *name, struct sample sample, uint32_t lds, unsigned vector, unsigned scalar) {
    struct emu_chip chip = chip_named(name);
    sample.target = sample.target ? sample.target : name;
    sample.code = "s_endpgm";
    const struct emu_kernel *kernel = sample_open(sample).kernel;
    struct emu_registers budget = register_budget(&chip, kernel, lds);
    cr_expect(budget.vector == vector && budget.scalar == scalar, "%s, %u VGPRs, %u bytes: %u and %u", name,
              sample.vgprs, lds, budget.vector, budget.scalar);
    for (uint32_t items = 1; items <= kernel->max_workgroup_size; items++) {
        struct emu_residency room = emu_residency(&chip, kernel, lds, items, budget);
        cr_assert(room.promised && room.kept == room.promised, "%s, %u work-items", name, items);
    }
}

Test(occupancy, without_lds_every_wave_is_kept) {
    expect_budget("gfx942", (struct sample){.vgprs = 24}, 0, 64, 80);
    expect_budget("gfx942", (struct sample){.vgprs = 72}, 0, 72, 96);
    expect_budget("gfx942", (struct sample){.vgprs = 136}, 0, 168, 112);
    expect_budget("gfx1100", (struct sample){.vgprs = 104}, 0, 120, 0);
    expect_budget("gfx1100", (struct sample){.vgprs = 104, .wave64 = true}, 0, 108, 0);
}

Test(occupancy, hips_promise_stands_though_a_trap_handler_may_break_it) {
    expect_budget("gfx942", (struct sample){.vgprs = 24, .sgprs = 82}, 0, 64, 96);
    expect_budget("gfx942", (struct sample){.vgprs = 24, .sgprs = 102}, 0, 72, 112);
}

Test(occupancy, waves_for_which_there_is_no_lds_are_given_up) {
    expect_budget("gfx942", (struct sample){.vgprs = 24}, 16 * K, 128, 112);
    expect_budget("gfx942", (struct sample){.vgprs = 24}, 96 * K, 512, 112);
    expect_budget("gfx1100", (struct sample){.workgroup = 512}, 96 * K, 192, 0);
}

Test(occupancy, generic_code_is_measured_by_the_chip_that_runs_it) {
    expect_budget("gfx1100", (struct sample){"gfx11-generic", .vgprs = 120}, 0, 120, 0);
    expect_budget("gfx1102", (struct sample){"gfx11-generic", .vgprs = 120}, 0, 128, 0);
}

Test(occupancy, sgprs_cost_the_waves_that_llvm_says) {
    for (unsigned counted = 96; counted <= 104; counted += 8) {
        char *kernel;
        int size = asprintf(
            &kernel, "define amdgpu_kernel void @k() {\ncall void asm sideeffect \"\", \"~{s%u}\"()\nret void\n}",
            counted - 7);
        struct span waves =
            command_output("llc-22 -mtriple=amdgcn-amd-amdhsa -mcpu=gfx942 $INPUT -o - | sed -n 's/; Occupancy: //p'",
                           (struct span){(const uint8_t *)kernel, size});
        struct isa_kernel_setup setup = {.counted_sgprs = counted};
        cr_expect_eq(isa_waves_per_simd(isa_target_named("gfx942"), &setup), waves.bytes[0] - '0');
    }
}

Test(occupancy, only_a_kernel_that_reads_memory_in_a_loop_can_wait_for_another_workgroup) {
#define LOAD "global_load_b32 v1, v[2:3], off;"
#define LOOP(body) "again:" body "s_cbranch_scc1 again;"
    static const struct {
        const char *code;
        bool polls;
    } cases[] = {
        {LOAD LOOP("ds_load_b32 v1, v0; global_atomic_add_u32 v[2:3], v1, off;") LOAD "s_endpgm", false},
        {LOOP(LOAD) "s_endpgm", true},
        {LOOP("s_load_b32 s4, s[0:1];") "s_endpgm", true},
        {LOOP("global_atomic_add_u32 v1, v[2:3], v1, off glc;") "s_endpgm", true},
        {"back: s_cbranch_scc1 away; s_endpgm; away:" LOAD "s_branch on; on: s_branch back", true},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        cr_expect_eq(may_poll(sample_program((struct sample){.code = cases[i].code})), cases[i].polls, "%s",
                     cases[i].code);
}
