/* The instruction set library behind a text interface, for the comparisons with LLVM.
 *
 *     tool TARGET WAVE_SIZE < lines of hexadecimal bytes
 *
 * Each line is answered by "-" if it does not decode, else by tab-separated columns: size, text, the bytes that the
 * decoded instruction encodes to, and the bytes (or "!" and the refusal) when encoded from its fields alone.
 *
 *     tool TARGET WAVE_SIZE hazards|hazards-xnack < lines of hexadecimal bytes
 *
 * takes each line for straight-line code, and answers with the first rule that it breaks (or nothing), then a column
 * for each instruction of the mended code. With `list` instead, it answers with a column for each instruction.
 *
 * With `accesses`, the columns are the gate's objection to an instruction (or nothing), the registers that it reads,
 * those that it writes, its counters by their names before gfx12, and whether it transfers control. */
#include "emu/isa/hazard.h"
#include "emu/program/modelled.h"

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

static void describe(const struct isa_target *target, unsigned wave_size, const uint8_t *bytes, size_t size) {
    char text[ISA_TEXT_BYTES];
    struct isa_inst inst;
    if (!isa_decode(target, wave_size, bytes, size, &inst)) {
        putchar('-');
        return;
    }
    printf("%u\t%s", inst.size, isa_print(&inst, text));
    print_encoded(&inst);
    inst.size = 0; /* or the encoder would return the decoded bytes again */
    print_encoded(&inst);
}

static void mend(const struct isa_target *target, unsigned wave_size, const uint8_t *bytes, size_t size, bool xnack) {
    char text[ISA_TEXT_BYTES];
    struct isa_inst inst, remedies[HAZARD_MAX_REMEDIES];
    struct hazard_state checked = {0}, mended = {0};
    const char *broken = NULL;
    for (size_t at = 0; at < size && !broken; at += inst.size) {
        broken =
            isa_decode(target, wave_size, bytes + at, size - at, &inst) ? hazard_step(&checked, &inst, xnack) : "?";
        if (isa_is(&inst, ISA_BRANCH | ISA_END) && !isa_is(&inst, ISA_CONDITIONAL))
            checked = (struct hazard_state){0};
    }
    printf("%s", broken ? broken : "");
    for (size_t at = 0; isa_decode(target, wave_size, bytes + at, size - at, &inst); at += inst.size) {
        unsigned count = hazard_remedies(hazard_mend(&mended, &inst, xnack), &inst, remedies);
        for (unsigned i = 0; i < count; i++)
            printf("\t%s", isa_complete(&remedies[i], NULL) ? isa_print(&remedies[i], text) : "?");
        printf("\t%s", isa_print(&inst, text));
    }
}

static void list(const struct isa_target *target, unsigned wave_size, const uint8_t *bytes, size_t size) {
    char text[ISA_TEXT_BYTES];
    struct isa_inst inst;
    for (size_t at = 0; isa_decode(target, wave_size, bytes + at, size - at, &inst); at += inst.size)
        printf("%s%s", at ? "\t" : "", isa_print(&inst, text));
}

static void print_registers(const struct isa_regs *set) {
    putchar('\t');
    for (unsigned reg = 0; reg < ISA_REGS; reg++)
        if (isa_regs_has(set, reg))
            printf(" %u", reg);
}

static void list_accesses(const struct isa_target *target, unsigned wave_size, const uint8_t *bytes, size_t size) {
    enum { VM = 1 << ISA_CNT_LOAD | 1 << ISA_CNT_STORE, LGKM = 1 << ISA_CNT_DS | 1 << ISA_CNT_KM };
    struct isa_inst inst;
    struct isa_regs reads, writes;
    if (!isa_decode(target, wave_size, bytes, size, &inst))
        return;
    isa_registers(&inst, &reads, &writes);
    printf("%s", objection_to_instruction(&inst, &(struct isa_kernel_setup){0}, true) ?: "");
    print_registers(&reads);
    print_registers(&writes);
    printf("%s\t%s %s\t%s", mode_bits_set_by(&inst) ? " MODE" : "", isa_counters(&inst) & VM ? "vm" : "",
           isa_counters(&inst) & LGKM ? "lgkm" : "",
           isa_is(&inst, ISA_BRANCH | ISA_INDIRECT | ISA_END) ? "transfers" : "");
}

int main(int count, char **arguments) {
    const struct isa_target *target = count >= 3 ? isa_target_named(arguments[1]) : NULL;
    if (!target)
        return 2;
    unsigned wave_size = strtoul(arguments[2], NULL, 10);
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0; putchar('\n')) {
        size_t size = strlen(line) / 2;
        uint8_t *bytes = (uint8_t *)line;
        for (size_t i = 0; i < size; i++)
            bytes[i] = strtoul((char[]){line[2 * i], line[2 * i + 1], 0}, NULL, 16);
        if (count == 3)
            describe(target, wave_size, bytes, size);
        else if (strcmp(arguments[3], "accesses") == 0)
            list_accesses(target, wave_size, bytes, size);
        else if (strcmp(arguments[3], "list") == 0)
            list(target, wave_size, bytes, size);
        else
            mend(target, wave_size, bytes, size, strcmp(arguments[3], "hazards-xnack") == 0);
    }
    free(line);
    return 0;
}
