// Finds code objects in what holds them: clang's offload bundles, and the .hip_fatbin section of a host file, which is
// a run of bundles with padding between them.
#include "emu/object/container.h"

#include <elf.h>

#include "emu/object/choice.h"
#include "emu/object/compressed.h"
#include "emu/object/kpack.h"
#include "emu/object/object.h"
#include "emu/refusal.h"

#define ARCHITECTURE "amdgcn"
#define MOVED_WRAPPER_MAGIC "HIPK"

// The last two hold what clang's two drivers leave for a later link. An UNLINKED section's name goes on with a target.
enum { FAT_BINARY, WRAPPERS, KPACK_MARKER, OFFLOADING, UNLINKED, DYNAMIC_NAMES, HOST_SECTIONS };
static const char *const section_names[HOST_SECTIONS] = {".hip_fatbin",      ".hipFatBinSegment", ".rocm_kpack_ref",
                                                         ".llvm.offloading", BUNDLE_MAGIC,        ".dynstr"};

struct walk {
    emu_visitor *visit;
    void *context;
    struct emu_refusal *refusal;
    struct choice unmade; // what each bundle's choice starts as
    bool stopped;
};

static bool is_gpu_elf(struct span data) {
    Elf64_Ehdr header;
    return span_starts_with(data, ELFMAG) && span_read(data, 0, &header, sizeof header) &&
           header.e_machine == EM_AMDGPU;
}

// Offers the entries in the table at `start`, whose code may be cut off. False if the table is not all there.
static bool offer_table(struct span start, struct choice *choice) {
    uint64_t count, at = strlen(BUNDLE_MAGIC) + sizeof count;
    if (!span_read(start, strlen(BUNDLE_MAGIC), &count, sizeof count) || count > EMU_MAX_BUNDLE_ENTRIES)
        return false;
    struct bundle_entry entry;
    for (unsigned i = 0; i < count; i++, at += sizeof entry + entry.id_size) {
        char id[MAX_ID_BYTES + 1] = "";
        if (!span_read(start, at, &entry, sizeof entry) || entry.id_size > MAX_ID_BYTES ||
            !span_read(start, at + sizeof entry, id, entry.id_size))
            return false;
        if (entry.size)
            choice_offer(choice, i, id);
    }
    return true;
}

static void offer_bare_object(struct span object, struct choice *choice) {
    Elf64_Ehdr header;
    char id[MAX_ID_BYTES + 1];
    memcpy(&header, object.bytes, sizeof header);
    name_by_header(&header, id, sizeof id);
    choice_offer(choice, 0, id);
}

// Unpacks no more than the table. False if that cannot be had so.
static bool offer_bundle(struct span data, struct choice *choice) {
    uint8_t start[4096];
    if (span_starts_with(data, COMPRESSED_MAGIC))
        data = (struct span){start, decompress_start(data, start, sizeof start)};
    return span_starts_with(data, BUNDLE_MAGIC) && offer_table(data, choice);
}

bool may_choose_sibling(struct span data, const char *gpu) {
    struct choice choice = {gpu, .may_retarget = true};
    if (is_gpu_elf(data))
        offer_bare_object(data, &choice);
    else if (!offer_bundle(data, &choice))
        return span_starts_with(data, COMPRESSED_MAGIC);
    return chooses_sibling(&choice);
}

// Reads the entry at `*at`, and moves that on to the next.
static bool read_entry(struct walk *walk, struct span bundle, unsigned index, uint64_t *at, char id[MAX_ID_BYTES + 1],
                       struct span *image) {
    struct bundle_entry entry;
    if (!span_read(bundle, *at, &entry, sizeof entry))
        return refuse(walk->refusal, "the offload bundle is cut short in entry %u", index);
    if (entry.id_size > MAX_ID_BYTES)
        return refuse(walk->refusal, "entry %u of the offload bundle has a name of over %d bytes", index, MAX_ID_BYTES);
    *image = span_part(bundle, entry.offset, entry.size);
    if (!span_read(bundle, *at + sizeof entry, id, entry.id_size) || (entry.size && !image->bytes))
        return refuse(walk->refusal, "the offload bundle is cut short in entry %u", index);
    id[entry.id_size] = '\0';
    *at += sizeof entry + entry.id_size;
    return true;
}

