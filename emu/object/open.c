// Opens a code object. Only what a loader maps is read (program headers, the dynamic table, notes), so a file image and
// loaded segments go through the same code, and a stripped object is as good as any.
#include <elf.h>

#include "emu/object/object.h"
#include "emu/refusal.h"

enum { MAX_PROGRAM_HEADERS = 1024, MAX_SECTIONS = 32768, MAX_WORKGROUP_SIZE = 1024 };
enum { RELOCATION_ABS64 = 3, RELOCATION_RELATIVE64 = 13 };

struct opening {
    struct emu_object *object;
    struct emu_refusal *refusal;
    struct span image;
    bool loaded;
    uint64_t dynamic[DT_NUM], gnu_hash;
    struct span symbols;
    size_t name_bytes;
    uint64_t fixed_start, fixed_end; // data that stays as the loader leaves it
};

static bool read_header(struct opening *opening) {
    Elf64_Ehdr *header = &opening->object->header;
    struct emu_refusal *refusal = opening->refusal;
    if (opening->image.size > EMU_MAX_OBJECT_BYTES)
        return refuse(refusal, "the code object has %zu bytes, and the limit is %u", opening->image.size,
                      EMU_MAX_OBJECT_BYTES);
    if (!span_starts_with(opening->image, ELFMAG) || !span_read(opening->image, 0, header, sizeof *header))
        return refuse(refusal, "not a code object: it has no ELF header");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != EM_AMDGPU || header->e_ident[EI_OSABI] != ELF_OSABI_HSA)
        return refuse(refusal, "not a code object: the ELF file is not for an AMD GPU under HSA");
    unsigned version = emu_object_version(opening->object);
    if (version < 3 || version > 6)
        return refuse(refusal, "code object version %u is not supported, only 3 to 6", version);
    if (header->e_type != ET_DYN)
        return refuse(refusal, "the code object is not linked");
    // A zero count of sections with a table present stands for more than 65,279 of them.
    if (header->e_phnum > MAX_PROGRAM_HEADERS || header->e_shnum > MAX_SECTIONS ||
        (!header->e_shnum && header->e_shoff))
        return refuse(refusal, "the code object has more than %d program headers or %d sections", MAX_PROGRAM_HEADERS,
                      MAX_SECTIONS);
    const struct isa_target *target = opening->object->target = isa_target_for_mach(header->e_flags & ELF_MACH_MASK);
    // An RDNA chip has every instruction of its sibling.
    opening->object->compiled_for =
        emu_retargeted_from(header, sizeof *header) && isa_is_cdna(target) ? isa_sibling_of(target) : target;
    return true;
}

static struct span contents(const struct opening *opening, const Elf64_Phdr *header) {
    return span_part(opening->image, opening->loaded ? header->p_vaddr : header->p_offset, header->p_filesz);
}

// Reads one of an array of ELF records, or returns false.
#define READ_RECORD(array, index, record)                                                                              \
    span_read(array, (uint64_t)(index) * sizeof *(record), record, sizeof *(record))

static struct span table(const struct opening *opening, uint64_t address, uint64_t size) {
    return span_part(object_bytes(opening->object, address), 0, size);
}

static bool read_segment(struct opening *opening, const Elf64_Phdr *header) {
    struct emu_object *object = opening->object;
    if (object->segment_count == MAX_SEGMENTS)
        return refuse(opening->refusal, "the code object has more than %d segments", MAX_SEGMENTS);
    if (header->p_vaddr > UINT32_MAX - header->p_filesz)
        return refuse(opening->refusal, "a segment of the code object lies above 4 GiB");
    object->segments[object->segment_count++] =
        (struct segment){header->p_vaddr, contents(opening, header), header->p_flags & PF_X};
    return true;
}

static bool read_dynamic(struct opening *opening, const Elf64_Phdr *header) {
    Elf64_Dyn entry;
    for (int i = 0; READ_RECORD(contents(opening, header), i, &entry) && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag > 0 && entry.d_tag < DT_NUM)
            opening->dynamic[entry.d_tag] = entry.d_un.d_val;
        else if (entry.d_tag == DT_GNU_HASH)
            opening->gnu_hash = entry.d_un.d_val;
    }
    return true;
}

