// Finds a kernel's name from its address alone.
//
// ROCr loads a code object's segments in one block, and the first holds the ELF header and the dynamic symbols. So the
// search goes down page by page to a header whose symbols include this kernel's descriptor, NAME.kd. Everything that
// it reads is the program's, and is checked against the bounds of the region.
#include "sim/driver/kernel_names.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "isa.h"
#include "origins.h"
#include "sim/address_space.h"
#include "sim/driver/machine.h"

#define CACHE_ENTRIES 1021
#define MAX_SEARCH_BYTES (UINT64_C(1) << 30)
#define DESCRIPTOR_SUFFIX ".kd"
#define HIP_INTERNAL_PREFIX "__amd_rocclr_"
#define TENSILE_ARGUMENT "SizesSum" // the start of its name
#define ROCR_INTERNAL_NAME "__amd_rocr_blit"
#define ROCR_HEADER_BYTES 256

struct image {
    const uint8_t *bytes;
    uint64_t size;
};

struct span {
    const char *text;
    size_t length;
};

struct symbol_tables {
    uint64_t symbols, symbols_end, strings, origins;
};

static struct kernel_name *cache[CACHE_ENTRIES];
static uint64_t generation = 1;

uint64_t code_generation(void) { return generation; }
void code_changed(void) { generation++; }

void kernel_names_reset_after_fork(void) {
    memset(cache, 0, sizeof cache);
    code_changed();
}

static bool read_at(struct image image, uint64_t offset, void *result, size_t size) {
    if (offset > image.size || size > image.size - offset)
        return false;
    memcpy(result, image.bytes + offset, size);
    return true;
}

