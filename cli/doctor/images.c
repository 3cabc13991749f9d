// The code objects that the build makes of kernels.hip, one for each family of chips.
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/doctor.h"

#define EMBED(target)                                                                                                  \
    __asm__(".pushsection .rodata\n" #target "_start: .incbin \"doctor-" #target ".hsaco\"\n" #target                  \
            "_end:\n.popsection");                                                                                     \
    extern const char target##_start[] __attribute__((visibility("hidden"))),                                          \
        target##_end[] __attribute__((visibility("hidden")))
#define IMAGE(target) {target##_start, target##_end}

EMBED(gfx90a);
EMBED(gfx942);
EMBED(gfx1030);
EMBED(gfx1100);
EMBED(gfx1201);

static const struct image {
    const char *start, *end;
} images[ISA_GENERATIONS] = {
    [ISA_GFX90A] = IMAGE(gfx90a), [ISA_GFX942] = IMAGE(gfx942), [ISA_GFX950] = IMAGE(gfx942),
    [ISA_GFX10] = IMAGE(gfx1030), [ISA_GFX11] = IMAGE(gfx1100), [ISA_GFX115] = IMAGE(gfx1100),
    [ISA_GFX12] = IMAGE(gfx1201),
};

// The kernels use nothing in which a family's chips differ, so the copy only needs the chip's own label.
void *doctor_kernels(const struct isa_target *chip) {
    const struct image *image = &images[chip->generation];
    size_t size = (uintptr_t)image->end - (uintptr_t)image->start;
    Elf64_Ehdr *copy = malloc(size);
    if (copy) {
        memcpy(copy, image->start, size);
        copy->e_flags = (copy->e_flags & ~0xffU) | chip->elf_mach;
    }
    return copy;
}
