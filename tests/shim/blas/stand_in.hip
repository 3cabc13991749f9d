// D = alpha A B + beta C, with a thread for each element and a row of workgroups for each batch.
#include "tests/shim/blas/stand_in.h"

__device__ static float &element(const operand &of, long row, long column) {
    long batch = __builtin_amdgcn_workgroup_id_y();
    float *matrix = of.indirect ? ((float **)of.data)[batch] : (float *)of.data + batch * of.stride;
    return matrix[of.offset + (of.transposed ? row * of.leading + column : column * of.leading + row)];
}

extern "C" __global__ void multiply(product p) {
    int index = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    int row = index % p.m, column = index / p.m;
    if (column >= p.n)
        return;
    float sum = 0;
    for (int step = 0; p.alpha != 0 && step < p.k; step++)
        sum += element(p.a, row, step) * element(p.b, step, column);
    element(p.d, row, column) = p.alpha * sum + (p.beta != 0 ? p.beta * element(p.c, row, column) : 0);
}
