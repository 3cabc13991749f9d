// Values as people type them. Case, surrounding blanks and surrounding quotes never matter. A parser that returns
// false leaves its result alone.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A whole number of bytes: `98304`, `98,304`, `0x18000`, `96k`, `96 KiB`, `0.5MB`. K, M and G are powers of 1024.
bool parse_size(const char *typed, uint64_t *bytes);

// A whole number with no unit: `4`, `+4`, `0x10`, `1_000`.
bool parse_count(const char *typed, uint64_t *count);

// `on`, `yes`, `true`, `enabled` or `1`; `off`, `no`, `false`, `disabled`, `none` or `0`.
bool parse_switch(const char *typed, bool *on);

// Whether `typed` is one of `words`, which are lower case and separated by `|`.
bool typed_is(const char *typed, const char *words);

// Whether `typed` is NULL or holds nothing but blanks and quotes.
bool typed_is_empty(const char *typed);

// Whether `item` is exactly one of the entries of `list`.
bool list_holds(const char *list, const char *separators, const char *item);

// The number of single-character edits between two names, ignoring case. Only their first 64 characters count.
unsigned edit_distance(const char *left, const char *right);

// Calls `found` for each environment variable that starts with `prefix`, in any case, and is not one of `known`.
void find_misspelt_settings(const char *prefix, const char *const *known, size_t known_count,
                            void (*found)(const char *name, const char *nearest));
