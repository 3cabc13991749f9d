// Static LDS above the chip's size.
//
// HIP will not dispatch a kernel whose metadata asks for that much. It reads the metadata through comgr, from a copy
// that is never loaded, so that copy is made to say 0. The kernel descriptor keeps the true size for the packet hook.
#include <elf.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "isa.h"
#include "shim/hip/hip.h"

enum { COMGR_ERROR = 1 };
DEFINE_HOOKED_LIBRARY(comgr, "libamd_comgr", COMGR_ERROR);

struct hidden {
    struct hidden *next;
    _Atomic uint32_t size;
    char name[];
};
static struct hidden *_Atomic hidden_sizes;

bool any_static_lds_is_hidden(void) { return hidden_sizes; }

static struct hidden *find(const char *name) {
    struct hidden *hidden = hidden_sizes;
    while (hidden && strcmp(hidden->name, name) != 0)
        hidden = hidden->next;
    return hidden;
}

uint32_t hidden_static_lds(const char *name) {
    struct hidden *hidden = find(name);
    return hidden ? hidden->size : 0;
}

static void remember(const struct emu_kernel *kernel) {
    struct hidden *hidden = find(kernel->name);
    if (hidden) {
        hidden->size = kernel->static_lds;
    } else if ((hidden = malloc(sizeof *hidden + strlen(kernel->name) + 1))) {
        hidden->size = kernel->static_lds;
        strcpy(hidden->name, kernel->name);
        hidden->next = hidden_sizes;
        while (!atomic_compare_exchange_weak(&hidden_sizes, &hidden->next, hidden))
            continue;
    }
}

static bool remember_kernels(const void *image, size_t size, uint32_t limit) {
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(image, size, &refusal);
    if (!object)
        return false;
    for (size_t index = 0; index < emu_kernel_count(object); index++)
        if (emu_kernel_at(object, index)->static_lds > limit)
            remember(emu_kernel_at(object, index));
    emu_object_close(object);
    return true;
}

// In MessagePack: the key as a short string, and the tag of a 32-bit number, which every size from 64K up has.
static const char size_key[] = "\xb9.group_segment_fixed_size\xce";

// Returns a copy with each size above `limit` in the notes at [start, end) zeroed, or NULL if there is none.
static char *hide_in_notes(const char *image, size_t size, size_t start, size_t end, uint32_t limit) {
    char *copy = NULL;
    for (const char *key; (key = memmem(image + start, end - start, size_key, strlen(size_key)));) {
        uint32_t value;
        start = key - image + strlen(size_key);
        if (end - start < sizeof value)
            break;
        memcpy(&value, image + start, sizeof value);
        if (be32toh(value) <= limit)
            continue;
        if (!copy && remember_kernels(image, size, limit) && (copy = malloc(size)))
            memcpy(copy, image, size);
        if (!copy)
            break;
        memset(copy + start, 0, sizeof value);
    }
    return copy;
}

static char *hide(const char *image, size_t size) {
    Elf64_Ehdr header;
    if (!image || size < sizeof header)
        return NULL;
    memcpy(&header, image, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_AMDGPU || header.e_type != ET_DYN ||
        header.e_phoff > size || (size - header.e_phoff) / sizeof(Elf64_Phdr) < header.e_phnum)
        return NULL;
    const struct isa_target *target = isa_target_for_mach(header.e_flags & 0xff);
    for (unsigned index = 0; target && index < header.e_phnum; index++) {
        Elf64_Phdr notes;
        memcpy(&notes, image + header.e_phoff + index * sizeof notes, sizeof notes);
        if (notes.p_type == PT_NOTE && notes.p_offset <= size && notes.p_filesz <= size - notes.p_offset)
            return hide_in_notes(image, size, notes.p_offset, notes.p_offset + notes.p_filesz, target->lds_bytes);
    }
    return NULL;
}

// comgr copies what it is given.
HOOK(comgr, int, amd_comgr_set_data, (uint64_t data, size_t size, const char *bytes), (data, size, bytes)) {
    static const char *const hip_only[] = {"libamdhip64", NULL};
    char *copy = packet_hook_is_live() && most_shown_lds() ? hide(bytes, size) : NULL;
    bool hides = copy && address_is_in(HOOK_CALLER(comgr), hip_only);
    int result = NEXT(amd_comgr_set_data)(data, size, hides ? copy : bytes);
    free(copy);
    return result;
}
