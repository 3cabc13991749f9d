// Each write starts where the lasting text ends, and so replaces the closing brackets of the write before.
#include "shim/hsa/timeline_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/output.h"
#include "shim/log.h"
#include "shim/own_file.h"

enum { MOST_WAITING_BYTES = 256 << 10, MOST_OPEN_BYTES = 16 << 10 };
#define WRITE_COST_NS (NANOSECONDS_PER_SECOND / 200)
#define MOST_DEBT_NS (5 * NANOSECONDS_PER_SECOND)

static struct timeline_writer writer;
static struct own_file file;
static struct allowance allowance;
static const char *pattern; // NULL once the timeline has ended
static char spool[PATH_MAX], spool_pattern[2 * PATH_MAX];
static uint64_t lasting_bytes; // in the file
static size_t ending_bytes;    // that follow them

static void fail(int error) {
    log_warn("cannot write the timeline to %s: %s%s", pattern, strerror(error),
             lasting_bytes && !*spool ? "; it ends here" : "");
    if (*spool)
        unlink(spool);
    pattern = NULL;
}

// Blanks cover what is left of a longer ending, so that the file is whole before it is cut to length.
static void write_with(const struct open_launch *open) {
    struct text *text = &writer.json.text;
    struct json lasting = writer.json;
    size_t lanes = writer.lanes.count; // a lane that only the ending names is named again later
    for (; open && text->length - lasting.text.length < MOST_OPEN_BYTES; open = open->next) {
        struct timed_launch instant = open->launch;
        instant.end = 0; // a slice would keep its lane busy against its own lasting copy
        timeline_json_add(&writer, &instant);
    }
    timeline_json_close(&writer);
    if (text->length < ending_bytes)
        text_printf(text, "%*s", (int)(ending_bytes - text->length), "");
    int error = text->truncated ? ENOMEM : own_file_write(&file, lasting_bytes, text->data, text->length);
    if (!error) {
        lasting_bytes += lasting.text.length;
        ending_bytes = text->length - lasting.text.length;
    }
    text->length = 0;
    text->truncated = false;
    lasting.text = *text;
    writer.json = lasting;
    writer.lanes.count = lanes;
    allowance_spend(&allowance, WRITE_COST_NS);
    if (error && lasting_bytes) { // a full disk still has room for the brackets that it held before
        timeline_json_close(&writer);
        own_file_write(&file, lasting_bytes, text->data, text->length);
    }
    if (error)
        fail(error);
}

// A stream would mix the timeline with other output, and gets it at the end from a temporary file.
static int open_spool(void) {
    const char *folder = getenv("TMPDIR");
    struct text path = text_in(spool, sizeof spool), quoted = text_in(spool_pattern, sizeof spool_pattern);
    text_printf(&path, "%s/rocshim-timeline-XXXXXX", folder && *folder == '/' ? folder : "/tmp");
    int descriptor = mkostemp(spool, O_CLOEXEC);
    if (descriptor < 0) {
        *spool = '\0';
        return errno;
    }
    close(descriptor);
    output_quote_path(&quoted, spool);
    file = own_file(spool_pattern);
    return 0;
}

static int send_spool(void) {
    size_t size = lasting_bytes + ending_bytes;
    const char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
    int error = bytes == MAP_FAILED ? errno : output_to_file(pattern, O_APPEND, bytes, size);
    munmap((void *)bytes, size);
    return error;
}

void timeline_file_open(const char *wanted, uint64_t ticks_per_second) {
    file = own_file(pattern = wanted);
    lasting_bytes = ending_bytes = 0;
    *spool = '\0';
    int error = file.is_stream ? open_spool() : 0;
    timeline_json_open(&writer, ticks_per_second);
    if (error)
        fail(error);
    timeline_file_flush();
}

void timeline_file_add(const struct timed_launch *launch) {
    if (pattern)
        timeline_json_add(&writer, launch);
    if (writer.json.text.length > MOST_WAITING_BYTES)
        timeline_file_flush();
}

void timeline_file_update(const struct open_launch *open) {
    if (pattern && allowance_covers(&allowance, MOST_DEBT_NS))
        write_with(open);
}

void timeline_file_flush(void) {
    if (pattern)
        write_with(NULL);
}

void timeline_file_close(void) {
    timeline_file_flush();
    int error = pattern && *spool ? send_spool() : 0;
    if (error)
        fail(error);
    else if (pattern && *spool)
        unlink(spool);
    pattern = NULL;
}