// With no visitor it only measures.
static bool walk_plain_bundle(struct walk *walk, struct span bundle, size_t *size) {
    uint64_t count, first = strlen(BUNDLE_MAGIC) + sizeof count, at = first;
    if (!span_read(bundle, strlen(BUNDLE_MAGIC), &count, sizeof count))
        return refuse(walk->refusal, "the offload bundle is cut short in its header");
    if (count > EMU_MAX_BUNDLE_ENTRIES)
        return refuse(walk->refusal, "the offload bundle has more than %d entries", EMU_MAX_BUNDLE_ENTRIES);
    struct choice choice = walk->unmade;
    char id[MAX_ID_BYTES + 1] = "";
    struct span image = {0};
    *size = first;
    for (unsigned i = 0; i < count; i++) {
        if (!read_entry(walk, bundle, i, &at, id, &image))
            return false;
        size_t end = image.size ? (size_t)(image.bytes - bundle.bytes) + image.size : 0;
        *size = at > *size ? at : *size;
        *size = end > *size ? end : *size;
        if (image.size)
            choice_offer(&choice, i, id);
    }
    at = first;
    for (unsigned i = 0; walk->visit && i < count && !walk->stopped; i++)
        if (read_entry(walk, bundle, i, &at, id, &image) && image.size && is_chosen(&choice, i) &&
            (is_gpu_elf(image) || strstr(id, ARCHITECTURE)))
            walk->stopped = !walk->visit(walk->context, id, image.bytes, image.size);
    return true;
}

static bool walk_bundle(struct walk *walk, struct span data, size_t *size) {
    if (span_starts_with(data, BUNDLE_MAGIC))
        return walk_plain_bundle(walk, data, size);
    if (!span_starts_with(data, COMPRESSED_MAGIC))
        return refuse(walk->refusal, "this is not a code object, an offload bundle or a file that holds them");
    struct span plain;
    size_t plain_size;
    if (!decompress_bundle(data, &plain, size, walk->refusal))
        return false;
    bool walked = span_starts_with(plain, BUNDLE_MAGIC)
                      ? walk_plain_bundle(walk, plain, &plain_size)
                      : refuse(walk->refusal, "the compressed bundle holds no offload bundle");
    free((void *)plain.bytes);
    return walked;
}

static struct span after_padding(struct span data, size_t at) {
    while (at < data.size && !data.bytes[at])
        at++;
    return span_from(data, at);
}

static bool walk_bundles(struct walk *walk, struct span data) {
    do {
        size_t size = 0;
        if (!walk_bundle(walk, data, &size))
            return false;
        data = after_padding(data, size);
    } while (!walk->stopped && (span_starts_with(data, BUNDLE_MAGIC) || span_starts_with(data, COMPRESSED_MAGIC)));
    return walk->stopped || !data.size || refuse(walk->refusal, "what follows an offload bundle is no bundle");
}

static bool is_section(const char *name, unsigned kind) {
    if (kind == UNLINKED)
        return !strncmp(name, BUNDLE_MAGIC, strlen(BUNDLE_MAGIC)) && strstr(name, ARCHITECTURE);
    return !strcmp(name, section_names[kind]);
}

static const char *name_in(struct span names, uint64_t offset) {
    struct span name = span_from(names, offset);
    return name.size && !name.bytes[name.size - 1] ? (const char *)name.bytes : NULL;
}

static bool find_sections(const Elf64_Ehdr *elf, struct span file, struct span found[HOST_SECTIONS],
                          struct emu_refusal *refusal) {
    Elf64_Shdr header;
    struct span table = span_part(file, elf->e_shoff, elf->e_shnum * sizeof header);
    if (!span_read(table, elf->e_shstrndx * sizeof header, &header, sizeof header))
        return refuse(refusal, "the ELF file's section table is missing or cut short");
    struct span names = span_part(file, header.sh_offset, header.sh_size);
    if (!name_in(names, 0))
        return refuse(refusal, "the ELF file's section names are missing or cut short");
    for (size_t at = 0; span_read(table, at, &header, sizeof header); at += sizeof header) {
        const char *name = name_in(names, header.sh_name);
        if (!name || header.sh_type == SHT_NOBITS || !header.sh_size)
            continue;
        for (unsigned kind = 0; kind < HOST_SECTIONS; kind++) {
            if (found[kind].bytes || !is_section(name, kind))
                continue;
            found[kind] = span_part(file, header.sh_offset, header.sh_size);
            if (!found[kind].bytes)
                return refuse(refusal, "the ELF file is cut short in its %s section", name);
        }
    }
    return true;
}

static bool read_host_file(struct span file, struct span found[HOST_SECTIONS], struct emu_refusal *refusal) {
    Elf64_Ehdr header;
    if (!span_read(file, 0, &header, sizeof header) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB)
        return refuse(refusal, "the ELF file is cut short, or not for a 64-bit little-endian machine");
    if (!header.e_shnum)
        return refuse(refusal, "the ELF file has no sections, or more than %d", SHN_LORESERVE - 1);
    return find_sections(&header, file, found, refusal);
}

