// Kpack archives, and the markers in host files that lead to them.
#include "emu/object/kpack.h"

#include "tests/fuzz/fuzz.h"

static void check_name(struct span name) {
    assert(name.size && name.size <= KPACK_MAX_NAME_BYTES && !memchr(name.bytes, 0, name.size));
}

static void read_marker(struct span section) {
    struct emu_refusal refusal = {0};
    struct kpack_marker marker;
    if (!kpack_read_marker(section, &marker, &refusal)) {
        check_refusal(&refusal);
        return;
    }
    check_name(marker.name);
    for (unsigned index = 0; index < marker.path_count; index++)
        check_name(marker.paths[index]);
    assert(kpack_belongs_to(&(struct kpack_entry){.owner = marker.name}, &marker));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct span file = {data, size}, section = kpack_marker_section(file);
    struct emu_refusal refusal = {0};
    struct kpack archive;
    if (section.bytes)
        read_marker(section);
    bool opened = kpack_open(file, &archive, &refusal);
    if (!opened)
        check_refusal(&refusal);
    for (size_t index = 0; opened && index < archive.entries.count; index++) {
        const struct kpack_entry *entry = &archive.entries.items[index];
        check_name(entry->owner);
        check_name(entry->target);
        void *image = kpack_extract(&archive, entry, &refusal);
        struct emu_object *object = image ? emu_object_open(image, entry->size, &refusal) : NULL;
        if (object)
            emu_object_close(object);
        else
            check_refusal(&refusal);
        free(image);
    }
    free(archive.entries.items);
    return 0;
}
