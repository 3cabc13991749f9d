// 64x64 products with gfx942's xf32 instructions, a wave to each tile.
typedef float two __attribute__((ext_vector_type(2)));
typedef float four __attribute__((ext_vector_type(4)));
typedef float sixteen __attribute__((ext_vector_type(16)));

constexpr unsigned SIZE = 64;

// A lane holds two neighbouring values of k, for one row of A and one column of B.
template <unsigned TILE, class Sums> __device__ Sums tile_product(const float *a, const float *b) {
    unsigned row = blockIdx.y * TILE + threadIdx.x % TILE, column = blockIdx.x * TILE + threadIdx.x % TILE;
    Sums sums = 0;
    for (unsigned step = 0; step < SIZE; step += 128 / TILE) {
        unsigned k = step + threadIdx.x / TILE * 2;
        two left = {a[row * SIZE + k], a[row * SIZE + k + 1]},
            right = {b[k * SIZE + column], b[(k + 1) * SIZE + column]};
        if constexpr (TILE == 16)
            sums = __builtin_amdgcn_mfma_f32_16x16x8_xf32(left, right, sums, 0, 0, 0);
        else
            sums = __builtin_amdgcn_mfma_f32_32x32x4_xf32(left, right, sums, 0, 0, 0);
    }
    return sums;
}

template <unsigned TILE> __device__ float *result(float *c, unsigned element) {
    unsigned row = blockIdx.y * TILE + element / 4 * 8 + threadIdx.x / TILE * 4 + element % 4;
    return c + row * SIZE + blockIdx.x * TILE + threadIdx.x % TILE;
}

template <unsigned TILE, class Sums> __device__ void multiply(const float *a, const float *b, float *c) {
    Sums sums = tile_product<TILE, Sums>(a, b);
    for (unsigned i = 0; i < TILE * TILE / 64; i++)
        *result<TILE>(c, i) = sums[i];
}

KERNEL tiles_of_16(const float *a, const float *b, float *c) { multiply<16, four>(a, b, c); }
KERNEL __launch_bounds__(64) tiles_of_32(const float *a, const float *b, float *c) { multiply<32, sixteen>(a, b, c); }

// Registers 32 to 127 hold values throughout, and 1024 threads leave no room for more.
KERNEL __attribute__((amdgpu_num_vgpr(16))) crowded(const float *a, const float *b, float *c) {
    asm volatile("n = 32\n.rept 96\nv_mov_b32 v[n], 0\nn = n + 1\n.endr" ::: "v127");
    sixteen kept = threadIdx.x;
    asm volatile("" : "+v"(kept));
    four sums = tile_product<16, four>(a, b);
    asm volatile("" : "+v"(kept));
    for (unsigned i = 0; i < 16; i++)
        sums += kept[i] - threadIdx.x;
    for (unsigned i = 0; i < 4; i++) {
        float sum = sums[i];
        asm volatile("s_nop 7\nn = 32\n.rept 96\nv_or_b32 %0, %0, v[n]\nn = n + 1\n.endr" : "+v"(sum));
        *result<16>(c, i) = sum;
    }
}

// Stages A at the start of LDS and B at `far`, and keeps the largest sum as well.
KERNEL staged(const float *a, const float *b, float *c, float *largest, unsigned far) {
    extern __shared__ float stage[];
    for (unsigned i = threadIdx.x; i < SIZE * SIZE; i += 64) {
        stage[i] = a[i];
        stage[far + i] = b[i];
    }
    __syncthreads();
    sixteen sums = tile_product<32, sixteen>(stage, stage + far);
    for (unsigned i = 0; i < 16; i++) {
        *result<32>(c, i) = sums[i];
        __hip_atomic_fetch_max(largest, sums[i], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    }
}

KERNEL from_fp8(float *values) { values[threadIdx.x] = __builtin_amdgcn_cvt_f32_fp8(threadIdx.x, 0); }
