/* Reads a list of chips. A generic target names code, so it is none. */
#include "emu/isa/chip_list.h"

#include <string.h>
#include <strings.h>

#include "common/text.h"

#define SEPARATORS ",; \t\r\n\"'"

static const struct isa_target *chip_named(const char *name, size_t length, struct text *problem) {
    enum { LONGEST_SHOWN = 100 };
    const struct isa_target *end = isa_targets + isa_target_count;
    for (const struct isa_target *chip = isa_targets; chip < end; chip++)
        if (!(chip->features & ISA_IS_GENERIC) && strlen(chip->name) == length &&
            !strncasecmp(chip->name, name, length))
            return chip;
    text_printf(problem, "\"%.*s\" is not one of", length < LONGEST_SHOWN ? (int)length : LONGEST_SHOWN, name);
    for (const struct isa_target *chip = isa_targets; chip < end; chip++)
        if (!(chip->features & ISA_IS_GENERIC))
            text_printf(problem, "%s %s", chip == isa_targets ? "" : ",", chip->name);
    return NULL;
}

struct isa_chip_list isa_chip_list(const char *typed) {
    struct isa_chip_list list = {0};
    struct text problem = text_in(list.problem, sizeof list.problem);
    while (!problem.length && (*(typed += strspn(typed, SEPARATORS)) || !list.count)) {
        size_t length = strcspn(typed, SEPARATORS);
        if (list.count == ISA_MOST_LISTED)
            text_printf(&problem, "more than %d GPUs are named, and it takes up to %d", ISA_MOST_LISTED,
                        ISA_MOST_LISTED);
        else
            list.chips[list.count++] = chip_named(typed, length, &problem);
        typed += length;
    }
    if (problem.length)
        list.count = 0;
    return list;
}
