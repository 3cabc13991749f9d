// The sizes that are read from LLVM's IR must never exceed the true ones.
#include <criterion/criterion.h>

#include "shim/compilers/ir_text.h"

#define MODULE(body) "; module\n" body "attributes #0 = { \"target-cpu\"=\"gfx1100\" \"target-features\"=\"+a\" }\n"
#define LDS(name, type) "@" name " = internal addrspace(3) global " type " undef, align 4\n"

static uint32_t needed(const char *ir) {
    struct retry retry = {0};
    ir_foresee(ir, &retry);
    return retry.needed;
}

Test(ir_text, sizes_of_types) {
    cr_expect_eq(needed(MODULE(LDS("k.a", "[16384 x float]"))), 0);
    cr_expect_eq(needed(MODULE(LDS("k.a", "[100 x [100 x <4 x half>]]"))), 80000);
    cr_expect_eq(needed(MODULE("%struct.in = type <{ i8, double }>\n%struct.out = type { %struct.in, [3 x i16] }\n" LDS(
                     "k.a", "[10000 x %struct.out]"))),
                 150000);
    cr_expect_eq(needed(MODULE(LDS("k.a", "[100000 x %unknown]"))), 0);
    cr_expect_eq(needed(MODULE(LDS("k.a", "[4294967296 x [4294967296 x i64]]"))), UINT32_MAX);
}

Test(ir_text, only_the_arrays_of_one_kernel_add_up) {
    cr_expect_eq(needed(MODULE(LDS("k.a", "[40000 x i8]") LDS("k.b", "[40000 x i8]") LDS("k2.a", "i32"))), 80000);
    cr_expect_eq(needed(MODULE(LDS("k.a", "[40000 x i8]") LDS("k2.a", "[40000 x i8]"))), 0);
    cr_expect_eq(needed(MODULE(LDS("tile.1", "[40000 x i8]") LDS("tile.2", "[40000 x i8]"))), 0);
}

Test(ir_text, every_list_gets_the_feature) {
    struct text edited = {0};
    ir_add_feature("a \"target-features\"=\"+b\" c \"target-features\"=\"\" d", "+x", &edited);
    cr_expect_str_eq(edited.data, "a \"target-features\"=\"+x,+b\" c \"target-features\"=\"+x\" d");
    text_free(&edited);
}