static bool read_relro(struct opening *opening, const Elf64_Phdr *header) {
    opening->fixed_start = header->p_vaddr;
    opening->fixed_end = header->p_vaddr + header->p_filesz;
    return true;
}

static uint64_t padded(uint64_t note_bytes) { return (note_bytes + 3) & ~UINT64_C(3); }

static bool read_notes(struct opening *opening, const Elf64_Phdr *header) {
    struct span notes = contents(opening, header);
    Elf64_Nhdr note = {0};
    for (uint64_t at = 0; at < notes.size;) {
        bool has_header = span_read(notes, at, &note, sizeof note);
        uint64_t owner = at + sizeof note, value = owner + padded(note.n_namesz);
        if (!has_header || (at = value + padded(note.n_descsz)) > notes.size)
            return refuse(opening->refusal, "a note of the code object runs past its segment");
        if (note.n_type == ELF_NOTE_METADATA &&
            span_starts_with(span_part(notes, owner, note.n_namesz), ELF_NOTE_OWNER) &&
            !metadata_read(opening->object, span_part(notes, value, note.n_descsz), opening->refusal))
            return false;
    }
    return true;
}

// Headers of one type may not overlap, which keeps the work linear in the image.
static bool each_header(struct opening *opening, unsigned type, bool (*read)(struct opening *, const Elf64_Phdr *)) {
    size_t total = 0;
    for (int i = 0; i < opening->object->header.e_phnum; i++) {
        Elf64_Phdr header;
        if (!READ_RECORD(span_from(opening->image, opening->object->header.e_phoff), i, &header))
            return refuse(opening->refusal, "the code object is cut short in its program headers");
        if (header.p_type != type || !header.p_filesz)
            continue;
        if (!contents(opening, &header).bytes)
            return refuse(opening->refusal, "the code object is cut short in segment %d", i);
        if ((total += header.p_filesz) > opening->image.size)
            return refuse(opening->refusal, "segments of the code object overlap");
        if (!read(opening, &header))
            return false;
    }
    return true;
}

// The GNU table states no count: the last symbol ends the chain of the highest bucket.
static uint32_t count_by_gnu_hash(struct span hash) {
    struct {
        uint32_t buckets, first_symbol, bloom_words, shift;
    } head;
    if (!span_read(hash, 0, &head, sizeof head))
        return 0;
    uint64_t at = sizeof head + UINT64_C(8) * head.bloom_words;
    uint32_t last = 0, word;
    for (uint32_t i = 0; i < head.buckets && span_read(hash, at, &word, 4); i++, at += 4)
        last = word > last ? word : last;
    if (last < head.first_symbol)
        return head.first_symbol;
    while (span_read(hash, at + UINT64_C(4) * (last - head.first_symbol), &word, 4) && !(word & 1))
        last++;
    return last + 1;
}

static bool add_kernel(struct opening *opening, struct span name, uint64_t address) {
    struct emu_object *object = opening->object;
    struct kernel_record record = {0};
    if (object->kernels.count == EMU_MAX_KERNELS)
        return refuse(opening->refusal, "the code object has more than %u kernels", EMU_MAX_KERNELS);
    if (!span_read(object_bytes(object, address), 0, &record.descriptor, sizeof record.descriptor))
        return refuse(opening->refusal, "the descriptor of %.*s lies outside the code object", (int)name.size,
                      name.bytes);
    struct isa_kernel_setup setup = {.wave_size = 64};
    if (object->target)
        isa_descriptor_read(object->target, &record.descriptor, &setup);
    record.facts = (struct emu_kernel){.descriptor = address,
                                       .entry = address + record.descriptor.entry_offset,
                                       .static_lds = record.descriptor.group_segment_size,
                                       .private_size = record.descriptor.private_segment_size,
                                       .kernarg_size = record.descriptor.kernarg_size,
                                       .dynamic_lds_size_offset = -1,
                                       .hostcall_buffer_offset = -1,
                                       .max_workgroup_size = MAX_WORKGROUP_SIZE,
                                       .wave_size = setup.wave_size};
    if (!ARRAY_RESERVE(&object->kernels, 1) || !(record.facts.name = strndup((const char *)name.bytes, name.size)))
        return refuse(opening->refusal, "out of memory");
    object->kernels.items[object->kernels.count++] = record;
    return true;
}