static bool find_segment(struct image image, uint32_t type, Elf64_Phdr *segment) {
    Elf64_Ehdr header;
    if (!read_at(image, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_machine != EM_AMDGPU)
        return false;
    for (unsigned i = 0; i < header.e_phnum; i++)
        if (read_at(image, header.e_phoff + i * sizeof *segment, segment, sizeof *segment) && segment->p_type == type)
            return true;
    return false;
}

// No entry gives the size of the symbol table. It ends where the next table begins, at the latest.
static bool find_tables(struct image image, struct symbol_tables *tables) {
    Elf64_Phdr segment;
    Elf64_Dyn entry;
    uint64_t starts[3] = {0};
    *tables = (struct symbol_tables){.symbols_end = image.size};
    if (!find_segment(image, PT_DYNAMIC, &segment))
        return false;
    for (uint64_t at = segment.p_vaddr; read_at(image, at, &entry, sizeof entry) && entry.d_tag; at += sizeof entry) {
        switch (entry.d_tag) {
        case DT_SYMTAB: tables->symbols = entry.d_un.d_ptr; break;
        case DT_STRTAB: tables->strings = starts[0] = entry.d_un.d_ptr; break;
        case DT_HASH: starts[1] = entry.d_un.d_ptr; break;
        case ORIGINS_DYNAMIC_TAG: tables->origins = entry.d_un.d_ptr; break;
        case DT_GNU_HASH: starts[2] = entry.d_un.d_ptr; break;
        }
    }
    for (unsigned i = 0; i < 3; i++)
        if (starts[i] > tables->symbols && starts[i] < tables->symbols_end)
            tables->symbols_end = starts[i];
    return tables->symbols && tables->strings && tables->strings < image.size;
}

static bool find_symbol(struct image image, uint64_t descriptor, struct span *name) {
    const size_t suffix = strlen(DESCRIPTOR_SUFFIX);
    struct symbol_tables tables;
    Elf64_Sym symbol;
    if (!find_tables(image, &tables))
        return false;
    for (uint64_t at = tables.symbols; at < tables.symbols_end && read_at(image, at, &symbol, sizeof symbol);
         at += sizeof symbol) {
        uint64_t start = tables.strings + symbol.st_name;
        if (symbol.st_value != descriptor || start >= image.size)
            continue;
        const char *text = (const char *)image.bytes + start;
        size_t length = strnlen(text, image.size - start);
        if (length > suffix && memcmp(text + length - suffix, DESCRIPTOR_SUFFIX, suffix) == 0) {
            *name = (struct span){text, length - suffix};
            return true;
        }
    }
    return false;
}

// Tensile writes the matrix products of rocBLAS and hipBLASLt in assembly, and gives each this argument in the
// metadata. The kernels that it has a compiler make lack it. A key and a short string have a byte of length each.
static bool is_tensile_assembly(struct image image) {
    static const char key[] = "\xa5.name";
    Elf64_Phdr notes;
    if (!find_segment(image, PT_NOTE, &notes) || notes.p_vaddr > image.size ||
        notes.p_filesz > image.size - notes.p_vaddr)
        return false;
    const uint8_t *at = image.bytes + notes.p_vaddr, *end = at + notes.p_filesz;
    while (end - at > (ptrdiff_t)sizeof key &&
           (at = memmem(at + sizeof key, end - at - sizeof key, TENSILE_ARGUMENT, strlen(TENSILE_ARGUMENT))))
        if (memcmp(at - sizeof key, key, strlen(key)) == 0)
            return true;
    return false;
}

// Returns the address at which the kernel's code object is loaded, or 0.
static uint64_t search_region(const struct memory_region *region, uint64_t kernel_object, struct span *name) {
    uint64_t offset = kernel_object - region->base;
    for (uint64_t start = offset & -PAGE_BYTES; start <= offset && offset - start < MAX_SEARCH_BYTES;
         start -= PAGE_BYTES)
        if (find_symbol((struct image){region->host + start, region->size - start}, offset - start, name))
            return region->base + start;
    return 0;
}

// ROCr's own kernels have no code object: each has a page of system memory, and a header of an older layout.
static bool is_rocr_kernel(const struct dispatch *dispatch, const struct memory_region *region) {
    return (region->flags & MEMORY_HOST) && dispatch->kernel_object % PAGE_BYTES == 0 &&
           dispatch->descriptor.kernel_code_entry_byte_offset == ROCR_HEADER_BYTES;
}

static uint64_t find_origins(const struct memory_region *region, uint64_t load_address) {
    uint64_t start = load_address - region->base;
    struct symbol_tables tables;
    return find_tables((struct image){region->host + start, region->size - start}, &tables) && tables.origins
               ? load_address + tables.origins
               : 0;
}

// Of the two XNACK bits in the flags, the lower is set for "any" and "on".
static bool allows_xnack(const Elf64_Ehdr *header) { return header->e_flags & 0x100; }

// The rewriter mends the hazards of a whole kernel, so what it has made is never spared.
static bool is_hand_scheduled(const struct memory_region *region, uint64_t load_address) {
    struct image image = {region->host + (load_address - region->base), region->size - (load_address - region->base)};
    return !find_origins(region, load_address) && is_tensile_assembly(image);
}

// rocPRIM has an instance of each kernel for each chip, and compiles a body only into that of the target in hand. A
// generic target gets the one for unknown chips, which is number 2^32 - 1, but the host launches that of the real chip.
// The name only raises the suspicion: another release may give that instance a body.
static bool is_left_empty(const char *name, const Elf64_Ehdr *header, struct image region, uint64_t entry) {
    static const char parameter[] = "11target_archE", unknown[] = "4294967295E";
    const struct isa_target *target = isa_target_for_mach(header->e_flags & 0xff);
    const char *chip = strstr(name, "17trampoline_kernel") ? strstr(name, parameter) : NULL;
    if (!chip || !target || !strstr(target->name, "generic") ||
        !strncmp(chip + strlen(parameter), unknown, strlen(unknown)))
        return false;
    struct isa_inst first;
    return entry < region.size && isa_decode(target, 64, region.bytes + entry, region.size - entry, &first) &&
           first.op == OP_s_endpgm;
}

static struct kernel_name *look_up(const struct dispatch *dispatch) {
    char unnamed[32];
    struct span found = {unnamed, snprintf(unnamed, sizeof unnamed, "%#" PRIx64, dispatch->kernel_object)};
    struct memory_region region;
    uint64_t load_address = 0;
    bool internal = false;
    if (address_space_find(dispatch->gpu->index, dispatch->kernel_object, &region)) {
        if ((internal = is_rocr_kernel(dispatch, &region)))
            found = (struct span){ROCR_INTERNAL_NAME, strlen(ROCR_INTERNAL_NAME)};
        else
            load_address = search_region(&region, dispatch->kernel_object, &found);
    }

    struct kernel_name *name = calloc(1, sizeof *name + found.length + 1);
    if (!name)
        return NULL;
    memcpy(name->text, found.text, found.length);
    name->references = 1;
    name->gpu = dispatch->gpu->index;
    name->kernel_object = dispatch->kernel_object;
    name->code_generation = generation;
    name->load_address = load_address;
    name->origins = load_address ? find_origins(&region, load_address) : 0;
    if (load_address) {
        const Elf64_Ehdr *header = (const void *)(region.host + (load_address - region.base));
        name->xnack = allows_xnack(header);
        name->left_empty =
            is_left_empty(name->text, header, (struct image){region.host, region.size}, dispatch->entry - region.base);
    }
    name->hand_written = internal || (load_address && is_hand_scheduled(&region, load_address));
    name->internal = internal || strncmp(name->text, HIP_INTERNAL_PREFIX, strlen(HIP_INTERNAL_PREFIX)) == 0;
    return name;
}

struct kernel_name *kernel_name_find(const struct dispatch *dispatch) {
    struct kernel_name **entry = &cache[dispatch->kernel_object % CACHE_ENTRIES];
    struct kernel_name *name = *entry;
    if (!name || name->kernel_object != dispatch->kernel_object || name->gpu != dispatch->gpu->index ||
        name->code_generation != generation) {
        kernel_name_release(name);
        name = *entry = look_up(dispatch);
    }
    if (name)
        name->references++;
    return name;
}

void kernel_name_release(struct kernel_name *name) {
    if (name && --name->references == 0)
        free(name);
}
