// The AMDGPU metadata note: reads the facts that the descriptor lacks, and writes the note of a rewritten kernel.
#include "emu/object/msgpack.h"
#include "emu/object/object.h"
#include "emu/refusal.h"

#define TEXT(literal) ((struct span){(const uint8_t *)(literal), sizeof(literal) - 1})

static void read_argument(struct msgpack_reader *reader, int32_t *dynamic_lds_size_offset,
                          int32_t *hostcall_buffer_offset) {
    struct span kind = {0};
    uint32_t offset = 0;
    for (uint32_t pairs = msgpack_read_map(reader); pairs && !reader->failed; pairs--) {
        struct span key = msgpack_read_string(reader);
        if (span_equals(key, ".value_kind"))
            kind = msgpack_read_string(reader);
        else if (span_equals(key, ".offset"))
            offset = msgpack_read_number(reader);
        else
            msgpack_skip(reader);
    }
    int32_t *wanted = span_equals(kind, "hidden_dynamic_lds_size")  ? dynamic_lds_size_offset
                      : span_equals(kind, "hidden_hostcall_buffer") ? hostcall_buffer_offset
                                                                    : NULL;
    if (wanted) {
        reader->failed |= offset > INT32_MAX;
        *wanted = (int32_t)offset;
    }
}

static void read_kernel(struct emu_object *object, struct msgpack_reader *reader) {
    struct span start = reader->rest, symbol = {0};
    uint32_t max_workgroup_size = 0, kernarg_size = 0;
    int32_t dynamic_lds_size_offset = -1, hostcall_buffer_offset = -1;
    for (uint32_t pairs = msgpack_read_map(reader); pairs && !reader->failed; pairs--) {
        struct span key = msgpack_read_string(reader);
        if (span_equals(key, ".symbol"))
            symbol = msgpack_read_string(reader);
        else if (span_equals(key, ".max_flat_workgroup_size"))
            max_workgroup_size = msgpack_read_number(reader);
        else if (span_equals(key, ".kernarg_segment_size"))
            kernarg_size = msgpack_read_number(reader);
        else if (span_equals(key, ".args"))
            for (uint32_t count = msgpack_read_array(reader); count && !reader->failed; count--)
                read_argument(reader, &dynamic_lds_size_offset, &hostcall_buffer_offset);
        else
            msgpack_skip(reader);
    }
    struct kernel_record *kernel =
        object_kernel_named(object, span_part(symbol, 0, symbol.size - strlen(DESCRIPTOR_SUFFIX)));
    if (!kernel || reader->failed)
        return;
    kernel->metadata = span_part(start, 0, start.size - reader->rest.size);
    kernel->facts.dynamic_lds_size_offset = dynamic_lds_size_offset;
    kernel->facts.hostcall_buffer_offset = hostcall_buffer_offset;
    if (kernarg_size) // hand-written descriptors often leave it out
        kernel->facts.kernarg_size = kernarg_size;
    if (max_workgroup_size && max_workgroup_size < kernel->facts.max_workgroup_size)
        kernel->facts.max_workgroup_size = max_workgroup_size;
    reader->failed = dynamic_lds_size_offset >= 0 && dynamic_lds_size_offset + UINT64_C(4) > kernel->facts.kernarg_size;
    reader->failed |= hostcall_buffer_offset >= 0 && hostcall_buffer_offset + UINT64_C(8) > kernel->facts.kernarg_size;
}

bool metadata_read(struct emu_object *object, struct span note, struct emu_refusal *refusal) {
    struct msgpack_reader reader = {.rest = note};
    for (uint32_t pairs = msgpack_read_map(&reader); pairs && !reader.failed; pairs--) {
        struct span key = msgpack_read_string(&reader);
        if (span_equals(key, "amdhsa.kernels"))
            for (uint32_t count = msgpack_read_array(&reader); count && !reader.failed; count--)
                read_kernel(object, &reader);
        else if (span_equals(key, "amdhsa.target"))
            object->target_id = msgpack_skip(&reader);
        else if (span_equals(key, "amdhsa.version"))
            object->metadata_version = msgpack_skip(&reader);
        else
            msgpack_skip(&reader);
    }
    return !reader.failed ||
           refuse(refusal, "the code object's metadata is malformed near its byte %zu", note.size - reader.rest.size);
}

// The original's map, with the numbers that rewriting changes.
static void write_kernel(const struct emu_object *object, const struct kernel_record *kernel,
                         const struct isa_descriptor *descriptor, struct msgpack_writer *writer) {
    struct isa_kernel_setup setup;
    isa_descriptor_read(object->target, descriptor, &setup);
    const struct {
        const char *key;
        uint32_t value;
    } changed[] = {
        {".sgpr_count", setup.sgprs},
        {".vgpr_count", setup.vgprs + setup.agprs},
        {".agpr_count", setup.agprs},
        {".group_segment_fixed_size", descriptor->group_segment_size},
        {".private_segment_fixed_size", descriptor->private_segment_size},
    };
    const size_t count = sizeof changed / sizeof *changed;
    struct msgpack_reader reader = {.rest = kernel->metadata};
    uint32_t pairs = msgpack_read_map(&reader);
    for (msgpack_write_map(writer, pairs); pairs; pairs--) {
        struct span key = msgpack_read_string(&reader), value = msgpack_skip(&reader);
        size_t row = 0;
        while (row < count && !span_equals(key, changed[row].key))
            row++;
        msgpack_write_string(writer, key);
        if (row < count)
            msgpack_write_number(writer, changed[row].value);
        else
            msgpack_write_encoded(writer, value);
    }
}

static void write_if_present(struct msgpack_writer *writer, struct span key, struct span value) {
    if (!value.size)
        return;
    msgpack_write_string(writer, key);
    msgpack_write_encoded(writer, value);
}

void metadata_write(const struct emu_object *object, const struct kernel_record *kernel,
                    const struct isa_descriptor *descriptor, struct msgpack_writer *writer) {
    msgpack_write_map(writer, 1 + !!object->target_id.size + !!object->metadata_version.size);
    msgpack_write_string(writer, TEXT("amdhsa.kernels"));
    msgpack_write_array(writer, !!kernel->metadata.size);
    if (kernel->metadata.size)
        write_kernel(object, kernel, descriptor, writer);
    write_if_present(writer, TEXT("amdhsa.target"), object->target_id);
    write_if_present(writer, TEXT("amdhsa.version"), object->metadata_version);
}
