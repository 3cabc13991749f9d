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

static bool same_bytes(const void *one, const void *other, size_t size) { return !size || !memcmp(one, other, size); }

static bool same_span(struct span one, struct span other) {
    return one.size == other.size && same_bytes(one.bytes, other.bytes, one.size);
}

static bool same_kernel(const struct kernel_record *one, const struct kernel_record *other) {
    return one->facts.descriptor == other->facts.descriptor && !strcmp(one->facts.name, other->facts.name) &&
           same_bytes(&one->descriptor, &other->descriptor, sizeof one->descriptor) &&
           same_span(one->metadata, other->metadata);
}

// Data is left out: no rewrite reads it, and the loader has written addresses into it.
static bool same_segment(const struct segment *one, const struct segment *other) {
    return one->address == other->address && one->executable == other->executable &&
           (!one->executable || same_span(one->contents, other->contents));
}

bool emu_objects_are_alike(const struct emu_object *one, const struct emu_object *other) {
    bool alike =
        same_bytes(&one->header, &other->header, sizeof one->header) && one->segment_count == other->segment_count &&
        one->kernels.count == other->kernels.count && one->code_pointers.count == other->code_pointers.count &&
        same_bytes(one->code_pointers.items, other->code_pointers.items,
                   one->code_pointers.count * sizeof *one->code_pointers.items) &&
        same_span(one->target_id, other->target_id) && same_span(one->metadata_version, other->metadata_version);
    for (size_t i = 0; alike && i < one->kernels.count; i++)
        alike = same_kernel(&one->kernels.items[i], &other->kernels.items[i]);
    for (unsigned i = 0; alike && i < one->segment_count; i++)
        alike = same_segment(&one->segments[i], &other->segments[i]);
    return alike;
}
