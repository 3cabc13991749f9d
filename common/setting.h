// A setting is a row of a table: an environment variable, what it takes, its default and the field that it fills.
// Tables end in a row with no name. `values` is the struct that a table's offsets point into.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum setting_kind {
    SETTING_CHOICE, // one of its words
    SETTING_SIZE,   // bytes from `least` to `most`, or one of its words
    SETTING_COUNT,  // the same with no unit
    SETTING_TEXT,   // a string, without the blanks and quotes around it; NULL when unset
    SETTING_PATH,   // the same, made an absolute pattern for common/output.h; NULL too when `off`
};

// Spellings of one value, separated by `|`. The first is the one that is reported. A list ends in {0}.
struct setting_word {
    const char *spellings;
    uint64_t value;
};
#define SETTING_WORDS(...) ((const struct setting_word[]){__VA_ARGS__, {0}})
#define SETTING_UNCHANGED UINT64_MAX // the value of a word that asks for the default
extern const struct setting_word switch_words[];

#define SETTING_FIELD(type, member) .offset = offsetof(type, member), .width = sizeof(((type *)0)->member)

struct setting {
    const char *name;
    enum setting_kind kind;
    size_t offset, width;
    const char *initial;  // the default, as a user would type it; NULL leaves the field as it is
    const char *expected; // for the message about a bad value
    uint64_t least, most;
    const struct setting_word *words;
    struct {
        const char *name, *operand, *help;
    } flag; // the option of `rocshim run` that sets it, if any
};

const struct setting *setting_named(const struct setting *table, const char *name);
void settings_set_defaults(const struct setting *table, void *values);

// False for a value that the setting does not take. Such a value, an empty one or NULL leaves the field alone.
bool setting_read(const struct setting *setting, const char *typed, void *values);

// Whether the field is a string; otherwise it is an unsigned number.
static inline bool setting_is_string(const struct setting *setting) { return setting->kind >= SETTING_TEXT; }

// The value in one canonical spelling, which may lie in `storage`: a word, decimal digits, or the string.
enum { SETTING_TEXT_BYTES = 24 };
const char *setting_spell(const struct setting *setting, const void *values, char storage[SETTING_TEXT_BYTES]);

// Calls `found` for each environment variable that starts as the table's names do, in any case, and is none of them.
void settings_find_misspelt(const struct setting *table, void (*found)(const char *name, const char *nearest));