static bool read_symbol(struct opening *opening, const Elf64_Sym *symbol) {
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && object_code(opening->object, symbol->st_value).size)
        return ARRAY_PUSH(&opening->object->code_pointers, (struct stored_pointer){NO_PLACE, symbol->st_value}) ||
               refuse(opening->refusal, "out of memory");
    if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT || symbol->st_shndx == SHN_UNDEF)
        return true;
    // The host may write to a `__constant__` variable. Linkers put those before the global offset table.
    if (symbol->st_value < opening->fixed_end && symbol->st_value + symbol->st_size > opening->fixed_start)
        opening->fixed_start = symbol->st_value + symbol->st_size;
    struct span name =
        span_from(table(opening, opening->dynamic[DT_STRTAB], opening->dynamic[DT_STRSZ]), symbol->st_name);
    const uint8_t *end = name.bytes ? memchr(name.bytes, 0, name.size) : NULL;
    if (!end)
        return refuse(opening->refusal, "a symbol's name lies outside the string table");
    name.size = end - name.bytes;
    // Names can share their tails, but only a made-up table gives far more text than it holds.
    if ((opening->name_bytes += name.size) > 8 * opening->image.size)
        return refuse(opening->refusal, "symbol names overlap");
    size_t length = name.size - strlen(DESCRIPTOR_SUFFIX);
    if (!span_equals(span_from(name, length), DESCRIPTOR_SUFFIX))
        return true;
    if (length > EMU_MAX_NAME_BYTES)
        return refuse(opening->refusal, "a kernel's name has %zu bytes, and the limit is %u", length,
                      EMU_MAX_NAME_BYTES);
    return add_kernel(opening, span_part(name, 0, length), symbol->st_value);
}

