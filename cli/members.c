// libarchive is opened at first use. Linked, it would bring the system's libstdc++ into `rocshim doctor`, which then
// cannot load a ROCm that has a newer one of its own.
#include "cli/members.h"

#include <dlfcn.h>
#include <locale.h>
#include <sys/stat.h>

#define LIBRARY "libarchive.so.13"
enum { HEAD_BYTES = 512, TAR_MAGIC_AT = 257, CHUNK_BYTES = 1 << 20 };
enum { ARCHIVE_EOF = 1, ARCHIVE_WARN = -20, ARCHIVE_FORMAT_RAW = 0x90000 };

struct archive;
struct archive_entry;

#define FUNCTIONS(X)                                                                                                   \
    X(struct archive *, read_new, void)                                                                                \
    X(int, read_open_memory, struct archive *, const void *, size_t)                                                   \
    X(int, read_next_header, struct archive *, struct archive_entry **)                                                \
    X(ssize_t, read_data, struct archive *, void *, size_t)                                                            \
    X(int, read_free, struct archive *)                                                                                \
    X(int, format, struct archive *)                                                                                   \
    X(int, filter_count, struct archive *)                                                                             \
    X(const char *, error_string, struct archive *)                                                                    \
    X(const char *, entry_pathname, struct archive_entry *)                                                            \
    X(const char *, entry_hardlink, struct archive_entry *)                                                            \
    X(mode_t, entry_filetype, struct archive_entry *)                                                                  \
    X(int64_t, entry_size, struct archive_entry *)

#define DECLARE(result, name, ...) static result (*archive_##name)(__VA_ARGS__);
FUNCTIONS(DECLARE)

// A zip file is read by its table of contents, so one that is cut short is an error.
#define FORMAT(name) "archive_read_support_format_" name
#define FILTER(name) "archive_read_support_filter_" name
static const char *const supports[] = {FORMAT("ar"),    FORMAT("zip_seekable"), FORMAT("tar"),  FORMAT("cpio"),
                                       FORMAT("empty"), FORMAT("raw"),          FILTER("gzip"), FILTER("xz"),
                                       FILTER("zstd"),  FILTER("rpm"),          FILTER("bzip2")};

#define THIN_MAGIC "!<thin>\n"
static const char *const magics[] = {"!<arch>\n", THIN_MAGIC,         "PK\3\4",          "\x1f\x8b\x08",
                                     "\3757zXZ",  "\x28\xb5\x2f\xfd", "\xed\xab\xee\xdb"};

bool is_packed(struct span head) {
    for (size_t index = 0; index < sizeof magics / sizeof *magics; index++)
        if (span_starts_with(head, magics[index]))
            return true;
    return span_starts_with(span_from(head, TAR_MAGIC_AT), "ustar") ||
           (span_starts_with(head, "BZh") && span_starts_with(span_from(head, 4), "1AY&SY"));
}

static struct archive *new_reader(void) {
    static void *library;
    if (!library && !(library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL)))
        return NULL;
