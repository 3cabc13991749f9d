// HSA_CU_MASK, from the numbers of the visible GPUs to those of their cards.
//
//     ROCR_VISIBLE_DEVICES=1,2 on two cards:    0:0-15; 1:0xff    becomes    1:0-15;0:0xff;
//
// A set is a list of GPUs, a colon and a list of compute units, which is left for ROCr to read. Like ROCr, this stops
// at the first set that is bad, that repeats a GPU or that lies wholly past the last.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shim/gpus/handles.h"
#include "shim/log.h"

static bool take_number(char **text, unsigned long *number) {
    bool is_number = isdigit((unsigned char)**text);
    *number = strtoul(*text, text, 10);
    return is_number;
}

// Gives the units of one set to its GPUs. ROCr accepts the index just past the last GPU.
static bool read_set(char *set, unsigned count, const char *units[MOST_CHIPS + 1]) {
    bool is_named[MOST_CHIPS + 1] = {0}, names_any = false;
    for (bool goes_on = true; goes_on; goes_on = *set++ == ',') {
        unsigned long first, last;
        if (!take_number(&set, &first))
            return false;
        last = first;
        bool is_range = *set == '-';
        set += is_range;
        if (is_range && !take_number(&set, &last))
            return false;
        if (last < first || (*set != ',' && *set != ':'))
            return false;
        for (unsigned long index = first; index <= last && index <= count; index++) {
            if (is_named[index] || units[index])
                return false;
            names_any = is_named[index] = true;
        }
    }
    for (unsigned index = 0; index <= count; index++)
        units[index] = is_named[index] ? set : units[index];
    return names_any;
}

// A card has one mask: that of the first of its GPUs to have one.
static void drop_further_masks(const struct gpu *const *visible, unsigned count, const char **units) {
    for (unsigned first = 0; first < count; first++)
        for (unsigned further = first + 1; units[first] && further < count; further++) {
            if (!units[further] || visible[further]->chip != visible[first]->chip)
                continue;
            if (strcasecmp(units[first], units[further]) != 0)
                log_warn("HSA_CU_MASK has different masks for its GPUs %u and %u, which share a card; both get %s",
                         first, further, units[first]);
            units[further] = NULL;
        }
}

void renumber_cu_masks(const char *masks, const struct gpu *const *visible, unsigned count, struct text *renumbered) {
    struct text packed = {0};
    for (; *masks; masks++)
        text_append(&packed, masks, !isspace((unsigned char)*masks));
    const char *units[MOST_CHIPS + 1] = {0};
    char *rest = packed.truncated ? NULL : packed.data;
    while (rest && read_set(strsep(&rest, ";"), count, units))
        continue;
    drop_further_masks(visible, count, units);
    // In their first order, since ROCr stops at a bad list of units.
    for (size_t offset = 0; offset < packed.length; offset++)
        for (unsigned index = 0; index < count; index++)
            if (units[index] == packed.data + offset)
                text_printf(renumbered, "%u:%s;", visible[index]->chip->index, units[index]);
    text_free(&packed);
}
