// The argument of the kernel that copies matrices and rounds them to TF32. Sizes and strides count floats.
#pragma once

enum { ROUND_WORKGROUP = 256 };

struct round_request {
    const unsigned *source;
    const unsigned *const *sources; // in place of `source` and its stride, or NULL
    unsigned *copy;
    unsigned **copies;  // with `sources`: receives the address of each copy
    const float *alpha; // NULL, or a factor; when it is zero the source is not read, and the copy is zeros
    long long rows, columns, batches;
    long long source_column, source_batch, copy_column, copy_batch;
    long long groups[3];             // of the grid
    long long offset;                // with `sources`: from each of those addresses, and of the copies', to its matrix
    unsigned long long graph_memory; // for the host: the serial number of what a graph's copy lies in
};