static int by_address(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static int by_descriptor(const void *a, const void *b) {
    return by_address(&((const struct emu_kernel *)a)->descriptor, &((const struct emu_kernel *)b)->descriptor);
}

static int by_name(const void *a, const void *b) {
    return strcmp((*(struct kernel_record *const *)a)->facts.name, (*(struct kernel_record *const *)b)->facts.name);
}

static bool index_kernels(struct emu_object *object) {
    size_t count = object->kernels.count;
    qsort(object->kernels.items, count, sizeof(struct kernel_record), by_descriptor);
    object->by_name = (struct kernel_record **)calloc(count, sizeof(struct kernel_record *));
    object->entries = calloc(count, sizeof *object->entries);
    if (!object->by_name || !object->entries)
        return false;
    for (size_t i = 0; i < count; i++) {
        object->by_name[i] = &object->kernels.items[i];
        object->entries[i] = object->kernels.items[i].facts.entry;
    }
    qsort((void *)object->by_name, count, sizeof(struct kernel_record *), by_name);
    qsort(object->entries, count, sizeof *object->entries, by_address);
    return true;
}

static bool read_kernels(struct opening *opening) {
    struct emu_object *object = opening->object;
    uint32_t count = 0;
    if (opening->dynamic[DT_HASH])
        span_read(object_bytes(object, opening->dynamic[DT_HASH]), 4, &count, sizeof count);
    else if (opening->gnu_hash)
        count = count_by_gnu_hash(object_bytes(object, opening->gnu_hash));
    opening->symbols = table(opening, opening->dynamic[DT_SYMTAB], count * sizeof(Elf64_Sym));
    if (!opening->dynamic[DT_SYMTAB] || !opening->symbols.size)
        return refuse(opening->refusal, "the code object's dynamic symbol table is missing or cut short");
    Elf64_Sym symbol;
    for (int i = 0; READ_RECORD(opening->symbols, i, &symbol); i++)
        if (!read_symbol(opening, &symbol))
            return false;
    return !object->kernels.count || index_kernels(object) || refuse(opening->refusal, "out of memory");
}

static int by_place(const void *a, const void *b) {
    return by_address(&((const struct stored_pointer *)a)->place, &((const struct stored_pointer *)b)->place);
}

static bool read_relocations(struct opening *opening) {
    struct emu_object *object = opening->object;
    struct span relocations = table(opening, opening->dynamic[DT_RELA], opening->dynamic[DT_RELASZ]);
    if (opening->dynamic[DT_RELASZ] && !relocations.size)
        return refuse(opening->refusal, "the code object's relocations are cut short");
    Elf64_Rela entry;
    for (int i = 0; READ_RECORD(relocations, i, &entry); i++) {
        Elf64_Sym symbol = {0};
        unsigned type = ELF64_R_TYPE(entry.r_info);
        if (object_code(object, entry.r_offset).bytes)
            return refuse(opening->refusal, "the code object has a relocation within its code");
        if (type == RELOCATION_ABS64 ? !READ_RECORD(opening->symbols, ELF64_R_SYM(entry.r_info), &symbol)
                                     : type != RELOCATION_RELATIVE64)
            continue;
        bool is_fixed = entry.r_offset >= opening->fixed_start && entry.r_offset < opening->fixed_end;
        struct stored_pointer pointer = {is_fixed ? entry.r_offset : NO_PLACE, symbol.st_value + entry.r_addend};
        if (object_code(object, pointer.target).size && !ARRAY_PUSH(&object->code_pointers, pointer))
            return refuse(opening->refusal, "out of memory");
    }
    if (object->code_pointers.count)
        qsort(object->code_pointers.items, object->code_pointers.count, sizeof(struct stored_pointer), by_place);
    return true;
}

static bool read_object(struct opening *opening) {
    if (!read_header(opening))
        return false;
    return each_header(opening, PT_LOAD, read_segment) && each_header(opening, PT_DYNAMIC, read_dynamic) &&
           each_header(opening, PT_GNU_RELRO, read_relro) && read_kernels(opening) && read_relocations(opening) &&
           each_header(opening, PT_NOTE, read_notes);
}

static struct emu_object *open_object(struct span image, bool loaded, struct emu_refusal *refusal) {
    struct opening opening = {calloc(1, sizeof(struct emu_object)), refusal, .image = image, .loaded = loaded};
    bool opened = opening.object ? read_object(&opening) : refuse(refusal, "out of memory");
    if (opened)
        return opening.object;
    emu_object_close(opening.object);
    return NULL;
}

struct emu_object *emu_object_open(const void *image, size_t size, struct emu_refusal *refusal) {
    return open_object((struct span){image, size}, false, refusal);
}

struct emu_object *emu_object_open_loaded(const void *segments, size_t size, struct emu_refusal *refusal) {
    return open_object((struct span){segments, size}, true, refusal);
}

void emu_object_close(struct emu_object *object) {
    if (!object)
        return;
    for (size_t i = 0; i < object->kernels.count; i++)
        free((char *)object->kernels.items[i].facts.name);
    free(object->kernels.items);
    free((void *)object->by_name);
    free(object->entries);
    free(object->code_pointers.items);
    free(object);
}

const struct emu_kernel *emu_kernel_by_descriptor(const struct emu_object *object, uint64_t descriptor) {
    struct emu_kernel key = {.descriptor = descriptor};
    size_t count = object->kernels.count;
    return count ? bsearch(&key, object->kernels.items, count, sizeof(struct kernel_record), by_descriptor) : NULL;
}

const struct stored_pointer *object_code_pointer(const struct emu_object *object, uint64_t place) {
    struct stored_pointer key = {.place = place};
    size_t count = object->code_pointers.count;
    return count ? bsearch(&key, object->code_pointers.items, count, sizeof key, by_place) : NULL;
}

bool object_is_entry(const struct emu_object *object, uint64_t address) {
    size_t count = object->kernels.count;
    return count && bsearch(&address, object->entries, count, sizeof address, by_address);
}
