// Writes the code object of one rewritten kernel, shaped as a linker would: a read-only segment (headers, note,
// symbols, descriptor, origin map, dynamic table) and an executable one. A file offset is also the address.
#include "emu/object/msgpack.h"
#include "emu/object/object.h"

enum { NOTE = 1, DYNSYM, HASH, DYNSTR, RODATA, ORIGINS, DYNAMIC, TEXT, SYMTAB, SHSTRTAB, SECTIONS };
enum { PAGE = 4096, PROGRAM_HEADERS = 4, SYMBOLS = 3, DYNAMIC_ENTRIES = 7, NOTE_OWNER_BYTES = 8 };

// One bucket, whose chain runs through both symbols.
static const uint32_t hash_table[] = {1, SYMBOLS, 2, 0, 0, 1};

static const struct {
    char name[12];
    uint32_t type, flags, link, alignment, entry_size;
} kinds[SECTIONS] = {
    [NOTE] = {".note", SHT_NOTE, SHF_ALLOC, 0, 4, 0},
    [DYNSYM] = {".dynsym", SHT_DYNSYM, SHF_ALLOC, DYNSTR, 8, sizeof(Elf64_Sym)},
    [HASH] = {".hash", SHT_HASH, SHF_ALLOC, DYNSYM, 4, 4},
    [DYNSTR] = {".dynstr", SHT_STRTAB, SHF_ALLOC, 0, 1, 0},
    [RODATA] = {".rodata", SHT_PROGBITS, SHF_ALLOC, 0, 64, 0},
    [ORIGINS] = {".origins", SHT_PROGBITS, SHF_ALLOC, 0, 8, 0},
    [DYNAMIC] = {".dynamic", SHT_DYNAMIC, SHF_ALLOC, DYNSTR, 8, sizeof(Elf64_Dyn)},
    [TEXT] = {".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, 0, PAGE, 0},
    [SYMTAB] = {".symtab", SHT_SYMTAB, 0, DYNSTR, 8, sizeof(Elf64_Sym)},
    [SHSTRTAB] = {".shstrtab", SHT_STRTAB, 0, 0, 1, 0},
};

struct image {
    uint8_t *bytes;
    Elf64_Shdr sections[SECTIONS];
    uint64_t section_table;
};

static void place_sections(struct image *image, const size_t sizes[SECTIONS]) {
    uint64_t at = sizeof(Elf64_Ehdr) + PROGRAM_HEADERS * sizeof(Elf64_Phdr);
    for (unsigned i = 1; i < SECTIONS; at += sizes[i++]) {
        at = align_up(at, kinds[i].alignment);
        image->sections[i] = (Elf64_Shdr){.sh_name = i * sizeof kinds->name,
                                          .sh_type = kinds[i].type,
                                          .sh_flags = kinds[i].flags,
                                          .sh_addr = kinds[i].flags & SHF_ALLOC ? at : 0,
                                          .sh_offset = at,
                                          .sh_size = sizes[i],
                                          .sh_link = kinds[i].link,
                                          .sh_info = i == DYNSYM || i == SYMTAB, // the first global symbol
                                          .sh_addralign = kinds[i].alignment,
                                          .sh_entsize = kinds[i].entry_size};
    }
    image->section_table = align_up(at, 8);
}

static uint64_t start(const struct image *image, unsigned section) { return image->sections[section].sh_offset; }
static uint64_t end(const struct image *image, unsigned section) {
    return start(image, section) + image->sections[section].sh_size;
}

static void put(struct image *image, unsigned section, size_t offset, const void *bytes, size_t size) {
    memcpy(image->bytes + start(image, section) + offset, bytes, size);
}

static Elf64_Phdr segment(uint32_t type, uint32_t flags, uint64_t from, uint64_t to, uint64_t alignment) {
    return (Elf64_Phdr){type, flags, from, from, from, to - from, to - from, alignment};
}

static void put_headers(struct image *image, Elf64_Ehdr header) {
    header.e_ident[ELF_IDENT_RETARGETED] = 0;
    header.e_entry = 0;
    header.e_phoff = header.e_ehsize = sizeof header;
    header.e_phentsize = sizeof(Elf64_Phdr);
    header.e_phnum = PROGRAM_HEADERS;
    header.e_shoff = image->section_table;
    header.e_shentsize = sizeof(Elf64_Shdr);
    header.e_shnum = SECTIONS;
    header.e_shstrndx = SHSTRTAB;
    Elf64_Phdr segments[PROGRAM_HEADERS] = {
        segment(PT_LOAD, PF_R, 0, end(image, DYNAMIC), PAGE),
        segment(PT_LOAD, PF_R | PF_X, start(image, TEXT), end(image, TEXT), PAGE),
        segment(PT_DYNAMIC, PF_R, start(image, DYNAMIC), end(image, DYNAMIC), 8),
        segment(PT_NOTE, PF_R, start(image, NOTE), end(image, NOTE), 4),
    };
    memcpy(image->bytes, &header, sizeof header);
    memcpy(image->bytes + sizeof header, segments, sizeof segments);
    memcpy(image->bytes + image->section_table, image->sections, sizeof image->sections);
    for (unsigned i = 0; i < SECTIONS; i++)
        put(image, SHSTRTAB, image->sections[i].sh_name, kinds[i].name, sizeof kinds->name);
}

static void put_symbols(struct image *image, const char *name) {
    size_t length = strlen(name), descriptor_name = length + 2;
    Elf64_Sym symbols[SYMBOLS] = {
        {0},
        {1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_PROTECTED, TEXT, start(image, TEXT),
         image->sections[TEXT].sh_size},
        {descriptor_name, ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), STV_PROTECTED, RODATA, start(image, RODATA),
         sizeof(struct isa_descriptor)},
    };
    Elf64_Dyn dynamic[DYNAMIC_ENTRIES] = {
        {DT_SYMTAB, {start(image, DYNSYM)}},
        {DT_SYMENT, {sizeof(Elf64_Sym)}},
        {DT_STRTAB, {start(image, DYNSTR)}},
        {DT_STRSZ, {image->sections[DYNSTR].sh_size}},
        {DT_HASH, {start(image, HASH)}},
        {ORIGINS_DYNAMIC_TAG, {start(image, ORIGINS)}},
        {DT_NULL, {0}},
    };
    put(image, DYNSTR, 1, name, length);
    put(image, DYNSTR, descriptor_name, name, length);
    put(image, DYNSTR, descriptor_name + length, DESCRIPTOR_SUFFIX, sizeof DESCRIPTOR_SUFFIX);
    put(image, DYNSYM, 0, symbols, sizeof symbols);
    put(image, SYMTAB, 0, symbols, sizeof symbols);
    put(image, HASH, 0, hash_table, sizeof hash_table);
    put(image, DYNAMIC, 0, dynamic, sizeof dynamic);
}

