// Writes a plain bundle in which the code of siblings stands under the names of the GPUs that need it.
#include "emu.h"
#include "emu/object/choice.h"
#include "emu/object/container.h"

// HIP reads this much of any bundle.
enum { CODE_ALIGNMENT = 4096 };

struct entry {
    char id[MAX_ID_BYTES + 1];
    struct emu_code code;
};

struct contents {
    ARRAY(struct entry) entries;
    bool is_incomplete;
};

// It takes over the code.
static void add(struct contents *contents, const char *prefix, const char *id, struct emu_code code) {
    struct entry entry = {.code = code};
    snprintf(entry.id, sizeof entry.id, "%s%s", prefix, id);
    if (code.bytes && ARRAY_PUSH(&contents->entries, entry))
        return;
    free(code.bytes);
    contents->is_incomplete = true;
}

static bool keep(void *contents, const char *id, const void *image, size_t size) {
    char name[MAX_ID_BYTES + 1] = "";
    if (!*id) { // a bare object
        Elf64_Ehdr header;
        name_by_header(memcpy(&header, image, sizeof header), name, sizeof name);
    }
    void *copy = malloc(size);
    add(contents, *id ? id : "hipv4-amdgcn-amd-amdhsa--", name,
        (struct emu_code){copy ? memcpy(copy, image, size) : NULL, size});
    return true;
}

static size_t aligned(size_t size) { return (size + CODE_ALIGNMENT - 1) / CODE_ALIGNMENT * CODE_ALIGNMENT; }

static struct emu_code write_bundle(const struct entry *entries, uint64_t count) {
    size_t offset = strlen(BUNDLE_MAGIC) + sizeof count, code_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        offset += sizeof(struct bundle_entry) + strlen(entries[i].id);
        code_bytes += aligned(entries[i].code.size);
    }
    offset = aligned(offset);
    uint8_t *bundle = calloc(1, offset + code_bytes);
    if (!bundle)
        return (struct emu_code){0};
    uint8_t *table = mempcpy(mempcpy(bundle, BUNDLE_MAGIC, strlen(BUNDLE_MAGIC)), &count, sizeof count);
    for (const struct entry *entry = entries; entry < entries + count; offset += aligned(entry++->code.size)) {
        struct bundle_entry row = {offset, entry->code.size, strlen(entry->id)};
        table = mempcpy(mempcpy(table, &row, sizeof row), entry->id, row.id_size);
        memcpy(bundle + offset, entry->code.bytes, entry->code.size);
    }
    return (struct emu_code){bundle, offset};
}

struct emu_code emu_bundle_for_siblings(const void *data, size_t size, const char *const *gpus, size_t count) {
    struct contents contents = {0};
    for (size_t i = 0; i < count; i++) {
        struct emu_code code = emu_sibling_code(data, size, gpus[i]);
        if (code.bytes)
            add(&contents, "hipv4-", gpus[i], code);
    }
    struct emu_code bundle = {0};
    bool serves_all = contents.entries.count == count;
    if (contents.entries.count &&
        (serves_all || emu_for_each_code_object(data, size, NULL, keep, &contents, &(struct emu_refusal){0})) &&
        !contents.is_incomplete)
        bundle = write_bundle(contents.entries.items, contents.entries.count);
    for (size_t i = 0; i < contents.entries.count; i++)
        free(contents.entries.items[i].code.bytes);
    free(contents.entries.items);
    return bundle;
}
