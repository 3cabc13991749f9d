// Lets the compiler work out the size and kind of each type that signatures.awk found.
#include "shim/trace/signatures.h"

#include <fnmatch.h>
#include <string.h>

#include "shim/trace/prototypes.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { CLASS_POINTER = 5, CLASS_REAL = 8, CLASS_RECORD = 12, CLASS_UNION = 13 }; // of __builtin_classify_type

#define CLASS(type) __builtin_classify_type(*(type *)0)
#define IS_SIGNED(type) _Generic(*(type *)0, signed char: 1, short: 1, int: 1, long: 1, long long: 1, default: 0)
#define VALUE(type)                                                                                                    \
    sizeof(type), CLASS(type) == CLASS_POINTER                                ? KIND_POINTER                           \
                  : CLASS(type) == CLASS_REAL                                 ? KIND_FLOAT                             \
                  : CLASS(type) == CLASS_RECORD || CLASS(type) == CLASS_UNION ? KIND_RECORD                            \
                  : IS_SIGNED(type)                                           ? KIND_SIGNED                            \
                                                                              : KIND_UNSIGNED
#define NOTHING 0, KIND_NOTHING
#define POINTER sizeof(void *), KIND_POINTER
#define NEW_POINTER sizeof(void *), KIND_NEW_POINTER
#define STRING sizeof(char *), KIND_STRING
#define HIP_ERROR sizeof(hipError_t), KIND_HIP_ERROR
#define HSA_STATUS sizeof(hsa_status_t), KIND_HSA_STATUS
#define FUNCTION(name, ...) {#name, __VA_ARGS__, true},
#define PARAMETER(name, ...) {#name, __VA_ARGS__, false},

static const struct signature_row rows[] = {
#include "signatures.def"
    {.is_function = true},
};

const struct signature_row *signature_named(const char *name) {
    if (strncmp(name, "hip", 3) != 0 && strncmp(name, "hsa_", 4) != 0 && strncmp(name, "__hip", 5) != 0)
        return NULL;
    for (const struct signature_row *row = rows; row < rows + sizeof rows / sizeof *rows; row++)
        if (row->is_function && !strcmp(row->name, name))
            return row;
    return NULL;
}

bool signature_matches(const char *shell_pattern) {
    for (const struct signature_row *row = rows; row < rows + sizeof rows / sizeof *rows; row++)
        if (row->is_function && *row->name && !fnmatch(shell_pattern, row->name, FNM_CASEFOLD))
            return true;
    return false;
}

unsigned parameter_count(const struct signature_row *function) {
    unsigned count = 0;
    while (!function[1 + count].is_function)
        count++;
    return count;
}