// Where the code has moved to an archive, what remains of the fat binary is scraps or nothing.
static bool walk_host_file(struct walk *walk, struct span file) {
    struct span sections[HOST_SECTIONS] = {0};
    if (!read_host_file(file, sections, walk->refusal))
        return false;
    if (sections[KPACK_MARKER].bytes)
        return refuse(walk->refusal, "its GPU code is unread: it is in kpack archives");
    if (span_starts_with(sections[WRAPPERS], MOVED_WRAPPER_MAGIC))
        return refuse(walk->refusal, "its GPU code is unread: it is in kpack archives, and no %s section names them",
                      section_names[KPACK_MARKER]);
    if (sections[FAT_BINARY].bytes && !walk_bundles(walk, sections[FAT_BINARY]))
        return false;
    struct span offloading = sections[OFFLOADING];
    if (offloading.bytes && memmem(offloading.bytes, offloading.size, ARCHITECTURE, strlen(ARCHITECTURE)))
        return refuse(walk->refusal, "its GPU code is unread: it is in a %s section, as -fgpu-rdc and OpenMP leave it",
                      section_names[OFFLOADING]);
    return !sections[UNLINKED].bytes ||
           refuse(walk->refusal,
                  "its GPU code is unread: -fgpu-rdc leaves it to be compiled when the object is linked");
}

static struct span host_section(struct span file, unsigned kind) {
    struct span sections[HOST_SECTIONS] = {0};
    struct emu_refusal refusal;
    if (span_starts_with(file, ELFMAG) && !is_gpu_elf(file))
        read_host_file(file, sections, &refusal);
    return sections[kind];
}

struct span kpack_marker_section(struct span file) { return host_section(file, KPACK_MARKER); }

bool emu_links_by_name(const void *file, size_t size, const char *part) {
    struct span names = host_section((struct span){file, size}, DYNAMIC_NAMES);
    return names.bytes && memmem(names.bytes, names.size, part, strlen(part));
}

bool emu_has_only_siblings_code(const void *file, size_t size, const char *gpu) {
    struct emu_refusal refusal;
    bool has_siblings = false;
    for (struct span rest = host_section((struct span){file, size}, FAT_BINARY); rest.size;) {
        struct choice choice = {gpu, .may_retarget = true};
        size_t length = span_starts_with(rest, COMPRESSED_MAGIC) ? compressed_bundle_size(rest) : 0;
        if (span_starts_with(rest, BUNDLE_MAGIC))
            walk_plain_bundle(&(struct walk){.refusal = &refusal}, rest, &length);
        if (!length || !offer_bundle(rest, &choice) || (chooses_any(&choice) && !chooses_sibling(&choice)))
            return false;
        has_siblings |= chooses_sibling(&choice);
        rest = after_padding(rest, length);
    }
    return has_siblings;
}

bool emu_for_each_code_object(const void *data, size_t size, const char *gpu, emu_visitor *visit, void *context,
                              struct emu_refusal *refusal) {
    struct span all = {data, size};
    struct walk walk = {visit, context, refusal, .unmade = {gpu, .may_retarget = true}};
    if (!is_gpu_elf(all))
        return span_starts_with(all, ELFMAG) ? walk_host_file(&walk, all) : walk_bundles(&walk, all);
    offer_bare_object(all, &walk.unmade);
    if (is_chosen(&walk.unmade, 0))
        visit(context, "", data, size);
    return true;
}

// The section table and the sections are all that ROCr and HIP read, and they measure an image the same way.
static size_t code_object_size(struct span data) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!span_read(data, 0, &header, sizeof header) || header.e_shoff > data.size)
        return 0;
    uint64_t size = header.e_shoff + header.e_shnum * sizeof section;
    for (unsigned i = 0; i < header.e_shnum; i++) {
        if (!span_read(data, header.e_shoff + i * sizeof section, &section, sizeof section))
            return 0;
        if (section.sh_type == SHT_NOBITS)
            continue;
        if (!span_part(data, section.sh_offset, section.sh_size).bytes)
            return 0;
        size = section.sh_offset + section.sh_size > size ? section.sh_offset + section.sh_size : size;
    }
    return size;
}

// strncmp stops at the first difference, so nothing is read beyond a short image that is none of these.
size_t emu_image_size(const void *data) {
    struct span unbounded = {data, EMU_MAX_OBJECT_BYTES};
    struct emu_refusal refusal;
    size_t size = 0;
    if (!strncmp(data, ELFMAG, SELFMAG))
        return is_gpu_elf(unbounded) ? code_object_size(unbounded) : 0;
    if (!strncmp(data, COMPRESSED_MAGIC, strlen(COMPRESSED_MAGIC)))
        return compressed_bundle_size(unbounded);
    bool plain = !strncmp(data, BUNDLE_MAGIC, strlen(BUNDLE_MAGIC));
    return plain && walk_plain_bundle(&(struct walk){.refusal = &refusal}, unbounded, &size) ? size : 0;
}

bool emu_is_compressed(const void *data, size_t size) {
    return span_starts_with((struct span){data, size}, COMPRESSED_MAGIC);
}
