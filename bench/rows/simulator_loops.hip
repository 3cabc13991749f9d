// Loops that keep one kind of unit busy, on values that the compiler cannot predict.

KERNEL __launch_bounds__(256) alu_loop(float *results, int rounds) {
    uint32_t bits[4] = {threadIdx.x, blockIdx.x, threadIdx.x * 3, 7};
    float sums[4] = {};
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 4; i++) {
            bits[i] = (bits[i] ^ bits[(i + 1) % 4] >> 7) * 2654435761U + round;
            float term = float(bits[i] & 1023);
            sums[i] = term > sums[i] ? sums[i] * 0.5f + term : sums[i] - term;
        }
    }
    results[blockIdx.x * 256 + threadIdx.x] = sums[0] + sums[1] + sums[2] + sums[3];
}

KERNEL __launch_bounds__(256) lds_loop(float *results, int rounds) {
    __shared__ float tile[8][512];
    float sum = threadIdx.x;
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 8; i++)
            tile[i][threadIdx.x] = sum + i;
        __syncthreads();
        for (int i = 0; i < 8; i++)
            sum = sum * 0.25f + tile[i][(threadIdx.x * 5 + round) % 256] * 0.5f;
        __syncthreads();
    }
    results[blockIdx.x * 256 + threadIdx.x] = sum;
}
