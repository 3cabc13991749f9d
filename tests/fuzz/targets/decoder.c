// Machine code for any target: each instruction must encode as itself, and padded code must pass the hazard check.
#include "emu/isa/hazard.h"
#include "tests/fuzz/fuzz.h"

static void try_encoding(const struct isa_inst *inst, const uint8_t *original) {
    uint8_t bytes[ISA_MAX_BYTES];
    char text[ISA_TEXT_BYTES], again[ISA_TEXT_BYTES];
    assert(isa_encode(inst, bytes, NULL) == inst->size && !memcmp(bytes, original, inst->size));
    struct isa_inst rebuilt = *inst;
    rebuilt.size = 0;
    if (isa_encode(&rebuilt, bytes, NULL)) {
        assert(isa_decode(inst->target, inst->wave_size, bytes, sizeof bytes, &rebuilt) == inst->size);
        assert(!strcmp(isa_print(inst, text), isa_print(&rebuilt, again)));
    }
    struct isa_regs reads, writes;
    uint8_t counts[ISA_COUNTERS];
    isa_registers(inst, &reads, &writes);
    isa_wait_counts(inst, counts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4)
        return 0;
    const struct isa_target *target = &isa_targets[data[0] % isa_target_count];
    unsigned wave_size = isa_is_cdna(target) || data[1] & 1 ? 64 : 32;
    struct hazard_state mended = {0}, checked = {0};
    struct isa_inst inst, remedies[HAZARD_MAX_REMEDIES];
    for (size_t at = 4; at < size; at += inst.size ? inst.size : 4) {
        if (!isa_decode(target, wave_size, data + at, size - at, &inst))
            continue;
        try_encoding(&inst, data + at);
        unsigned count = hazard_remedies(hazard_mend(&mended, &inst, true), &inst, remedies);
        for (unsigned index = 0; index < count; index++)
            assert(isa_complete(&remedies[index], NULL) && !hazard_step(&checked, &remedies[index], true));
        assert(!hazard_step(&checked, &inst, true));
    }
    return 0;
}
