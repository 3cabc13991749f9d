// Copies matrices, rounded to TF32 as NVIDIA's libraries do it: to nearest, with ties away from zero.
#include "shim/kernels/round_kernel.h"

#define DEVICE __attribute__((device))

DEVICE static unsigned rounded(unsigned bits) {
    const unsigned dropped = 0x1fff, quiet = 0x400000;
    bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return (is_nan ? bits | quiet : bits + dropped / 2 + 1) & ~dropped;
}

DEVICE static void round_matrix(const round_request &request, const unsigned *source, unsigned *copy) {
    long long first_row = __builtin_amdgcn_workgroup_id_x() * 1LL * ROUND_WORKGROUP + __builtin_amdgcn_workitem_id_x();
    for (long long column = __builtin_amdgcn_workgroup_id_y(); column < request.columns; column += request.groups[1])
        for (long long row = first_row; row < request.rows; row += request.groups[0] * ROUND_WORKGROUP)
            copy[column * request.copy_column + row] = rounded(source[column * request.source_column + row]);
}

extern "C" __attribute__((global)) void rocshim_round_tf32(round_request request) {
    bool readable = !request.alpha || *request.alpha != 0;
    for (long long batch = __builtin_amdgcn_workgroup_id_z(); batch < request.batches; batch += request.groups[2]) {
        unsigned *copy = request.copy + batch * request.copy_batch;
        if (request.copies && __builtin_amdgcn_workitem_id_x() == 0)
            request.copies[batch] = copy - request.offset;
        if (readable)
            round_matrix(request,
                         request.sources ? request.sources[batch] + request.offset
                                         : request.source + batch * request.source_batch,
                         copy);
    }
}
