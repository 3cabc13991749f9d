// The part of XLA's FFI that the handler uses, as it stands in versions 0.1 to 0.5 of its C API. XLA adds fields only
// at the end of a struct.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FFI_MAJOR = 0, FFI_MINOR = 1 };
enum { FFI_METADATA_EXTENSION = 1, FFI_SCALAR = 3, FFI_STRING = 4, FFI_S64 = 5, FFI_FAILED_PRECONDITION = 9 };

struct ffi_extension {
    size_t struct_size;
    int type;
    struct ffi_extension *next;
};

// Most structs start with this. Its size must reach the end of the last field that the reader knows.
struct ffi_head {
    size_t struct_size;
    struct ffi_extension *extension;
};

struct ffi_version {
    struct ffi_head head;
    int major, minor;
};

struct ffi_metadata {
    size_t struct_size;
    struct ffi_version version;
    uint32_t traits;
};

struct ffi_metadata_extension {
    struct ffi_extension base;
    struct ffi_metadata *metadata;
};

struct ffi_buffer {
    struct ffi_head head;
    int type;
    void *data;
    int64_t rank;
    const int64_t *dimensions;
};

struct ffi_buffers {
    struct ffi_head head;
    int64_t count;
    const int *kinds;
    const struct ffi_buffer *const *buffers;
};

struct ffi_bytes {
    const char *start;
    size_t size;
};

struct ffi_scalar {
    int type;
    const void *value;
};

struct ffi_attributes {
    struct ffi_head head;
    int64_t count;
    const int *kinds;
    const struct ffi_bytes *const *names;
    const void *const *values;
};

struct ffi_new_error {
    struct ffi_head head;
    const char *message;
    int code;
};

// A question about the execution under way.
struct ffi_question {
    struct ffi_head head;
    void *context;
    union {
        void *stream;
        int64_t run_id;
    } answer;
};

struct ffi_api {
    struct ffi_head head;
    struct ffi_version version;
    const void *internal;
    struct ffi_error *(*create_error)(struct ffi_new_error *error);
    const void *unused[3];
    struct ffi_error *(*get_stream)(struct ffi_question *question);
    const void *also_unused[11];
    struct ffi_error *(*get_run_id)(struct ffi_question *question);
};

struct ffi_frame {
    struct ffi_head head;
    const struct ffi_api *api;
    void *context;
    int stage;
    struct ffi_buffers operands, results;
    struct ffi_attributes attributes;
};
