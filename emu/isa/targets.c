/* The chips and generic targets, one row each. The rewriter, the shim and the simulator have no other such table. */
#include "isa.h"

#include <string.h>

#define CDNA2 (ISA_HAS_AGPRS | ISA_HAS_XNACK | ISA_HAS_SRAMECC | ISA_HAS_PACKED_IDS | ISA_HAS_PRELOAD)
#define CDNA3 (CDNA2 | ISA_HAS_FLAT_SCRATCH)
#define RDNA2 ISA_HAS_WAVE32
#define RDNA3 (RDNA2 | ISA_HAS_PACKED_IDS | ISA_HAS_FLAT_SCRATCH)
#define RDNA4 (RDNA3 | ISA_HAS_TTMP_IDS)
#define PADDED ISA_HAS_USER_SGPR_PADDING
#define XF32 ISA_HAS_XF32
#define APU ISA_IS_APU
#define FAST_APU (APU | ISA_HAS_FAST_POINT_SAMPLES)
#define GENERIC ISA_IS_GENERIC

/* LDS and its granule; SGPRs, VGPRs, a SIMD's VGPRs and their granule; waves per SIMD; SIMDs per CU. */
#define CDNA_CU 64 * 1024, 512, 102, 512, 512, 8, 8, 4
#define CDNA4_CU 160 * 1024, 1280, 102, 512, 512, 8, 8, 4
#define RDNA_CU 64 * 1024, 512, 106, 256, 1024, 16, 16, 2
#define RDNA_LARGE_CU 64 * 1024, 512, 106, 256, 1536, 24, 16, 2

