// The signature table: a row for each function, followed by a row for each of its parameters.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum value_kind {
    KIND_NOTHING,
    KIND_SIGNED,
    KIND_UNSIGNED,
    KIND_FLOAT,
    KIND_RECORD, // of integers and pointers
    KIND_POINTER,
    KIND_NEW_POINTER, // receives an address
    KIND_STRING,
    KIND_HIP_ERROR,
    KIND_HSA_STATUS,
};

// It holds no pointer, so the table costs nothing until it is read.
struct signature_row {
    char name[60];
    uint16_t size;
    uint8_t kind; // for a function, of its result
    bool is_function;
};

// NULL for a name that is no HIP or HSA function.
const struct signature_row *signature_named(const char *name);
bool signature_matches(const char *shell_pattern); // in any case
unsigned parameter_count(const struct signature_row *function);
