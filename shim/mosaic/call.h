// One custom call on one device. python/rocshim_companion/mosaic/kernel.py describes the kernel's side.
#pragma once

#include "shim/hip/hip.h"
#include "shim/mosaic/ffi.h"

enum { MOST_BUFFERS = 4096 / sizeof(void *) - 3, CAUSE_BYTES = 512 };

enum { FAULT_NO_SUCH_DEVICE = 1, FAULT_OUTSIDE_THE_BUFFERS, FAULT_FAILED_CHECK };

struct status {
    _Atomic uint32_t gives_up, fault, detail;
};

struct kernel_argument {
    void *status, *prints, *rank;
    void *buffers[MOST_BUFFERS]; // this rank's, and then a row for each rank
};

struct call {
    // The attributes, which launch.py writes. A text is not terminated.
    struct ffi_bytes name, symbol, chip, code, digest, formats;
    int64_t grid[3], threads, lds, reads_rank, ranks, spans_processes, waits, print_words;

    bool reaches_peers; // otherwise `ranks` is 1 if it needs a meeting, or else 0
    int64_t run_id;
    hipStream_t stream;
    int device;
    const struct chip *card;
    hipFunction_t function;
    unsigned must_be_resident; // as in struct launch_in_hand
    size_t operand_count, buffer_count;
    const struct ffi_buffer *buffers[MOST_BUFFERS];
    struct kernel_argument argument;
    char cause[CAUSE_BYTES]; // of its failure
};

// For "%.*s".
#define TEXT(bytes) (int)(bytes).size, (bytes).start

// Each keeps the first cause, and returns false.
bool call_fail(struct call *call, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool call_fail_in_hip(struct call *call, const char *what, hipError_t error);

// `what` completes "cannot ...".
static inline bool call_try(struct call *call, const char *what, hipError_t result) {
    return result == hipSuccess || call_fail_in_hip(call, what, result);
}

// Each waits for the stream.
bool call_await(struct call *call);
bool call_fetch(struct call *call, void *to_host, const void *from, size_t size);

// Puts the kernel on the stream.
bool call_launch(struct call *call);
