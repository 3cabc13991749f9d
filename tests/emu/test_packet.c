// What the packet pass puts before a kernel. s[0:1] is the address of its packet or queue.
#include "emu/passes.h"
#include "tests/emu/sample.h"

#define POINTERS ".amdhsa_user_sgpr_dispatch_ptr 1; .amdhsa_user_sgpr_kernarg_segment_ptr 1"

static char *rewritten(const char *directives, const char *code) {
    return rewritten_listing((struct sample){.code = code, .directives = directives}, (struct emu_recipe){0});
}

Test(packet, a_kernel_that_reads_other_fields_stays_as_it_is) {
    const char *code = "s_load_b128 s[4:7], s[0:1], 0x8; s_load_b64 s[8:9], s[0:1], 0x28; s_endpgm";
    expect_listing(rewritten(POINTERS, code), code);
}

Test(packet, each_edited_field_calls_for_the_copy) {
    for (unsigned offset = 24; offset < 40; offset += 4) {
        char *code;
        cr_assert(asprintf(&code, "s_load_b32 s4, s[0:1], %u; s_endpgm", offset) > 0);
        expect_within(rewritten(POINTERS, code),
                      "s_mov_b64 s[0:1], s[2:3]\ns_load_b64 s[2:3], s[0:1], 0x28\ns_waitcnt lgkmcnt(0)\n");
    }
}

Test(packet, added_scratch_is_taken_off_the_size_input) {
    struct program *program = sample_program(
        (struct sample){.code = "s_endpgm", .directives = POINTERS "; .amdhsa_user_sgpr_private_segment_size 1"});
    cr_assert(packet_pass(program, false, 14));
    expect_listing(program_listing(program), "s_sub_u32 s4, s4, 12; s_endpgm");
}

Test(packet, a_kernel_that_looks_in_the_ring_is_refused) {
    struct sample sample = {.code = "s_load_b64 s[4:5], s[0:1], 8; s_endpgm",
                            .directives = ".amdhsa_user_sgpr_queue_ptr 1"};
    expect_within(refusal_of(sample, (struct emu_recipe){0}), "`s_load_b64 s[4:5], s[0:1], 0x8`: it looks for packets");
    const char *apertures = "s_load_b64 s[4:5], s[0:1], 0x40; s_mov_b64 s[6:7], s[0:1]; s_endpgm";
    expect_listing(rewritten(sample.directives, apertures), apertures);
}
