// Barriers that an LDS access may still be under way at, and the waits that they get.
#include "emu/passes.h"
#include "tests/emu/sample.h"

#define STORE "ds_store_b32 v0, v1;"
#define WAIT "s_waitcnt lgkmcnt(0);"

static char *mended(const char *target, const char *code) {
    struct program *program = sample_program((struct sample){.target = target, .code = code});
    cr_assert(barriers_pass(program, &(uint32_t){0}));
    return program_listing(program);
}

static bool is_bare(const char *code) {
    struct opened_sample opened = sample_open((struct sample){.code = code});
    return emu_has_bare_barriers(opened.object, opened.kernel);
}

Test(barriers, only_the_first_of_two_gets_a_wait) {
    expect_listing(mended(NULL, STORE "s_barrier; s_barrier; s_endpgm"), STORE WAIT "s_barrier; s_barrier; s_endpgm");
}

Test(barriers, gfx12_waits_before_it_signals) {
    expect_listing(mended("gfx1201", STORE "s_barrier_signal -1;" STORE "s_barrier_wait -1; s_endpgm"),
                   STORE "s_wait_dscnt 0x0; s_barrier_signal -1;" STORE "s_barrier_wait 0xffff; s_endpgm");
}

Test(barriers, a_loop_carries_a_store_to_its_head) {
    expect_listing(mended(NULL, "again: s_barrier;" STORE "s_cbranch_scc0 again; s_endpgm"),
                   "L0: " WAIT "s_barrier;" STORE "s_cbranch_scc0 L0; s_endpgm");
}

Test(barriers, one_is_bare_unless_every_way_to_it_waits) {
    cr_expect_not(is_bare(STORE WAIT "s_barrier;" STORE "s_endpgm"));
    cr_expect_not(is_bare("global_store_b32 v[0:1], v2, off; ds_bpermute_b32 v0, v1, v2; s_barrier; s_endpgm"));
    cr_expect(is_bare(STORE "s_cbranch_scc0 past;" WAIT "past: s_barrier; s_endpgm"));
    cr_expect(is_bare(STORE STORE "s_waitcnt lgkmcnt(1); s_barrier; s_endpgm"));
    cr_expect(is_bare("ds_load_b32 v0, v1; s_waitcnt vmcnt(0); s_barrier; s_endpgm"));
    cr_expect(is_bare("flat_store_b32 v[0:1], v2; s_barrier; s_endpgm"));
}
