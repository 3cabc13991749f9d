// Words, sizes and counts. Nothing here depends on the locale, since the host program may have set any.
#include "common/typed.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 64 };
#define DIGITS "0123456789"
#define AROUND " \t\r\n'\""

// Lower case, with no blank or quote at either end. A no-break space comes along when a value is pasted from a page.
static bool normalize(const char *typed, char plain[LONGEST + 1]) {
    size_t length = 0;
    for (; typed && *typed && length < LONGEST; typed++) {
        size_t more = !strncmp(typed, "\u00a0", 2) ? 1 : !strncmp(typed, "\u202f", 3) ? 2 : 0;
        plain[length] = (char)(more ? ' ' : *typed >= 'A' && *typed <= 'Z' ? *typed - 'A' + 'a' : *typed);
        length += length || !strchr(AROUND, plain[0]);
        typed += more;
    }
    while (length && strchr(AROUND, plain[length - 1]))
        length--;
    plain[length] = '\0';
    return !typed || !*typed;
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

// Each of `suffixes`, which end in NULL, stands for 1024 times the one before.
static bool parse_number(const char *typed, const char *const *suffixes, uint64_t *result) {
    char plain[LONGEST + 1], *rest;
    char *text = normalize(typed, plain) ? plain + (*plain == '+') : NULL;
    if (!text || !strspn(text + (*text == '.'), DIGITS))
        return false;
    // A separator counts only before exactly three digits, so that `1,5k` is refused and not read as `15k`.
    for (rest = text + strspn(text, DIGITS); *text != '0' && strspn(rest, ",_ '") == 1 && strspn(rest + 1, DIGITS) == 3;
         rest += 3)
        memmove(rest, rest + 1, strlen(rest));
    int base = strncmp(text, "0x", 2) ? 10 : 16, saved_errno = errno;
    errno = 0;
    unsigned __int128 number = strtoull(text, &rest, base), divisor = 1;
    bool fits = errno != ERANGE;
    errno = saved_errno;
    if (*rest == '.' && base == 10)
        for (rest++; strspn(rest, DIGITS) && (number | divisor) <= UINT64_MAX; divisor *= 10)
            number = number * 10 + (*rest++ - '0');
    for (rest += strspn(rest, " \t"); *suffixes && !list_holds(*suffixes, "|", rest); suffixes++)
        number *= 1024;
    if (!fits || !*suffixes || number % divisor || number / divisor > UINT64_MAX)
        return false;
    *result = number / divisor;
    return true;
}

bool parse_count(const char *typed, uint64_t *count) { return parse_number(typed, (const char *[]){"", NULL}, count); }

bool parse_size(const char *typed, uint64_t *bytes) {
    static const char *const suffixes[] = {"|b|byte|bytes", "k|kb|ki|kib", "m|mb|mi|mib", "g|gb|gi|gib", NULL};
    return parse_number(typed, suffixes, bytes);
}
