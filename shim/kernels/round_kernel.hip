// Copies matrices, rounded to TF32 as NVIDIA's libraries do it: to nearest, with ties away from zero.
#include "shim/kernels/round_kernel.h"

#define DEVICE __attribute__((device))

// A finite number stays finite: those that would round past the largest are cut instead.
DEVICE static unsigned rounded(unsigned bits) {
    const unsigned dropped = 0x1fff, half = 0x1000, quiet = 0x400000, infinity = 0x7f800000;
    unsigned magnitude = bits & 0x7fffffff;
    return (magnitude > infinity ? bits | quiet : magnitude + half < infinity ? bits + half : bits) & ~dropped;
}

// With no source it writes zeros, since a library may multiply by its alpha of zero and so keep a stale NaN.
DEVICE static void round_matrix(const round_request &request, const unsigned *source, unsigned *copy) {
    long long first_row = __builtin_amdgcn_workgroup_id_x() * 1LL * ROUND_WORKGROUP + __builtin_amdgcn_workitem_id_x();
    for (long long column = __builtin_amdgcn_workgroup_id_y(); column < request.columns; column += request.groups[1])
        for (long long row = first_row; row < request.rows; row += request.groups[0] * ROUND_WORKGROUP)
            copy[column * request.copy_column + row] =
                source ? rounded(source[column * request.source_column + row]) : 0;
}

extern "C" __attribute__((global)) void rocshim_round_tf32(round_request request) {
    bool readable = !request.alpha || *request.alpha != 0;
    for (long long batch = __builtin_amdgcn_workgroup_id_z(); batch < request.batches; batch += request.groups[2]) {
        unsigned *copy = request.copy + batch * request.copy_batch;
        if (request.copies && __builtin_amdgcn_workitem_id_x() == 0)
            request.copies[batch] = copy - request.offset;
        const unsigned *source = nullptr;
        if (readable)
            source = request.sources ? request.sources[batch] + request.offset
                                     : request.source + batch * request.source_batch;
        round_matrix(request, source, copy);
    }
}
