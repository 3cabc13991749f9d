// Kernels for the shim's tests. Each touches 1024 words spread from the first to the last of its LDS.
enum { SAMPLES = 1024 };

__device__ inline void mirror_through(unsigned *lds, unsigned *out, unsigned words, unsigned seed) {
    for (unsigned sample = threadIdx.x; sample < SAMPLES; sample += blockDim.x)
        lds[sample * (words - 1) / (SAMPLES - 1)] = (sample + seed) * 2654435761u + blockIdx.x;
    __syncthreads();
    for (unsigned sample = threadIdx.x; sample < SAMPLES; sample += blockDim.x)
        out[blockIdx.x * SAMPLES + sample] = lds[(SAMPLES - 1 - sample) * (words - 1) / (SAMPLES - 1)];
}

extern __shared__ unsigned dynamic_lds[];

extern "C" __global__ void mirror(unsigned *out, unsigned words, unsigned seed) {
    mirror_through(dynamic_lds, out, words, seed);
}

// Its second half of `out` goes through 4K of static LDS.
extern "C" __global__ void mirror_both(unsigned *out, unsigned words, unsigned seed) {
    __shared__ unsigned static_lds[SAMPLES];
    mirror_through(dynamic_lds, out, words, seed);
    mirror_through(static_lds, out + SAMPLES, SAMPLES, seed + 1);
}
