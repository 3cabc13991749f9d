// Reads and spells the rows of a table of settings. A number's field holds its low bytes, as on any x86-64.
#include "common/setting.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/output.h"
#include "common/spelling.h"
#include "common/typed.h"

const struct setting_word switch_words[] = {{ON_WORDS, true}, {OFF_WORDS, false}, {0}};

const struct setting *setting_named(const struct setting *table, const char *name) {
    while (table->name && strcmp(name, table->name) != 0)
        table++;
    return table->name ? table : NULL;
}

void settings_set_defaults(const struct setting *table, void *values) {
    for (; table->name; table++)
        setting_read(table, table->initial, values);
}

static bool read_number(const struct setting *setting, const char *typed, void *field) {
    uint64_t number;
    if (setting->kind != SETTING_CHOICE && (setting->kind == SETTING_SIZE ? parse_size : parse_count)(typed, &number)) {
        bool in_range = number >= setting->least && number <= setting->most;
        if (in_range)
            memcpy(field, &number, setting->width);
        return in_range;
    }
    for (const struct setting_word *word = setting->words; word && word->spellings; word++)
        if (typed_is(typed, word->spellings)) {
            if (word->value != SETTING_UNCHANGED)
                memcpy(field, &word->value, setting->width);
            return true;
        }
    return false;
}

// A file of settings can bring along a carriage return, blanks, or quotes around the value.
static char *trimmed(const char *typed) {
    static const char blanks[] = " \t\r\n";
    typed += strspn(typed, blanks);
    size_t length = strlen(typed);
    while (length && strchr(blanks, typed[length - 1]))
        length--;
    size_t quotes = length > 1 && strchr("'\"", typed[0]) && typed[length - 1] == typed[0];
    return strndup(typed + quotes, length - 2 * quotes);
}

// The path is made absolute now, since the program may change its folder before anything is written.
static char *absolute_pattern(const char *typed) {
    char folder[PATH_MAX], *given = trimmed(typed);
    if (!given)
        return NULL;
    struct text path = {0};
    const char *home = strncmp(given, "~/", 2) ? NULL : getenv("HOME");
    const char *base = home ? home : given[0] == '/' ? NULL : getcwd(folder, sizeof folder);
    output_quote_path(&path, base ? base : "");
    text_printf(&path, "%s%s", base ? "/" : "", home ? given + 2 : given);
    free(given);
    if (path.truncated)
        text_free(&path);
    return path.data;
}

bool setting_read(const struct setting *setting, const char *typed, void *values) {
    void *field = (char *)values + setting->offset;
    if (!typed || typed_is(typed, ""))
        return true;
    if (!setting_is_string(setting))
        return read_number(setting, typed, field);
    if (setting->kind == SETTING_PATH && typed_is(typed, OFF_WORDS)) {
        *(char **)field = NULL;
        return true;
    }
    if (setting->kind == SETTING_PATH && typed_is(typed, "stdout|stderr"))
        typed = typed_is(typed, "stdout") ? "/dev/stdout" : "/dev/stderr";
    char *string = setting->kind == SETTING_PATH ? absolute_pattern(typed) : trimmed(typed);
    if (string)
        *(char **)field = string;
    return string;
}

const char *setting_spell(const struct setting *setting, const void *values, char storage[SETTING_TEXT_BYTES]) {
    const void *field = (const char *)values + setting->offset;
    if (setting_is_string(setting))
        return *(char *const *)field ? *(char *const *)field : "";
    uint64_t number = 0;
    memcpy(&number, field, setting->width);
    snprintf(storage, SETTING_TEXT_BYTES, "%" PRIu64, number);
    for (const struct setting_word *word = setting->words; word && word->spellings; word++)
        if (word->value == number)
            snprintf(storage, SETTING_TEXT_BYTES, "%.*s", (int)strcspn(word->spellings, "|"), word->spellings);
    return storage;
}

void settings_find_misspelt(const struct setting *table, void (*found)(const char *name, const char *nearest)) {
    int prefix_length = (int)strcspn(table->name, "_") + 1;
    char prefix[16], start[sizeof prefix], name[65];
    snprintf(prefix, sizeof prefix, "%.*s", prefix_length, table->name);
    for (char **entry = environ; entry && *entry; entry++) {
        snprintf(start, sizeof start, "%.*s", prefix_length, *entry);
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (edit_distance(start, prefix) || setting_named(table, name))
            continue;
        const char *nearest = table->name;
        for (const struct setting *setting = table; setting->name; setting++)
            if (edit_distance(name, setting->name) < edit_distance(name, nearest))
                nearest = setting->name;
        found(name, nearest);
    }
}
