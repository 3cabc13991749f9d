// gfx1100's code on its siblings.
#include "emu/passes.h"
#include "tests/emu/sample.h"

#define SAMPLE "image_sample v0, v[2:3], s[0:7], s[8:11] dmask:0x1 dim:SQ_RSRC_IMG_2D"
#define LOAD "image_load v0, v[2:3], s[0:7] dmask:0x1 dim:SQ_RSRC_IMG_2D"

static struct emu_object *on(const char *chip, const char *code) {
    struct span image = sample_open((struct sample){"gfx1100", code}).image;
    struct emu_refusal refusal;
    void *copy = emu_retarget(image.bytes, image.size, chip, &refusal);
    cr_assert_str_eq(emu_retargeted_from(copy, image.size), "gfx1100");
    struct emu_object *object = emu_object_open(copy, image.size, &refusal);
    cr_assert_str_eq(emu_object_target(object), chip);
    return object;
}

static bool needs_mending(const char *chip, const char *code) {
    struct emu_object *object = on(chip, code);
    return emu_needs_mending(object, emu_kernel_at(object, 0));
}

// The listing of its rewrite, or the refusal.
static char *mended(const char *chip, const char *code) {
    struct emu_object *object = on(chip, code);
    const struct emu_kernel *kernel = emu_kernel_at(object, 0);
    struct emu_launch launch = {.needs_mending = emu_needs_mending(object, kernel)};
    struct emu_recipe recipe;
    struct emu_result result;
    struct emu_refusal refusal;
    cr_assert(emu_plan(object, kernel, &(struct emu_chip){chip, 65536, 16, 1}, &launch, &(struct emu_settings){0},
                       &recipe, &refusal));
    cr_assert(emu_needs_rewrite(&recipe));
    if (!emu_rewrite(object, kernel, &recipe, NULL, &result, &refusal))
        return strdup(refusal.instruction);
    return object_listing(result.image, result.size);
}

static unsigned count(const char *text, const char *part) {
    const char *found = strstr(text, part);
    return found ? 1 + count(found + 1, part) : 0;
}

Test(sibling, only_chips_with_fast_point_samples_mend_and_only_samples) {
    for (const char *const *chip = (const char *const[]){"gfx1150", "gfx1151", "gfx1152", NULL}; *chip; chip++) {
        cr_expect(needs_mending(*chip, SAMPLE "; s_endpgm"));
        cr_expect_not(needs_mending(*chip, LOAD "; s_endpgm"));
    }
    cr_expect_not(needs_mending("gfx1153", SAMPLE "; s_endpgm"));
    cr_expect_not(needs_mending("gfx1103", SAMPLE "; s_endpgm"));
    struct opened_sample own = sample_open((struct sample){"gfx1151", SAMPLE "; s_endpgm"});
    cr_expect_not(emu_needs_mending(own.object, own.kernel));
}

Test(sibling, each_sample_waits_and_leaves_its_clause) {
    char *listing = mended("gfx1151", "s_clause 1;" SAMPLE ";" SAMPLE "; s_endpgm");
    cr_expect_eq(count(listing, "s_waitcnt vmcnt(0)\nimage_sample"), 2, "%s", listing);
    cr_expect_null(strstr(listing, "s_clause"), "%s", listing);
}

Test(sibling, an_export_is_refused_on_gfx11_5) {
    expect_within(mended("gfx1153", "exp mrt0 v0, off, off, off; s_endpgm"), "exp");
    cr_expect_not(needs_mending("gfx1102", "exp mrt0 v0, off, off, off; s_endpgm"));
}

Test(sibling, unreadable_code_is_judged_by_its_whole_object) {
    cr_expect_not(needs_mending("gfx1150", ".long 0xffffffff; s_endpgm"));
    cr_expect(needs_mending("gfx1150", ".long 0xffffffff;" SAMPLE "; s_endpgm"));
}

// A retargeted copy is decoded as the chip's own code.
Test(sibling, an_rdna_chip_has_every_op_of_its_sibling) {
    for (const struct isa_target *chip = isa_targets; chip < isa_targets + isa_target_count; chip++) {
        const struct isa_target *sibling = isa_sibling_of(chip);
        for (enum isa_op op = 1; sibling && !isa_is_cdna(chip) && op < ISA_OP_COUNT; op++)
            cr_expect(!isa_has_op(sibling, op) || isa_has_op(chip, op), "%s lacks op %u", chip->name, op);
    }
}
