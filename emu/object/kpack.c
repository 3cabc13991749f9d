// An archive starts with the magic, a 32-bit version and the 64-bit offset of its table of contents, a MessagePack map:
//
//     toc                     owner -> target -> {ordinal, original_size}
//     compression_scheme      "none" or "zstd-per-kernel"
//     blobs                   for "none": an {offset, size} for each ordinal
//     zstd_offset, zstd_size  for zstd: where a 32-bit count lies, and then for each ordinal a 32-bit size and a frame
#include "emu/object/kpack.h"

#include <inttypes.h>

#include "emu/object/compressed.h"
#include "emu/object/msgpack.h"
#include "emu/refusal.h"

enum { VERSION = 1 };

#define DAMAGED "the kpack archive's table of contents is damaged or cut short"

struct header {
    char magic[4];
    uint32_t version;
    uint64_t contents;
};

struct blobs {
    struct span *by_ordinal;
    uint32_t count;
};

// A reader of the value that `map` has for `key`; one that has failed if there is none.
static struct msgpack_reader member(struct span map, const char *key) {
    struct msgpack_reader reader = {.rest = map};
    for (uint32_t pairs = msgpack_read_map(&reader); pairs && !reader.failed; pairs--) {
        if (span_equals(msgpack_read_string(&reader), key))
            return reader;
        msgpack_skip(&reader);
    }
    return (struct msgpack_reader){.failed = true};
}

// What is no number reads as one that no offset, size or ordinal can be.
static uint64_t number(struct span map, const char *key) {
    struct msgpack_reader reader = member(map, key);
    uint64_t value = msgpack_read_wide_number(&reader);
    return reader.failed ? UINT64_MAX : value;
}

static bool is_name(struct span text) {
    return text.size && text.size <= KPACK_MAX_NAME_BYTES && !memchr(text.bytes, 0, text.size);
}

static bool make_room(struct blobs *blobs, struct emu_refusal *refusal) {
    if (blobs->count > KPACK_MAX_ENTRIES)
        return refuse(refusal, "the kpack archive has %u code objects, and the limit is %d", blobs->count,
                      KPACK_MAX_ENTRIES);
    blobs->by_ordinal = calloc(blobs->count + 1, sizeof *blobs->by_ordinal);
    return blobs->by_ordinal || refuse(refusal, "there is not enough memory to read the kpack archive");
}

static bool find_plain_blobs(struct span file, struct span contents, struct blobs *blobs, struct emu_refusal *refusal) {
    struct msgpack_reader list = member(contents, "blobs");
    blobs->count = msgpack_read_array(&list);
    if (!make_room(blobs, refusal))
        return false;
    for (uint32_t ordinal = 0; ordinal < blobs->count; ordinal++) {
        struct span place = msgpack_skip(&list);
        blobs->by_ordinal[ordinal] = span_part(file, number(place, "offset"), number(place, "size"));
    }
    return !list.failed || refuse(refusal, DAMAGED);
}

static bool find_frames(struct span file, struct span contents, struct blobs *blobs, struct emu_refusal *refusal) {
    struct span frames = span_part(file, number(contents, "zstd_offset"), number(contents, "zstd_size"));
    if (!span_read(frames, 0, &blobs->count, sizeof blobs->count))
        return refuse(refusal, "the kpack archive's compressed part lies outside the file");
    if (!make_room(blobs, refusal))
        return false;
    uint64_t at = sizeof blobs->count;
    for (uint32_t ordinal = 0, size; ordinal < blobs->count && span_read(frames, at, &size, sizeof size); ordinal++) {
        blobs->by_ordinal[ordinal] = span_part(frames, at + sizeof size, size);
        at += sizeof size + size;
    }
    return true;
}

static bool add_entry(struct kpack *archive, struct kpack_entry entry, struct span facts, const struct blobs *blobs,
                      struct emu_refusal *refusal) {
    uint64_t ordinal = number(facts, "ordinal");
    if (ordinal >= blobs->count)
        return refuse(refusal, DAMAGED);
    if (!is_name(entry.owner) || !is_name(entry.target))
        return refuse(refusal, "a name in the kpack archive is empty, holds a NUL or has over %d bytes",
                      KPACK_MAX_NAME_BYTES);
    entry.stored = blobs->by_ordinal[ordinal];
    entry.size = archive->compressed ? number(facts, "original_size") : entry.stored.size;
    if (!entry.stored.bytes)
        return refuse(refusal, "the kpack archive is cut short in code object %" PRIu64, ordinal);
    if (entry.size == UINT64_MAX)
        return refuse(refusal, "the kpack archive gives no size for code object %" PRIu64, ordinal);
    if (entry.size > EMU_MAX_OBJECT_BYTES)
        return refuse(refusal, "a code object in the kpack archive has %" PRIu64 " bytes, and the limit is %u",
                      entry.size, EMU_MAX_OBJECT_BYTES);
    if (archive->entries.count == KPACK_MAX_ENTRIES)
        return refuse(refusal, "the kpack archive has more than %d entries", KPACK_MAX_ENTRIES);
    return ARRAY_PUSH(&archive->entries, entry) ||
           refuse(refusal, "there is not enough memory to read the kpack archive");
}

