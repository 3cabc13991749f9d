// Levenshtein's distance, one row at a time.
#include "common/spelling.h"

#include <string.h>

enum { LONGEST = 64 };

static char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter; }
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
