/* What one wave takes of its SIMD's register files. */
#pragma once

#include "isa.h"

enum { ISA_SIMD_SGPRS = 800 }; /* on CDNA; RDNA's waves never run out of them */

struct isa_footprint {
    unsigned vgprs; /* out of the target's simd_vgprs */
    unsigned sgprs; /* out of ISA_SIMD_SGPRS */
};

struct isa_footprint isa_wave_footprint(const struct isa_target *target, const struct isa_kernel_setup *setup,
                                        bool beside_trap_handler);