static void put_note(struct image *image, const struct msgpack_writer *metadata) {
    Elf64_Nhdr note = {sizeof ELF_NOTE_OWNER, metadata->bytes.count, ELF_NOTE_METADATA};
    put(image, NOTE, 0, &note, sizeof note);
    put(image, NOTE, sizeof note, ELF_NOTE_OWNER, sizeof ELF_NOTE_OWNER);
    put(image, NOTE, sizeof note + NOTE_OWNER_BYTES, metadata->bytes.items, metadata->bytes.count);
}

static void put_origins(struct image *image, const struct emu_object *object, const struct assembly *assembly) {
    struct origins_header header = {.original_mach = object->compiled_for->elf_mach,
                                    .count = assembly->origins.count,
                                    .code_size = assembly->unpadded_size};
    put(image, ORIGINS, 0, &header, sizeof header);
    put(image, ORIGINS, sizeof header, assembly->origins.items, header.count * sizeof *assembly->origins.items);
}

// Those of the code, and two for the origin map's header.
static bool list_fixups(const struct image *image, const struct emu_kernel *kernel, const struct assembly *assembly,
                        struct emu_result *result) {
    struct emu_fixup *fixup = result->fixups = calloc(assembly->fixups.count + 2, sizeof *fixup);
    if (!fixup)
        return false;
    *fixup++ = (struct emu_fixup){start(image, ORIGINS), {(int64_t)kernel->entry, EMU_ORIGINAL, EMU_LOW_32}};
    *fixup++ = (struct emu_fixup){start(image, ORIGINS) + 4, {(int64_t)kernel->entry, EMU_ORIGINAL, EMU_HIGH_32}};
    for (size_t i = 0; i < assembly->fixups.count; i++) {
        *fixup = assembly->fixups.items[i];
        fixup++->offset += start(image, TEXT);
    }
    result->fixup_count = fixup - result->fixups;
    return true;
}

bool object_write(const struct emu_object *object, const struct emu_kernel *kernel,
                  const struct isa_descriptor *descriptor, const struct assembly *assembly, struct emu_result *result) {
    struct span code = assembly->code;
    struct msgpack_writer metadata = {0};
    metadata_write(object, kernel_record(kernel), descriptor, &metadata);
    const size_t sizes[SECTIONS] = {
        [NOTE] = sizeof(Elf64_Nhdr) + NOTE_OWNER_BYTES + align_up(metadata.bytes.count, 4),
        [DYNSYM] = SYMBOLS * sizeof(Elf64_Sym),
        [HASH] = sizeof hash_table,
        [DYNSTR] = 2 * (strlen(kernel->name) + 1) + sizeof DESCRIPTOR_SUFFIX,
        [RODATA] = sizeof *descriptor,
        [ORIGINS] = sizeof(struct origins_header) + assembly->origins.count * sizeof *assembly->origins.items,
        [DYNAMIC] = DYNAMIC_ENTRIES * sizeof(Elf64_Dyn),
        [TEXT] = code.size,
        [SYMTAB] = SYMBOLS * sizeof(Elf64_Sym),
        [SHSTRTAB] = SECTIONS * sizeof kinds->name,
    };
    struct image image = {0};
    place_sections(&image, sizes);
    result->size = image.section_table + sizeof image.sections;
    if (!metadata.failed && (image.bytes = calloc(1, result->size)) && list_fixups(&image, kernel, assembly, result)) {
        struct isa_descriptor placed = *descriptor;
        placed.entry_offset = result->entry_offset = (int64_t)(start(&image, TEXT) - start(&image, RODATA));
        put_headers(&image, object->header);
        put_symbols(&image, kernel->name);
        put_note(&image, &metadata);
        put(&image, RODATA, 0, &placed, sizeof placed);
        put(&image, TEXT, 0, code.bytes, code.size);
        put_origins(&image, object, assembly);
        result->image = image.bytes;
        result->origins = start(&image, ORIGINS);
    } else {
        free(image.bytes);
    }
    free(metadata.bytes.items);
    return result->image;
}
