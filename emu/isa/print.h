/* What the parts of the printer share. */
#pragma once

#include "emu/isa/tables.h"

struct printer {
    const struct isa_inst *inst;
    char *text;
    size_t length;
    unsigned operands;
};

void print_text(struct printer *printer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The space or comma before the next operand. */
void print_separator(struct printer *printer);
/* Prints nothing for an absent operand. */
void print_operand(struct printer *printer, const struct isa_operand *operand);
/* " name", where it is set. */
void print_flag(struct printer *printer, bool set, const char *name);
/* " name:value", where that is not 0. */
void print_number(struct printer *printer, const char *name, int value);

void print_scalar(struct printer *printer);
void print_vector(struct printer *printer);
void print_memory(struct printer *printer);
