// Labels a copy of a sibling's code object for the chip that is to run it. The code stays as it is: emu/sibling.c
// judges each kernel at its first launch.
#include "emu/object/choice.h"
#include "emu/object/container.h"
#include "emu/object/object.h"
#include "emu/refusal.h"

const char *emu_retargeted_from(const void *image, size_t size) {
    Elf64_Ehdr header;
    if (!span_read((struct span){image, size}, 0, &header, sizeof header) || !header.e_ident[ELF_IDENT_RETARGETED])
        return NULL;
    const struct isa_target *sibling = isa_sibling_of(isa_target_for_mach(header.e_flags & ELF_MACH_MASK));
    return sibling && sibling->elf_mach == header.e_ident[ELF_IDENT_RETARGETED] ? sibling->name : NULL;
}

// The names of siblings are equally long, so the metadata keeps its size.
static void relabel(uint8_t *copy, const struct emu_object *object, const struct isa_target *chip) {
    Elf64_Ehdr header = object->header;
    header.e_ident[ELF_IDENT_RETARGETED] = object->target->elf_mach;
    header.e_flags = (header.e_flags & ~ELF_MACH_MASK) | chip->elf_mach;
    memcpy(copy, &header, sizeof header);
    struct span id = object->target_id;
    size_t length = strlen(chip->name);
    void *name = id.bytes ? memmem(id.bytes, id.size, object->target->name, length) : NULL;
    if (name)
        memcpy(name, chip->name, length);
}

bool emu_relabel(void *copy, size_t size, const char *gpu, struct emu_refusal *refusal) {
    struct emu_object *object = emu_object_open(copy, size, refusal);
    if (!object)
        return false;
    const struct isa_target *chip = isa_target_named(gpu);
    bool is_siblings = object->target && object->target == isa_sibling_of(chip);
    if (is_siblings)
        relabel(copy, object, chip);
    emu_object_close(object);
    return is_siblings || refuse(refusal, "its code cannot be made to run on %s", gpu);
}

void *emu_retarget(const void *image, size_t size, const char *gpu, struct emu_refusal *refusal) {
    void *copy = malloc(size);
    if (!copy)
        refuse(refusal, "out of memory");
    else if (emu_relabel(memcpy(copy, image, size), size, gpu, refusal))
        return copy;
    free(copy);
    return NULL;
}

struct search {
    const char *gpu;
    struct emu_code found;
};

static bool retarget_chosen(void *context, const char *id, const void *image, size_t size) {
    struct search *search = context;
    (void)id;
    search->found.bytes = emu_retarget(image, size, search->gpu, &(struct emu_refusal){0});
    search->found.size = size;
    return false;
}

struct emu_code emu_sibling_code(const void *data, size_t size, const char *gpu) {
    struct search search = {.gpu = gpu};
    if (isa_sibling_of(isa_target_named(gpu)) && may_choose_sibling((struct span){data, size}, gpu))
        emu_for_each_code_object(data, size, gpu, retarget_chosen, &search, &(struct emu_refusal){0});
    return search.found;
}
