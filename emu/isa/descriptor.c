/* The bit fields of the kernel descriptor. */
#include "emu/isa/footprint.h"
#include "isa.h"

enum { SGPR_GRANULE = 8, ACCUM_GRANULE = 4, CDNA_SPECIAL_SGPRS = 6, PREFETCH_GRANULE = 128 };
enum { SGPR_ALLOCATION = 16, TRAP_HANDLER_SGPRS = 16 }; /* on CDNA */

static unsigned bits(uint32_t word, unsigned first, unsigned width) { return word >> first & ((1U << width) - 1); }
static unsigned granules(unsigned count, unsigned granule) { return count ? (count + granule - 1) / granule : 1; }

static void set_bits(uint32_t *word, unsigned first, unsigned width, unsigned value) {
    *word = (*word & ~(((1U << width) - 1) << first)) | value << first;
}

static unsigned wave_size(const struct isa_target *target, const struct isa_descriptor *descriptor) {
    return !isa_is_cdna(target) && bits(descriptor->properties, 10, 1) ? 32 : 64;
}

/* The unit of the descriptor's count, which is finer than the one the hardware allocates in. */
static unsigned vgpr_unit(const struct isa_target *target, const struct isa_descriptor *descriptor) {
    return isa_is_cdna(target) || wave_size(target, descriptor) == 32 ? 8 : 4;
}

static void read_registers(const struct isa_target *target, const struct isa_descriptor *descriptor,
                           struct isa_kernel_setup *setup) {
    unsigned total = (bits(descriptor->rsrc1, 0, 6) + 1) * vgpr_unit(target, descriptor);
    setup->vgprs = total < 256 ? total : 256;
    setup->sgprs = target->sgprs;
    if (!isa_is_cdna(target))
        return;
    unsigned first_agpr = (bits(descriptor->rsrc3, 0, 6) + 1) * ACCUM_GRANULE;
    if (first_agpr < total) {
        setup->vgprs = first_agpr;
        setup->agprs = total - first_agpr < 256 ? total - first_agpr : 256;
    }
    /* gfx90a reserves only the special registers that a kernel uses, and the descriptor does not say which. */
    unsigned sgprs = setup->counted_sgprs = (bits(descriptor->rsrc1, 6, 4) + 1) * SGPR_GRANULE;
    if (target->features & ISA_HAS_FLAT_SCRATCH)
        sgprs -= CDNA_SPECIAL_SGPRS;
    if (sgprs < setup->sgprs)
        setup->sgprs = sgprs;
}

static void place_input(struct isa_kernel_setup *setup, enum isa_input input, unsigned dwords) {
    setup->input[input] = dwords ? (int)setup->input_sgprs : -1;
    setup->input_sgprs += dwords;
}

static void read_inputs(const struct isa_target *target, const struct isa_descriptor *descriptor,
                        struct isa_kernel_setup *setup) {
    static const uint8_t dwords[ISA_IN_PRELOAD] = {4, 2, 2, 2, 2, 2, 1};
    for (unsigned input = 0; input < ISA_IN_PRELOAD; input++)
        place_input(setup, input, bits(descriptor->properties, input, 1) * dwords[input]);
    if (target->features & ISA_HAS_PRELOAD) {
        setup->preload_dwords = bits(descriptor->preload, 0, 7);
        setup->preload_offset = bits(descriptor->preload, 7, 9);
    }
    place_input(setup, ISA_IN_PRELOAD, setup->preload_dwords);
    setup->input_sgprs = setup->user_sgprs = bits(descriptor->rsrc2, 1, 5);
    for (unsigned axis = 0; axis < 3; axis++)
        place_input(setup, ISA_IN_GROUP_X + axis,
                    target->features & ISA_HAS_TTMP_IDS ? 0 : bits(descriptor->rsrc2, 7 + axis, 1));
    place_input(setup, ISA_IN_GROUP_INFO, bits(descriptor->rsrc2, 10, 1));
    place_input(setup, ISA_IN_SCRATCH_OFFSET, setup->scratch && !(target->features & ISA_HAS_FLAT_SCRATCH));
}

