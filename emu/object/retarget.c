// Labels a copy of a gfx942 code object as gfx950. The code stays as it is: emu/tf32 mends each kernel at its launch.
#include "emu/object/object.h"
#include "emu/refusal.h"

#define FROM "gfx942"
#define TO "gfx950"

bool emu_is_retargeted(const void *image, size_t size) {
    Elf64_Ehdr header;
    return span_read((struct span){image, size}, 0, &header, sizeof header) && header.e_ident[ELF_IDENT_RETARGETED] &&
           header.e_ident[ELF_IDENT_RETARGETED] == isa_target_named(FROM)->elf_mach &&
           (header.e_flags & ELF_MACH_MASK) == isa_target_named(TO)->elf_mach;
}

// The two names are equally long, so the metadata keeps its size.
static void relabel(uint8_t *copy, const struct emu_object *object, const uint8_t *image) {
    Elf64_Ehdr header = object->header;
    header.e_ident[ELF_IDENT_RETARGETED] = object->target->elf_mach;
    header.e_flags = (header.e_flags & ~ELF_MACH_MASK) | isa_target_named(TO)->elf_mach;
    memcpy(copy, &header, sizeof header);
    const uint8_t *name =
        object->target_id.bytes ? memmem(object->target_id.bytes, object->target_id.size, FROM, strlen(FROM)) : NULL;
    if (name)
        memcpy(copy + (name - image), TO, sizeof TO - 1);
}

void *emu_retarget(const void *image, size_t size, struct emu_refusal *refusal) {
    struct emu_object *object = emu_object_open(image, size, refusal);
    if (!object)
        return NULL;
    uint8_t *copy = NULL;
    if (object->target != isa_target_named(FROM))
        refuse(refusal, "only " FROM " code can be made to run on " TO);
    else if (!(copy = malloc(size)))
        refuse(refusal, "out of memory");
    else
        relabel(memcpy(copy, image, size), object, image);
    emu_object_close(object);
    return copy;
}
