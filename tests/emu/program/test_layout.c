// Edits, and the layout of the result.
#include "emu/program/builder.h"
#include "tests/emu/sample.h"

static void mark(struct builder builder, int number) { EMIT(&builder, OP_s_nop, .imm = number); }

Test(layout, branches_reach_what_is_put_before_an_instruction_but_not_after_its_predecessor) {
    struct program *program =
        sample_program((struct sample){.code = "top: s_cbranch_scc0 out; s_branch top; out: s_endpgm"});
    mark(edit_before(program, 0), 2);
    mark(edit_entry(program), 1);
    mark(edit_after(program, 0), 3);
    mark(edit_before(program, 2), 4);
    mark(edit_before(program, 2), 5);
    expect_listing(program_listing(program),
                   "s_nop 1; L0: s_nop 2; s_cbranch_scc0 L1; s_nop 3; s_branch L0; L1: s_nop 4; s_nop 5; s_endpgm");
}

Test(layout, out_of_line_code_waits_for_a_break_in_the_flow) {
    struct program *program = sample_program((struct sample){.code = "s_nop 1; s_nop 2; s_endpgm"});
    uint32_t away = program_label(program), back = program_label(program);
    struct builder b = edit_replace(program, 0, 1), rare = edit_out_of_line(&b);
    emit_branch(&b, OP_s_branch, away);
    emit_label(&b, back);
    emit_label(&rare, away);
    emit_original(&rare, 0);
    emit_branch(&rare, OP_s_branch, back);
    expect_listing(program_listing(program), "s_branch L1; L0: s_nop 2; s_endpgm; L1: s_nop 1; s_branch L0");
}

Test(layout, overlapping_edits_are_refused) {
    struct program *program = sample_program((struct sample){.code = "s_nop 1; s_nop 2; s_endpgm"});
    mark(edit_replace(program, 0, 2), 3);
    mark(edit_before(program, 1), 4);
    cr_assert_not(program_commit(program));
    expect_within(program->refusal->cause, "two edits overlap");
}

static void split_second_clause(struct program *program, enum emu_pass_id after, void *context) {
    if (after == EMU_PASS_HAZARDS)
        mark(edit_before(program, 5), 1);
}

Test(layout, only_an_edited_clause_is_given_up) {
    struct sample sample = {.code = "s_clause 1; s_load_b32 s4, s[0:1], 4; s_load_b32 s5, s[0:1], 8;"
                                    "s_clause 1; s_load_b32 s6, s[0:1], 4; s_load_b32 s7, s[0:1], 8; s_endpgm"};
    struct opened_sample opened = sample_open(sample);
    struct emu_result result;
    cr_assert(emu_rewrite(opened.object, opened.kernel, &(struct emu_recipe){0},
                          &(struct emu_inspector){split_second_clause}, &result, &(struct emu_refusal){0}));
    expect_listing(object_listing(result.image, result.size),
                   "s_clause 0x1; s_load_b32 s4, s[0:1], 0x4; s_load_b32 s5, s[0:1], 0x8;"
                   "s_nop 0; s_load_b32 s6, s[0:1], 0x4; s_nop 1; s_load_b32 s7, s[0:1], 0x8; s_endpgm");
}

enum { STATIONS = 400 };

// Runs straight through, and takes each conditional branch if `taken`. Returns the next station's number.
static unsigned next_station(const struct program *program, struct span code, uint64_t *at, bool taken) {
    for (int steps = 0; steps < 10000; steps++) {
        struct isa_inst inst;
        cr_assert(*at < code.size && isa_decode(program->target, 32, code.bytes + *at, code.size - *at, &inst));
        *at = inst.op == OP_s_branch || (taken && isa_is(&inst, ISA_BRANCH)) ? isa_branch_target(&inst, *at)
                                                                             : *at + inst.size;
        if (inst.op == OP_s_movk_i32)
            return inst.src[0].value;
        if (inst.op == OP_s_endpgm)
            return STATIONS;
    }
    cr_assert_fail("lost");
    return 0;
}

// Each station branches to a random other one, and the code between them grows to 800 KiB in all.
Test(layout, far_branches_arrive_through_islands) {
    unsigned goals[STATIONS], seed = 1;
    char *text;
    size_t size;
    FILE *source = open_memstream(&text, &size);
    for (unsigned i = 0; i < STATIONS; i++)
        fprintf(source, "at%u: s_movk_i32 s0, %u; s_cbranch_scc1 at%u;", i, i, goals[i] = rand_r(&seed) % STATIONS);
    fputs("s_endpgm", source);
    fclose(source);
    struct program *program = sample_program((struct sample){.code = text});
    for (unsigned i = 0; i < STATIONS; i++) {
        struct builder b = edit_after(program, 2 * i + 1);
        for (unsigned count = rand_r(&seed) % 512; count; count--)
            emit(&b, OP_s_mov_b32, isa_sgpr(1, 1), isa_imm(1000));
    }
    struct assembly assembly;
    cr_assert(program_commit(program) && program_assemble(program, &assembly));
    struct span code = assembly.code;
    cr_assert_gt(code.size, 700 << 10);
    uint64_t at = 0;
    for (unsigned i = 0; i < STATIONS; i++) {
        cr_assert_eq(next_station(program, code, &at, false), i);
        cr_assert_eq(next_station(program, code, &(uint64_t){at}, true), goals[i]);
    }
    cr_assert_eq(next_station(program, code, &at, false), STATIONS);
}

// The original's prefetch may cover code that the kernel cannot reach, and that is not copied.
Test(layout, the_prefetch_at_a_waves_start_ends_with_the_code) {
    static const struct {
        const char *target;
        unsigned before, after;
    } rows[] = {{"gfx1100", 63, 3}, {"gfx1201", 255, 3}, {"gfx1201", 2, 2}, {"gfx1100", 0, 0}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        char directive[40];
        snprintf(directive, sizeof directive, ".amdhsa_inst_pref_size %u", rows[i].before);
        struct program *program = sample_program(
            (struct sample){rows[i].target, ".rept 64; s_nop 0; .endr; s_endpgm; .fill 8192, 4, 0", directive});
        cr_assert(program_assemble(program, &(struct assembly){0}));
        cr_expect_eq(program->descriptor.rsrc3, rows[i].after << 4, "%s from %u", rows[i].target, rows[i].before);
    }
}
