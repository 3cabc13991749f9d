// Parsers for sizes, counts and switches. They use no locale, since the host program may have set any.
#include "common/typed.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST = 64 };

static char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter; }

// No-break spaces come along when a value is pasted from a page.
static size_t blank_length(const char *text) {
    if (*text && strchr(" \t\r\n", *text))
        return 1;
    if (!strncmp(text, "\u00a0", 2))
        return 2;
    return strncmp(text, "\u202f", 3) ? 0 : 3;
}

// Lower case, with each blank as a space and no blank or quote at either end.
static bool normalize(const char *typed, char plain[LONGEST + 1]) {
    size_t length = 0;
    while (typed && *typed) {
        size_t blank = blank_length(typed);
        char letter = blank ? ' ' : lower(*typed);
        typed += blank ? blank : 1;
        if (!length && strchr(" '\"", letter))
            continue;
        if (length == LONGEST)
            return false;
        plain[length++] = letter;
    }
    while (length && strchr(" '\"", plain[length - 1]))
        length--;
    plain[length] = '\0';
    return true;
}

bool list_holds(const char *list, const char *separators, const char *item) {
    for (size_t wanted = strlen(item);; list++) {
        size_t length = strcspn(list, separators);
        if (length == wanted && !memcmp(list, item, length))
            return true;
        list += length;
        if (!*list)
            return false;
    }
}

bool typed_is(const char *typed, const char *words) {
    char plain[LONGEST + 1];
    return normalize(typed, plain) && list_holds(words, "|", plain);
}

bool typed_is_empty(const char *typed) { return typed_is(typed, ""); }

bool parse_switch(const char *typed, bool *on) {
    bool yes = typed_is(typed, "on|yes|y|true|enable|enabled|1");
    if (!yes && !typed_is(typed, "off|no|n|false|disable|disabled|none|0"))
        return false;
    *on = yes;
    return true;
}

static unsigned digit_value(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : 16;
}

// A separator counts only before exactly three digits, so that `1,5k` is refused and not read as `15k`.
static bool is_group_separator(const char *text) {
    return *text && strchr(",_ '", *text) && strspn(text + 1, "0123456789") == 3;
}

struct fraction {
    uint64_t numerator, denominator;
};

// Returns what follows the number, or NULL.
static const char *read_number(const char *text, struct fraction *number) {
    text += *text == '+';
    unsigned base = strncmp(text, "0x", 2) ? 10 : 16;
    text += base == 16 ? 2 : 0;
    *number = (struct fraction){0, 1};
    unsigned digits = 0;
    for (bool after_point = false;; text++) {
        if (digit_value(*text) < base) {
            digits++;
            if (__builtin_mul_overflow(number->numerator, base, &number->numerator) ||
                __builtin_add_overflow(number->numerator, digit_value(*text), &number->numerator) ||
                (after_point && __builtin_mul_overflow(number->denominator, base, &number->denominator)))
                return NULL;
        } else if (*text == '.' && base == 10 && !after_point) {
            after_point = true;
        } else if (!number->numerator || after_point || !is_group_separator(text)) {
            return digits ? text + strspn(text, " ") : NULL;
        }
    }
}

static bool scale(struct fraction number, uint64_t unit, uint64_t *result) {
    uint64_t product;
    if (__builtin_mul_overflow(number.numerator, unit, &product) || product % number.denominator)
        return false;
    *result = product / number.denominator;
    return true;
}

bool parse_count(const char *typed, uint64_t *count) {
    char plain[LONGEST + 1];
    struct fraction number;
    const char *rest = normalize(typed, plain) ? read_number(plain, &number) : NULL;
    return rest && !*rest && scale(number, 1, count);
}

bool parse_size(const char *typed, uint64_t *bytes) {
    static const char *const units[] = {"|b|byte|bytes", "k|kb|ki|kib", "m|mb|mi|mib", "g|gb|gi|gib"};
    char plain[LONGEST + 1];
    struct fraction number;
    const char *unit = normalize(typed, plain) ? read_number(plain, &number) : NULL;
    for (unsigned power = 0; unit && power < sizeof units / sizeof *units; power++)
        if (list_holds(units[power], "|", unit))
            return scale(number, UINT64_C(1) << (10 * power), bytes);
    return false;
}

static unsigned least(unsigned left, unsigned right) { return left < right ? left : right; }

unsigned edit_distance(const char *left, const char *right) {
    unsigned columns = strnlen(right, LONGEST), row[LONGEST + 1];
    for (unsigned column = 0; column <= LONGEST; column++)
        row[column] = column;
    for (unsigned line = 0; line < LONGEST && left[line]; line++) {
        unsigned diagonal = row[0]++;
        for (unsigned column = 1; column <= columns; column++) {
            unsigned replaced = diagonal + (lower(left[line]) != lower(right[column - 1]));
            diagonal = row[column];
            row[column] = least(replaced, least(row[column], row[column - 1]) + 1);
        }
    }
    return row[columns];
}

static bool starts_with_any_case(const char *text, const char *prefix) {
    while (*prefix && lower(*text) == lower(*prefix))
        text++, prefix++;
    return !*prefix;
}

void find_misspelt_settings(const char *prefix, const char *const *known, size_t known_count,
                            void (*found)(const char *name, const char *nearest)) {
    for (char **entry = environ; entry && *entry; entry++) {
        if (!starts_with_any_case(*entry, prefix))
            continue;
        char name[LONGEST + 1];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        const char *nearest = known[0];
        for (size_t index = 1; index < known_count; index++)
            if (edit_distance(name, known[index]) < edit_distance(name, nearest))
                nearest = known[index];
        if (strcmp(name, nearest) != 0)
            found(name, nearest);
    }
}