// clang-format off
const struct isa_target isa_targets[] = {
    /* name     mach  generic version   generation  features        CU         dies, CUs  product */
    {"gfx90a",  0x3f, 0,    9,  0, 10, ISA_GFX90A, CDNA2,          CDNA_CU,       1, 110, {0x740f, 141, 8,  6}},
    {"gfx942",  0x4c, 0x5f, 9,  4, 2,  ISA_GFX942, CDNA3 | XF32,   CDNA_CU,       8, 304, {0x74a1, 141, 32, 0}},
    {"gfx950",  0x4f, 0x5f, 9,  5, 0,  ISA_GFX950, CDNA3,          CDNA4_CU,      8, 256, {0x75a0, 141, 32, 0}},
    {"gfx1030", 0x36, 0x53, 10, 3, 0,  ISA_GFX10,  RDNA2,          RDNA_CU,       1, 80,  {0x73bf, 143, 4,  0}},
    {"gfx1031", 0x37, 0x53, 10, 3, 1,  ISA_GFX10,  RDNA2,          RDNA_CU,       1, 40,  {0x73df, 143, 2,  0}},
    {"gfx1032", 0x38, 0x53, 10, 3, 2,  ISA_GFX10,  RDNA2,          RDNA_CU,       1, 32,  {0x73ff, 143, 2,  0}},
    {"gfx1033", 0x39, 0x53, 10, 3, 3,  ISA_GFX10,  RDNA2 | APU,    RDNA_CU,       1, 8,   {0x163f, 144, 1,  0}},
    {"gfx1034", 0x3e, 0x53, 10, 3, 4,  ISA_GFX10,  RDNA2,          RDNA_CU,       1, 16,  {0x743f, 143, 1,  0}},
    {"gfx1035", 0x3d, 0x53, 10, 3, 5,  ISA_GFX10,  RDNA2 | APU,    RDNA_CU,       1, 12,  {0x1681, 146, 1,  0}},
    {"gfx1036", 0x45, 0x53, 10, 3, 6,  ISA_GFX10,  RDNA2 | APU,    RDNA_CU,       1, 2,   {0x164e, 149, 1,  0}},
    {"gfx1100", 0x41, 0x54, 11, 0, 0,  ISA_GFX11,  RDNA3 | PADDED, RDNA_LARGE_CU, 1, 96,  {0x744c, 145, 6,  0}},
    {"gfx1101", 0x46, 0x54, 11, 0, 1,  ISA_GFX11,  RDNA3,          RDNA_LARGE_CU, 1, 60,  {0x747e, 145, 3,  0}},
    {"gfx1102", 0x47, 0x54, 11, 0, 2,  ISA_GFX11,  RDNA3 | PADDED, RDNA_CU,       1, 32,  {0x7480, 145, 2,  0}},
    {"gfx1103", 0x44, 0x54, 11, 0, 3,  ISA_GFX11,  RDNA3 | APU,    RDNA_CU,       1, 12,  {0x15bf, 148, 1,  0}},
    {"gfx1150", 0x43, 0x54, 11, 5, 0,  ISA_GFX115, RDNA3 | FAST_APU, RDNA_CU,     1, 16,  {0x150e, 150, 1,  0}},
    {"gfx1151", 0x4a, 0x54, 11, 5, 1,  ISA_GFX115, RDNA3 | FAST_APU, RDNA_LARGE_CU, 1, 40,  {0x1586, 150, 2,  0}},
    {"gfx1152", 0x55, 0x54, 11, 5, 2,  ISA_GFX115, RDNA3 | FAST_APU, RDNA_CU,     1, 8,   {0x1114, 150, 1,  0}},
    {"gfx1153", 0x58, 0x54, 11, 5, 3,  ISA_GFX115, RDNA3 | APU,    RDNA_CU,       1, 4,   {0x1902, 150, 1,  0}},
    {"gfx1200", 0x48, 0x59, 12, 0, 0,  ISA_GFX12,  RDNA4,          RDNA_LARGE_CU, 1, 32,  {0x7590, 152, 2,  0}},
    {"gfx1201", 0x4e, 0x59, 12, 0, 1,  ISA_GFX12,  RDNA4,          RDNA_LARGE_CU, 1, 64,  {0x7550, 152, 4,  0}},
    {"gfx9-4-generic",  0x5f, 0, 9,  4, 0, ISA_GFX942, CDNA3 | GENERIC,          CDNA_CU,       8, 304, {0}},
    {"gfx10-3-generic", 0x53, 0, 10, 3, 0, ISA_GFX10,  RDNA2 | GENERIC,          RDNA_CU,       1, 80,  {0}},
    {"gfx11-generic",   0x54, 0, 11, 0, 0, ISA_GFX11,  RDNA3 | PADDED | GENERIC, RDNA_CU,       1, 96,  {0}},
    {"gfx12-generic",   0x59, 0, 12, 0, 0, ISA_GFX12,  RDNA4 | GENERIC,          RDNA_LARGE_CU, 1, 64,  {0}},
};
// clang-format on
const size_t isa_target_count = sizeof isa_targets / sizeof *isa_targets;

const struct isa_target *isa_target_named(const char *name) {
    const char *after_triple = strstr(name, "--");
    if (after_triple)
        name = after_triple + 2;
    size_t length = strcspn(name, ":");
    for (const struct isa_target *target = isa_targets; target < isa_targets + isa_target_count; target++)
        if (strlen(target->name) == length && memcmp(target->name, name, length) == 0)
            return target;
    return NULL;
}

const struct isa_target *isa_target_for_mach(unsigned elf_mach) {
    for (const struct isa_target *target = isa_targets; target < isa_targets + isa_target_count; target++)
        if (target->elf_mach == elf_mach)
            return target;
    return NULL;
}

bool isa_target_runs(const struct isa_target *chip, const struct isa_target *code) {
    return code->elf_mach == chip->elf_mach || code->elf_mach == chip->generic_mach;
}

const struct isa_target *isa_sibling_of(const struct isa_target *chip) {
    static const char *const names[ISA_GENERATIONS] = {
        [ISA_GFX950] = "gfx942", [ISA_GFX10] = "gfx1030", [ISA_GFX11] = "gfx1100", [ISA_GFX115] = "gfx1100"};
    const char *name = chip && !(chip->features & ISA_IS_GENERIC) ? names[chip->generation] : NULL;
    return name && strcmp(name, chip->name) != 0 ? isa_target_named(name) : NULL;
}
