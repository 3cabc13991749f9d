// Sizes, counts and switches as people type them.
#include <criterion/criterion.h>

#include "common/spelling.h"
#include "common/typed.h"

#define EACH(name, ...) for (const char *const *name = (const char *const[]){__VA_ARGS__, NULL}; *name; name++)

Test(typed, spellings_of_one_size) {
    EACH(typed, "98304", "96k", "96K", "96 KiB", "96kb", " 96 KB\r\n", "\"96k\"", "0x18000", "98,304", "98_304 bytes",
         "+96Ki", "96\u00a0kB", "96.0k", "0.09375M", "096k") {
        uint64_t bytes = 0;
        cr_expect(parse_size(*typed, &bytes) && bytes == 98304, "%s gave %lu", *typed, bytes);
    }
}

Test(typed, bad_sizes_leave_the_result_alone) {
    EACH(typed, "", "k", "-1", "96x", "96kk", "96'k", "1,5k", "0,500k", "0.3k", "1.2.3", "0x", ".", "9 6", "1e3",
         "18446744073709551616", "17179869184G") {
        uint64_t bytes = 7;
        cr_expect(!parse_size(*typed, &bytes) && bytes == 7, "%s gave %lu", *typed, bytes);
    }
}

Test(typed, counts_take_no_unit) {
    uint64_t count = 0;
    cr_expect(parse_count(" 1_000 ", &count) && count == 1000);
    cr_expect_not(parse_count("4k", &count));
    cr_expect_not(parse_count("1.5", &count));
    cr_expect_not(parse_count(NULL, &count));
}

Test(typed, switches) {
    EACH(typed, "ON", " yes", "True", "1", "'enabled'") { cr_expect(typed_is(*typed, ON_WORDS), "%s", *typed); }
    EACH(typed, "Off", "NO", "false\n", "0") { cr_expect(typed_is(*typed, OFF_WORDS), "%s", *typed); }
    EACH(typed, "", "o", "onn", "2", "on|yes") {
        cr_expect_not(typed_is(*typed, ON_WORDS "|" OFF_WORDS), "%s", *typed);
    }
}

Test(typed, edit_distance) {
    cr_expect_eq(edit_distance("kitten", "SITTING"), 3);
    cr_expect_eq(edit_distance("", "abc"), 3);
    cr_expect_eq(edit_distance("abc", "ABC"), 0);
}
