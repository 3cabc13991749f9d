// Makes the closures, and formats their lines:
//
//     [4242] hipMalloc(ptr=0x7ffc1c20 -> 0x7f3a00000000, size=4096) = hipSuccess <31.250 us>
#include <dlfcn.h>
#include <errno.h>
#include <ffi.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/private_library.h"
#include "common/text.h"
#include "shim/hip_library.h"
#include "shim/hsa/table.h"
#include "shim/log.h"
#include "shim/trace/signatures.h"
#include "shim/trace/trace.h"

enum { MOST_PARAMETERS = 16, MOST_RECORD_WORDS = 64, LONGEST_STRING = 256, PATTERN_BYTES = 128 };

struct traced {
    const struct signature_row *function;
    void *given, *_Atomic target, *entry;
    const void *caller;
    ffi_cif interface;
    ffi_type *types[MOST_PARAMETERS];
    struct traced *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define LIBFFI "libffi.so.8"
// clang-format off
#define FFI_SYMBOLS(X)                                                                                                 \
    X(call) X(prep_cif) X(closure_alloc) X(prep_closure_loc) X(type_void) X(type_float) X(type_double)                 \
    X(type_uint8) X(type_uint16) X(type_uint32) X(type_uint64) X(type_sint8) X(type_sint16) X(type_sint32)             \
    X(type_sint64)
// clang-format on

#define FFI_MEMBER(name) __typeof__(ffi_##name) *_Atomic name;
static struct {
    FFI_SYMBOLS(FFI_MEMBER)
} ffi;

// Threads that come here at once store the same values. A lock would be held while waiting for the loader's.
static bool open_libffi(void) {
    static atomic_bool is_open;
    if (is_open)
        return true;
    void *library = private_library(LIBFFI);
    bool whole = library;
#define FFI_FIND(name) whole = whole && (ffi.name = look_up(library, "ffi_" #name));
    FFI_SYMBOLS(FFI_FIND)
    if (whole)
        is_open = true;
    else
        log_warn_once("ROCSHIM_LOG=trace needs " LIBFFI ", which cannot be opened; no call is traced");
    return whole;
}

static bool next_pattern(const char **filter, char pattern[PATTERN_BYTES]) {
    if (!*filter || !*(*filter += strspn(*filter, ", ")))
        return false;
    size_t length = strcspn(*filter, ", ");
    snprintf(pattern, PATTERN_BYTES, "%.*s", (int)length, *filter);
    *filter += length;
    return true;
}

bool trace_filter_passes(const char *filter, const char *name) {
    bool selects = false, selected = false;
    for (char pattern[PATTERN_BYTES]; next_pattern(&filter, pattern);) {
        if (pattern[0] == '-' && !fnmatch(pattern + 1, name, FNM_CASEFOLD))
            return false;
        selects |= pattern[0] != '-';
        selected |= !fnmatch(pattern, name, FNM_CASEFOLD);
    }
    return selected || !selects;
}

static void check_filter(const char *filter) {
    for (char pattern[PATTERN_BYTES]; next_pattern(&filter, pattern);)
        if (!signature_matches(pattern + (pattern[0] == '-')))
            log_warn("ROCSHIM_TRACE: %s matches no HIP or HSA function that can be traced", pattern);
}

// The calling convention passes a record of integers by its size alone.
static ffi_type *record_type(size_t size) {
    static ffi_type records[MOST_RECORD_WORDS + 1], *words[MOST_RECORD_WORDS + 1];
    size_t count = (size + 3) / 4;
    if (count > MOST_RECORD_WORDS)
        return NULL;
    for (size_t index = 0; index < MOST_RECORD_WORDS && !words[index]; index++)
        words[index] = ffi.type_uint32;
    if (!records[count].elements)
        records[count] = (ffi_type){.type = FFI_TYPE_STRUCT, .elements = &words[MOST_RECORD_WORDS - count]};
    return &records[count];
}

static ffi_type *type_of(const struct signature_row *value) {
    ffi_type *const integers[2][9] = {
        {[1] = ffi.type_uint8, [2] = ffi.type_uint16, [4] = ffi.type_uint32, [8] = ffi.type_uint64},
        {[1] = ffi.type_sint8, [2] = ffi.type_sint16, [4] = ffi.type_sint32, [8] = ffi.type_sint64}};
    switch (value->kind) {
    case KIND_NOTHING: return ffi.type_void;
    case KIND_FLOAT: return value->size == sizeof(float) ? ffi.type_float : ffi.type_double;
    case KIND_RECORD: return record_type(value->size);
    default: return value->size <= 8 ? integers[value->kind == KIND_SIGNED][value->size] : NULL;
    }
}

// A record of one word is a handle. Others are mostly sizes, such as dim3.
static void print_record(struct text *line, const char *bytes, size_t size) {
    size_t step = size % 8 ? 4 : 8;
    for (size_t offset = 0; offset < size; offset += step) {
        uint64_t word = 0;
        memcpy(&word, bytes + offset, size - offset < step ? size - offset : step);
        text_printf(line, step == 4 ? "%s%" PRIu64 : "%s0x%" PRIx64, offset ? ", " : "{", word);
    }
    text_printf(line, "}");
}

static void print_status(struct text *line, int status, bool of_hip) {
    const char *text = NULL;
    static __typeof__(hipGetErrorName) *_Atomic error_name; // a stub of HIP may lack it
    if (of_hip && (error_name || (error_name = library_symbol(&hip_library, "hipGetErrorName"))))
        text = error_name(status);
    else if (!of_hip && hsa_is_up())
        HSA(hsa_status_string)(status, &text);
    if (text)
        text_printf(line, "%.*s", (int)strcspn(text, ":"), text);
    else
        text_printf(line, "0x%x", status);
}

static void print_value(struct text *line, const struct signature_row *value, const void *bytes) {
    union {
        uint64_t bits;
        const char *string;
        float single;
        double twice;
    } word = {0};
    unsigned unused_bits = 64 - 8 * (value->size < 8 ? value->size : 8);
    memcpy(&word, bytes, 8 - unused_bits / 8);
    switch (value->kind) {
    case KIND_NOTHING: text_printf(line, "void"); break;
    case KIND_SIGNED: text_printf(line, "%" PRId64, (int64_t)(word.bits << unused_bits) >> unused_bits); break;
    case KIND_UNSIGNED: text_printf(line, "%" PRIu64, word.bits); break;
    case KIND_FLOAT: text_printf(line, "%g", value->size == sizeof(float) ? word.single : word.twice); break;
    case KIND_RECORD: print_record(line, bytes, value->size); break;
    case KIND_HIP_ERROR:
    case KIND_HSA_STATUS: print_status(line, (int)word.bits, value->kind == KIND_HIP_ERROR); break;
    default:
        if (value->kind == KIND_STRING && word.string)
            text_printf(line, "\"%.*s\"", LONGEST_STRING, word.string);
        else
            text_printf(line, word.bits ? "0x%" PRIx64 : "NULL", word.bits);
    }
}

static void log_call(const struct signature_row *function, const void *result, void **arguments, uint64_t duration) {
    char storage[2048];
    struct text line = text_in(storage, sizeof storage);
    bool succeeded = function->kind == KIND_HIP_ERROR && !*(const int *)result;
    for (const struct signature_row *parameter = function + 1; !parameter->is_function; parameter++, arguments++) {
        text_printf(&line, "%s%s%s", parameter > function + 1 ? ", " : "", parameter->name,
                    *parameter->name ? "=" : "");
        print_value(&line, parameter, *arguments);
        if (parameter->kind == KIND_NEW_POINTER && succeeded && *(void **)*arguments) {
            text_printf(&line, " -> ");
            print_value(&line, parameter, *(void **)*arguments);
        }
    }
    text_printf(&line, ") = ");
    print_value(&line, function, result);
    log_at(LOG_LEVEL_TRACE, "[%d] %s(%s <%" PRIu64 ".%03" PRIu64 " us>", gettid(), function->name, storage,
           duration / 1000, duration % 1000);
}

static void *linked_target(const char *name) {
    void *target = look_up(RTLD_DEFAULT, name);
    return target ? target : hook_find_own(&(struct hook){.name = name, .library = &hip_library});
}

static void call_and_log(ffi_cif *interface, void *result, void **arguments, void *context) {
    struct traced *traced = context;
    int saved_errno = errno;
    trace_new_objects();
    if (!traced->target)
        traced->target = linked_target(traced->function->name);
    void *passed[MOST_PARAMETERS]; // ffi_call may replace the entries of large records
    memcpy(passed, arguments, interface->nargs * sizeof *passed);
    const void *outer_caller = traced_caller;
    traced_caller = traced->caller;
    uint64_t start = host_clock_ns();
    errno = saved_errno;
    ffi.call(interface, FFI_FN(traced->target), result, passed);
    saved_errno = errno;
    traced_caller = outer_caller;
    log_call(traced->function, result, arguments, host_clock_ns() - start);
    errno = saved_errno;
}

static bool prepare(struct traced *traced) {
    unsigned count = parameter_count(traced->function);
    ffi_type *result = count <= MOST_PARAMETERS ? type_of(traced->function) : NULL;
    for (unsigned index = 0; result && index < count; index++)
        if (!(traced->types[index] = type_of(traced->function + 1 + index)))
            return false;
    if (!result || ffi.prep_cif(&traced->interface, FFI_DEFAULT_ABI, count, result, traced->types) != FFI_OK)
        return false;
    ffi_closure *closure = ffi.closure_alloc(sizeof *closure, &traced->entry);
    return closure && ffi.prep_closure_loc(closure, &traced->interface, call_and_log, traced, traced->entry) == FFI_OK;
}

// Closures are never freed, since their addresses have been handed out, so equal ones are shared.
void *trace_closure(const char *name, void *target, const void *caller) {
    static struct traced *all;
    static atomic_flag checked = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&checked))
        check_filter(settings()->trace_filter);
    const struct signature_row *function = signature_named(name);
    if (!function || !trace_filter_passes(settings()->trace_filter, name) || !open_libffi())
        return target;
    pthread_mutex_lock(&lock);
    struct traced *traced = all;
    while (traced && (traced->function != function || traced->given != target || traced->caller != caller))
        traced = traced->next;
    if (!traced && (traced = malloc(sizeof *traced))) {
        *traced =
            (struct traced){.function = function, .given = target, .target = target, .caller = caller, .next = all};
        all = traced;
        if (!prepare(traced)) {
            log_warn("%s cannot be traced", name);
            traced->entry = target;
        }
    }
    pthread_mutex_unlock(&lock);
    return traced ? traced->entry : target;
}
