// Text that people type or that other tools write: settings, names on their way to a log, and Triton's metadata.
#include "cli/triton.h"
#include "common/spelling.h"
#include "common/typed.h"
#include "tests/fuzz/fuzz.h"

static void try_number(const char *typed, bool (*parse)(const char *, uint64_t *)) {
    char plain[24];
    uint64_t value = 0, again;
    if (!parse(typed, &value)) {
        assert(value == 0);
        return;
    }
    snprintf(plain, sizeof plain, "%llu", (unsigned long long)value);
    assert(parse(plain, &again) && again == value);
}

static void try_escaping(const char *typed, void (*escape)(struct text *, const char *)) {
    char storage[16];
    struct text grown = {0}, fixed = text_in(storage, sizeof storage);
    escape(&grown, typed);
    escape(&fixed, typed);
    for (size_t index = 0; index < grown.length; index++)
        assert((unsigned char)grown.data[index] >= ' ');
    assert(strlen(storage) < sizeof storage);
    text_free(&grown);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *typed = strndup((const char *)data, size);
    uint64_t bytes;
    try_number(typed, parse_size);
    try_number(typed, parse_count);
    assert(!(typed_is(typed, ON_WORDS "|" OFF_WORDS) && typed_is(typed, "")));
    assert(edit_distance(typed, "ROCSHIM_LDS") == edit_distance("rocshim_lds", typed));
    try_escaping(typed, text_escape);
    try_escaping(typed, text_json_string);
    isa_target_named(typed);
    triton_shared_bytes((const char *)data, size, &bytes);
    free(typed);
    return 0;
}
