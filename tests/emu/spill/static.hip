// More static LDS than the chip has.
KERNEL large_static(uint32_t *values) {
    __shared__ uint32_t table[128][200];
    table[threadIdx.x][values[threadIdx.x] % 200] = values[threadIdx.x];
    __syncthreads();
    uint32_t theirs = values[127 - threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = table[127 - threadIdx.x][theirs % 200] + 1;
}
