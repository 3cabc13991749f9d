// Holds the manual and the companion against the table of settings. It runs in the project's top folder.
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/shim_settings.h"

// The text from `start` up to the next `end`, or NULL.
static char *between(const char *text, const char *start, const char *end) {
    const char *first = strstr(text, start), *last = first ? strstr(first + strlen(start), end) : NULL;
    return last ? strndup(first, last - first) : NULL;
}

static char *section(const char *path, const char *start, const char *end) {
    char *text = NULL;
    FILE *file = fopen(path, "r");
    cr_assert(file && getdelim(&text, &(size_t){0}, '\0', file) > 0, "cannot read %s", path);
    fclose(file);
    char *found = between(text, start, end);
    cr_assert(found, "%s lacks %s", path, start);
    free(text);
    return found;
}

static unsigned occurrences(const char *text, const char *part) {
    unsigned count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

// The number of values in backquotes that the setting takes and spells as `wanted`.
static unsigned shown(const struct setting *row, const char *text, const char *wanted) {
    unsigned count = 0;
    for (char typed[64], storage[SETTING_TEXT_BYTES]; sscanf(text, "%*[^`]`%63[^`]", typed) == 1;) {
        struct settings values = {0};
        count += setting_read(row, typed, &values) && !strcmp(setting_spell(row, &values, storage), wanted);
        text = strchr(strchr(text, '`') + 1, '`') + 1;
    }
    return count;
}

Test(manual, the_table_of_settings_has_each_name_default_word_and_limit) {
    char *table = section("LD_PRELOAD.md", "| Setting | Default |", "|\n\n"), text[80], initial[80];
    unsigned count = 0;
    for (const struct setting *row = shim_settings; row->name; row++, count++) {
        char line[1024];
        snprintf(text, sizeof text, "\n| `%s` |", row->name);
        cr_assert(strstr(table, text), "LD_PRELOAD.md lacks %s", row->name);
        sscanf(strstr(table, text) + strlen(text), "%1023[^\n]", line);
        sscanf(line, "%79[^|]", initial);
        if (!row->initial)
            cr_expect(!strchr(initial, '`'), "%s has no default", row->name);
        else if (row->kind != SETTING_SIZE) // the default of a size depends on the chip
            cr_expect_eq(shown(row, initial, row->initial), 1, "%s is %s by default", row->name, row->initial);
        for (const struct setting_word *word = row->words; row->kind == SETTING_CHOICE && word->spellings; word++) {
            sscanf(word->spellings, "%79[^|]", text);
            cr_expect(shown(row, line, text), "%s takes %s", row->name, text);
        }
        const char *limit = strstr(line, "up to ");
        struct settings values = {0};
        char storage[SETTING_TEXT_BYTES];
        if (limit && sscanf(limit + strspn(limit, "upto `"), "%79[0-9KMG]", text) == 1)
            cr_expect(setting_read(row, text, &values) &&
                          strtoull(setting_spell(row, &values, storage), NULL, 10) == row->most,
                      "%s does not end at %s", row->name, text);
    }
    cr_expect_eq(occurrences(table, "\n| `"), count, "LD_PRELOAD.md has a setting that does not exist");
    free(table);
}

Test(manual, the_man_page_gives_each_option_with_its_setting) {
    char *run = section("cli/rocshim.1", ".SH RUN", ".SH "), text[80];
    unsigned count = 0;
    for (const struct setting *row = shim_settings; row->name; row++) {
        if (!row->flag.name)
            continue;
        count++;
        snprintf(text, sizeof text, ".BI \\-\\-%s \" %s\"", row->flag.name, row->flag.operand);
        char *paragraph = between(run, text, "P\n"); // up to .TP or .PP
        snprintf(text, sizeof text, "(%s)", row->name);
        cr_expect(paragraph && strstr(paragraph, text), "rocshim.1 lacks --%s %s", row->flag.name, text);
        free(paragraph);
    }
    cr_expect_eq(occurrences(run, "(ROCSHIM_"), count, "rocshim.1 has an option that does not exist");
    free(run);
}

Test(manual, the_companion_knows_each_way_to_silence_the_log) {
    char *words = section("python/rocshim_companion/shim.py", "LOG_OFF = \"", "\"");
    cr_expect_str_eq(strchr(words, '"') + 1, setting_named(shim_settings, "ROCSHIM_LOG")->words->spellings);
    free(words);
}
