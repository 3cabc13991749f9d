/* The instruction set library behind a text interface, for the comparisons with LLVM.
 *
 *     tool TARGET WAVE_SIZE < lines of hexadecimal bytes
 *
 * Each line is answered by "-" if it does not decode, else by tab-separated columns: size, text, the bytes that the
 * decoded instruction encodes to, and the bytes (or "!" and the refusal) when encoded from its fields alone. */
#include "isa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_encoded(const struct isa_inst *inst) {
    uint8_t bytes[ISA_MAX_BYTES];
    const char *why;
    size_t size = isa_encode(inst, bytes, &why);
    printf("\t%s%s", size ? "" : "!", size ? "" : why);
    for (size_t i = 0; i < size; i++)
        printf("%02x", bytes[i]);
}

int main(int count, char **arguments) {
    const struct isa_target *target = count == 3 ? isa_target_named(arguments[1]) : NULL;
    if (!target)
        return 2;
    char line[256], text[ISA_TEXT_BYTES];
    while (fgets(line, sizeof line, stdin)) {
        uint8_t bytes[sizeof line / 2];
        size_t size = strlen(line) / 2;
        for (size_t i = 0; i < size; i++)
            bytes[i] = strtoul((char[]){line[2 * i], line[2 * i + 1], 0}, NULL, 16);
        struct isa_inst inst;
        if (!isa_decode(target, strtoul(arguments[2], NULL, 10), bytes, size, &inst)) {
            puts("-");
            continue;
        }
        printf("%u\t%s", inst.size, isa_print(&inst, text));
        print_encoded(&inst);
        memset(inst.words, 0, sizeof inst.words);
        inst.size = 0;
        print_encoded(&inst);
        putchar('\n');
    }
    return 0;
}
