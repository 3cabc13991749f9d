// Whether a kernel may read the four bytes at 128 of its arguments. s[0:1] is its packet's address and s[2:3] theirs.
#include "emu/passes.h"
#include "tests/emu/sample.h"

#define POINTERS ".amdhsa_user_sgpr_dispatch_ptr 1; .amdhsa_user_sgpr_kernarg_segment_ptr 1"

static bool may_read(const char *target, const char *directives, const char *code) {
    char *text;
    cr_assert(asprintf(&text, "%s; s_endpgm", code) > 0);
    return may_read_argument(sample_program((struct sample){target, text, directives}), 128, 4);
}

Test(arguments, loads_that_miss_it_are_harmless) {
    static const char *const codes[] = {
        "s_load_b128 s[4:7], s[2:3], 112; s_load_b32 s4, s[2:3], 132",
        "s_load_b64 s[4:5], s[0:1], 32; s_load_b32 s4, s[0:1], 128",
        "s_load_b64 s[2:3], s[2:3], 0; s_load_b32 s4, s[2:3], 128; v_mov_b32 v0, s2",
    };
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++)
        cr_expect_not(may_read("gfx1100", POINTERS, codes[i]), "%s", codes[i]);
}

Test(arguments, any_other_use_of_a_pointer_may_reach_it) {
    static const char *const codes[] = {
        "s_load_b32 s4, s[2:3], 128",
        "s_load_b256 s[8:15], s[2:3], 100",
        "s_load_b32 s4, s[2:3], s9",
        "s_load_b64 s[4:5], s[0:1], 40",
        "s_add_u32 s4, s2, 8",
        "v_mov_b32 v1, s3",
        "global_load_b32 v1, v0, s[2:3]",
        "s_buffer_load_b32 s4, s[0:3], 0",
        "s_movrels_b32 s4, s5",
        "s_cbranch_scc1 1f; s_mov_b64 s[2:3], 0; 1: s_load_b32 s4, s[2:3], 128",
        "s_branch 2f; 1: s_load_b32 s4, s[2:3], 128; s_endpgm; 2: s_cbranch_scc1 1b",
    };
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++)
        cr_expect(may_read("gfx1100", POINTERS, codes[i]), "%s", codes[i]);
}

Test(arguments, preloading_reads_it) {
#define PRELOAD POINTERS "; .amdhsa_user_sgpr_kernarg_preload_length 2; .amdhsa_user_sgpr_kernarg_preload_offset "
    cr_expect_not(may_read("gfx942", PRELOAD "30", ".fill 65, 4, 0xbf800000"));
    cr_expect(may_read("gfx942", PRELOAD "31", ".fill 65, 4, 0xbf800000"));
}
