// Questions to an open code object.
#include "emu/object/object.h"

static struct span bytes_at(const struct emu_object *object, uint64_t address, bool code_only) {
    for (unsigned i = 0; i < object->segment_count; i++) {
        const struct segment *segment = &object->segments[i];
        if (address - segment->address < segment->contents.size && (segment->executable || !code_only))
            return span_from(segment->contents, address - segment->address);
    }
    return (struct span){0};
}

struct span object_bytes(const struct emu_object *object, uint64_t address) { return bytes_at(object, address, false); }
struct span object_code(const struct emu_object *object, uint64_t address) { return bytes_at(object, address, true); }

const char *emu_object_target(const struct emu_object *object) { return object->target ? object->target->name : NULL; }

unsigned emu_object_version(const struct emu_object *object) {
    return object->header.e_ident[EI_ABIVERSION] + ELF_ABI_TO_VERSION;
}

size_t emu_kernel_count(const struct emu_object *object) { return object->kernels.count; }

const struct emu_kernel *emu_kernel_at(const struct emu_object *object, size_t index) {
    return index < object->kernels.count ? &object->kernels.items[index].facts : NULL;
}

static int compare_name(const void *key, const void *member) {
    const struct span *name = key;
    const char *candidate = (*(struct kernel_record *const *)member)->facts.name;
    size_t length = strlen(candidate);
    int order = memcmp(name->bytes, candidate, name->size < length ? name->size : length);
    return order ? order : (name->size > length) - (name->size < length);
}

struct kernel_record *object_kernel_named(const struct emu_object *object, struct span name) {
    if (!object->kernels.count || !name.bytes)
        return NULL;
    struct kernel_record **found = (struct kernel_record **)bsearch(
        &name, (void *)object->by_name, object->kernels.count, sizeof(struct kernel_record *), compare_name);
    return found ? *found : NULL;
}

const struct emu_kernel *emu_kernel_by_name(const struct emu_object *object, const char *name) {
    return (const struct emu_kernel *)object_kernel_named(object, (struct span){(const uint8_t *)name, strlen(name)});
}
