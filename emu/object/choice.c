// HIP takes the first entry for the GPU's own chip, or else for its generic target, or else compiles one of SPIR-V. An
// entry that names sramecc or xnack counts only on a GPU in that mode. Where HIP finds none, the shim takes a
// sibling's.
#include "emu/object/choice.h"

#include "emu/object/object.h"

enum fit { UNFIT, RETARGETED, SPIRV, GENERIC, OWN };

// Bit N of a mode says whether feature N is on. In an ELF header, each has two bits: 2 is off, and 3 is on.
static const struct {
    const char *marks[2];
    unsigned flags_shift;
} features[] = {{{":sramecc-", ":sramecc+"}, 10}, {{":xnack-", ":xnack+"}, 8}};
enum { FEATURES = sizeof features / sizeof *features };

static bool admits(const char *id, unsigned mode) {
    for (unsigned feature = 0; feature < FEATURES; feature++)
        if (strstr(id, features[feature].marks[!(mode >> feature & 1)]))
            return false;
    return true;
}

static enum fit fit_of(const struct choice *choice, const char *id) {
    const char *name = strstr(id, "gfx");
    const struct isa_target *chip = isa_target_named(choice->gpu), *code = name ? isa_target_named(name) : NULL;
    if (strstr(id, "amdgcnspirv"))
        return SPIRV;
    if (!chip || !code)
        return UNFIT;
    if (isa_target_runs(chip, code))
        return code == chip ? OWN : GENERIC;
    return choice->may_retarget && code == isa_sibling_of(chip) ? RETARGETED : UNFIT;
}

void choice_offer(struct choice *choice, unsigned entry, const char *id) {
    enum fit fit = choice->gpu ? fit_of(choice, id) : UNFIT;
    for (unsigned mode = 0; mode < FEATURE_MODES; mode++) {
        if (fit > choice->best[mode].fit && admits(choice->gpu, mode) && admits(id, mode)) {
            choice->best[mode].fit = fit;
            choice->best[mode].entry = entry;
        }
    }
}

bool is_chosen(const struct choice *choice, unsigned entry) {
    for (unsigned mode = 0; mode < FEATURE_MODES; mode++)
        if (choice->best[mode].fit && choice->best[mode].entry == entry)
            return true;
    return !choice->gpu;
}

bool chooses_sibling(const struct choice *choice) {
    for (unsigned mode = 0; mode < FEATURE_MODES; mode++)
        if (choice->best[mode].fit == RETARGETED)
            return true;
    return false;
}

bool chooses_any(const struct choice *choice) {
    for (unsigned mode = 0; mode < FEATURE_MODES; mode++)
        if (choice->best[mode].fit)
            return true;
    return false;
}

bool emu_code_suits(const char *gpu, const char *id) {
    struct choice choice = {gpu, .may_retarget = false};
    choice_offer(&choice, 0, id);
    return is_chosen(&choice, 0);
}

void name_by_header(const Elf64_Ehdr *header, char *id, size_t size) {
    const struct isa_target *code = isa_target_for_mach(header->e_flags & ELF_MACH_MASK);
    const char *marks[FEATURES];
    for (unsigned feature = 0; feature < FEATURES; feature++) {
        unsigned bits = header->e_flags >> features[feature].flags_shift & 3;
        marks[feature] = bits >= 2 ? features[feature].marks[bits - 2] : "";
    }
    snprintf(id, size, "%s%s%s", code ? code->name : "", marks[0], marks[1]);
}