#define FIND(result, name, ...)                                                                                        \
    if (!(archive_##name = dlsym(library, "archive_" #name)))                                                          \
        return NULL;
    FUNCTIONS(FIND)
    struct archive *archive = archive_read_new();
    for (size_t index = 0; archive && index < sizeof supports / sizeof *supports; index++) {
        int (*support)(struct archive *) = dlsym(library, supports[index]);
        support(archive);
    }
    return archive;
}

struct reading {
    struct archive *archive;
    struct unpacking *used;
    ARRAY(uint8_t) member;
};

// These return NULL or the cause.
static const char *last_error(struct archive *archive) {
    return archive_error_string(archive) ? archive_error_string(archive) : "it is damaged";
}

static const char *count_unpacked(struct unpacking *used, uint64_t bytes) {
    if (bytes > MOST_UNPACKED_BYTES - used->unpacked_bytes)
        return "the file unpacks to more than 64 GiB";
    used->unpacked_bytes += bytes;
    return NULL;
}

static const char too_large[] = "it unpacks to more than 4 GiB";

// Reads until the member ends or `size` of its bytes are at hand.
static const char *read_up_to(struct reading *reading, size_t size) {
    while (reading->member.count < size) {
        size_t wanted = size - reading->member.count < CHUNK_BYTES ? size - reading->member.count : CHUNK_BYTES;
        if (!ARRAY_RESERVE(&reading->member, wanted))
            return "there is not enough memory to unpack it";
        ssize_t got = archive_read_data(reading->archive, reading->member.items + reading->member.count, wanted);
        if (got <= 0)
            return got ? last_error(reading->archive) : NULL;
        reading->member.count += got;
    }
    return NULL;
}

// A member's stated size is counted first, since passing over it can mean unpacking it. It may be missing, or untrue.
static const char *visit_member(struct reading *reading, const char *name, uint64_t stated,
                                struct member_visitor visitor) {
    struct unpacking *used = reading->used;
    uint64_t room = MOST_HELD_BYTES - used->held_bytes;
    reading->member.count = 0;
    const char *cause = count_unpacked(used, stated);
    if (cause || (cause = read_up_to(reading, HEAD_BYTES)) ||
        !visitor.wants(name, (struct span){reading->member.items, reading->member.count}))
        return cause;
    if (stated > room || (cause = read_up_to(reading, room + 1)) || reading->member.count > room)
        return cause ? cause : too_large;
    struct span contents = {reading->member.items, reading->member.count};
    if (contents.size > stated && (cause = count_unpacked(used, contents.size - stated)))
        return cause;
    used->held_bytes += contents.size;
    visitor.visit(visitor.context, name, contents);
    used->held_bytes -= contents.size;
    return NULL;
}

static const char *visit_each(struct reading *reading, struct member_visitor visitor, const char **name) {
    struct archive *archive = reading->archive;
    struct archive_entry *entry;
    for (int status; *name = "", (status = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;) {
        if (status && status != ARCHIVE_WARN)
            return last_error(archive);
        bool is_raw = archive_format(archive) == ARCHIVE_FORMAT_RAW;
        if (is_raw && archive_filter_count(archive) == 1)
            return "it is cut short or damaged";
        if (reading->used->members++ >= MOST_MEMBERS)
            return "the file has more than 1,048,576 members";
        mode_t type = archive_entry_filetype(entry);
        if (S_ISDIR(type) || (!visitor.takes_links && (S_ISLNK(type) || archive_entry_hardlink(entry))))
            continue;
        if (!is_raw && !(*name = archive_entry_pathname(entry)))
            *name = "?";
        const char *cause = visit_member(reading, *name, archive_entry_size(entry), visitor);
        if (cause || is_raw)
            return cause;
    }
    return NULL;
}

bool visit_members(struct span packed, struct member_visitor visitor, struct unpacking *used, struct text *cause) {
    static locale_t utf8; // in any other, libarchive drops the names that it cannot convert
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t outer = uselocale(utf8);
    struct reading reading = {new_reader(), .used = used};
    const char *name = "", *fault;
    used->depth++;
    if (!reading.archive)
        fault = "reading it needs " LIBRARY ", which cannot be opened";
    else if (span_starts_with(packed, THIN_MAGIC))
        fault = "a thin archive only names its members: check those files";
    else if (used->depth > MOST_NESTING)
        fault = "archives lie more than 4 deep";
    else if (archive_read_open_memory(reading.archive, packed.bytes, packed.size))
        fault = last_error(reading.archive);
    else
        fault = visit_each(&reading, visitor, &name);
    used->depth--;
    if (fault)
        text_printf(cause, "unread%s%s%s: %s", *name ? " from " : "", name, *name ? " on" : "", fault);
    if (reading.archive)
        archive_read_free(reading.archive);
    free(reading.member.items);
    uselocale(outer);
    return !fault;
}
