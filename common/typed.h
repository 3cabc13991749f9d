// Values as people type them. Case, surrounding blanks and surrounding quotes never matter. A parser that returns
// false leaves its result alone.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ON_WORDS "on|yes|y|true|enable|enabled|1"
#define OFF_WORDS "off|no|n|false|disable|disabled|none|0"

// A whole number of bytes: `98304`, `98,304`, `0x18000`, `96k`, `96 KiB`, `0.5MB`. K, M and G are powers of 1024.
bool parse_size(const char *typed, uint64_t *bytes);

// A whole number with no unit: `4`, `+4`, `0x10`, `1_000`.
bool parse_count(const char *typed, uint64_t *count);

// Whether `typed` is one of `words`, which are lower case and separated by `|`. NULL counts as empty.
bool typed_is(const char *typed, const char *words);

// Whether `item` is exactly one of the entries of `list`.
bool list_holds(const char *list, const char *separators, const char *item);