void isa_descriptor_read(const struct isa_target *target, const struct isa_descriptor *descriptor,
                         struct isa_kernel_setup *setup) {
    bool fixed_modes = target->generation >= ISA_GFX12;
    *setup = (struct isa_kernel_setup){
        .wave_size = wave_size(target, descriptor),
        .id_dimensions = bits(descriptor->rsrc2, 12, 1) ? 3 : bits(descriptor->rsrc2, 11, 1) + 1,
        .float_mode = bits(descriptor->rsrc1, 12, 8),
        .dx10_clamp = fixed_modes || bits(descriptor->rsrc1, 21, 1),
        .ieee_mode = fixed_modes || bits(descriptor->rsrc1, 23, 1),
        .fp16_overflow = bits(descriptor->rsrc1, 26, 1),
        .wgp_mode = !isa_is_cdna(target) && bits(descriptor->rsrc1, 29, 1),
        .tg_split = isa_is_cdna(target) && bits(descriptor->rsrc3, 16, 1),
        .scratch = bits(descriptor->rsrc2, 0, 1),
        .dynamic_stack = bits(descriptor->properties, 11, 1),
    };
    read_registers(target, descriptor, setup);
    read_inputs(target, descriptor, setup);
}

bool isa_descriptor_set_registers(const struct isa_target *target, struct isa_descriptor *descriptor, unsigned vgprs,
                                  unsigned agprs, unsigned sgprs) {
    if (vgprs > 256 || agprs > target->vgprs - 256U || sgprs > target->sgprs)
        return false;
    if (isa_is_cdna(target)) {
        unsigned accum_granules = granules(vgprs, ACCUM_GRANULE);
        vgprs = accum_granules * ACCUM_GRANULE + agprs;
        set_bits(&descriptor->rsrc3, 0, 6, accum_granules - 1);
        set_bits(&descriptor->rsrc1, 6, 4, granules(sgprs + CDNA_SPECIAL_SGPRS, SGPR_GRANULE) - 1);
    }
    set_bits(&descriptor->rsrc1, 0, 6, granules(vgprs, vgpr_unit(target, descriptor)) - 1);
    return true;
}

void isa_descriptor_limit_prefetch(const struct isa_target *target, struct isa_descriptor *descriptor,
                                   uint32_t code_bytes) {
    unsigned width = target->generation >= ISA_GFX12 ? 8 : 6, lines = granules(code_bytes, PREFETCH_GRANULE);
    if (target->generation >= ISA_GFX11 && bits(descriptor->rsrc3, 4, width) > lines)
        set_bits(&descriptor->rsrc3, 4, width, lines);
}

struct isa_footprint isa_wave_footprint(const struct isa_target *target, const struct isa_kernel_setup *setup,
                                        bool beside_trap_handler) {
    unsigned doubled = !isa_is_cdna(target) && setup->wave_size == 64;
    unsigned registers = (setup->vgprs + setup->agprs) << doubled;
    return (struct isa_footprint){
        .vgprs = granules(registers, target->vgpr_granule) * target->vgpr_granule,
        .sgprs = granules(setup->counted_sgprs, SGPR_ALLOCATION) * SGPR_ALLOCATION +
                 beside_trap_handler * TRAP_HANDLER_SGPRS,
    };
}

static unsigned waves_per_simd(const struct isa_target *target, struct isa_footprint wave) {
    unsigned waves = target->simd_vgprs / wave.vgprs, by_sgprs = ISA_SIMD_SGPRS / wave.sgprs;
    if (by_sgprs < waves)
        waves = by_sgprs;
    return waves < target->waves_per_simd ? waves : target->waves_per_simd;
}

unsigned isa_waves_per_simd(const struct isa_target *target, const struct isa_kernel_setup *setup) {
    return waves_per_simd(target, isa_wave_footprint(target, setup, false));
}

unsigned isa_waves_beside_trap_handler(const struct isa_target *target, const struct isa_kernel_setup *setup) {
    return waves_per_simd(target, isa_wave_footprint(target, setup, true));
}