static bool read_entries(struct span contents, const struct blobs *blobs, struct kpack *archive,
                         struct emu_refusal *refusal) {
    struct msgpack_reader reader = member(contents, "toc");
    uint64_t total = 0;
    for (uint32_t owners = msgpack_read_map(&reader); owners && !reader.failed; owners--) {
        struct span owner = msgpack_read_string(&reader);
        for (uint32_t targets = msgpack_read_map(&reader); targets; targets--) {
            struct kpack_entry entry = {owner, .target = msgpack_read_string(&reader)};
            if (!add_entry(archive, entry, msgpack_skip(&reader), blobs, refusal))
                return false;
            total += archive->entries.items[archive->entries.count - 1].size;
        }
    }
    if (total > KPACK_MAX_TOTAL_BYTES)
        return refuse(refusal, "the kpack archive unpacks to %" PRIu64 " bytes, and the limit is %" PRIu64, total,
                      KPACK_MAX_TOTAL_BYTES);
    return !reader.failed || refuse(refusal, DAMAGED);
}

bool kpack_open(struct span file, struct kpack *archive, struct emu_refusal *refusal) {
    struct header header;
    *archive = (struct kpack){0};
    if (!span_starts_with(file, KPACK_MAGIC))
        return refuse(refusal, "this is not a kpack archive");
    if (!span_read(file, 0, &header, sizeof header))
        return refuse(refusal, "the kpack archive is cut short in its header");
    if (header.version != VERSION)
        return refuse(refusal, "kpack archives of version %u are not supported, only of version %d", header.version,
                      VERSION);
    struct span contents = msgpack_skip(&(struct msgpack_reader){.rest = span_from(file, header.contents)});
    struct msgpack_reader reader = member(contents, "compression_scheme");
    struct span scheme = msgpack_read_string(&reader);
    if (!is_name(scheme))
        return refuse(refusal, DAMAGED);
    archive->compressed = span_equals(scheme, "zstd-per-kernel");
    if (!archive->compressed && !span_equals(scheme, "none"))
        return refuse(refusal, "kpack archives with the compression \"%.*s\" are not supported", (int)scheme.size,
                      scheme.bytes);
    struct blobs blobs = {0};
    bool read = (archive->compressed ? find_frames : find_plain_blobs)(file, contents, &blobs, refusal) &&
                read_entries(contents, &blobs, archive, refusal);
    free(blobs.by_ordinal);
    return read;
}

// A plain entry is copied too, since it lies at any alignment.
void *kpack_extract(const struct kpack *archive, const struct kpack_entry *entry, struct emu_refusal *refusal) {
    size_t used;
    if (archive->compressed)
        return decompress(METHOD_ZSTD, entry->stored, entry->size, "code object", &used, refusal);
    void *copy = malloc(entry->size + 1);
    if (!copy)
        refuse(refusal, "there is not enough memory to read the code object");
    return copy ? memcpy(copy, entry->stored.bytes, entry->size) : NULL;
}

bool kpack_read_marker(struct span section, struct kpack_marker *marker, struct emu_refusal *refusal) {
    struct msgpack_reader name = member(section, "kernel_name"), paths = member(section, "kpack_search_paths");
    marker->name = msgpack_read_string(&name);
    marker->path_count = msgpack_read_array(&paths);
    if (marker->path_count > KPACK_MAX_PATHS)
        return refuse(refusal, "its kpack marker has %u paths, and the limit is %d", marker->path_count,
                      KPACK_MAX_PATHS);
    bool sound = is_name(marker->name) && marker->path_count;
    for (unsigned index = 0; index < marker->path_count; index++)
        sound &= is_name(marker->paths[index] = msgpack_read_string(&paths));
    return sound || refuse(refusal, "its GPU code is unread: the marker that names its kpack archives is damaged");
}

bool kpack_belongs_to(const struct kpack_entry *entry, const struct kpack_marker *marker) {
    struct span rest = span_from(entry->owner, marker->name.size);
    return rest.bytes && !memcmp(entry->owner.bytes, marker->name.bytes, marker->name.size) &&
           (!rest.size || rest.bytes[0] == '#');
}
