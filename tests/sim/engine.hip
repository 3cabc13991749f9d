// Kernels that test how the engine starts, interleaves and ends waves.
#define LOAD(pointer) __hip_atomic_load(pointer, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)
#define STORE(pointer, value) __hip_atomic_store(pointer, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM)
#define ADD(pointer, value) __hip_atomic_fetch_add(pointer, value, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_AGENT)

KERNEL identify(uint32_t *ids, uint32_t width, uint32_t height) {
    index3 item = threadIdx, group = blockIdx, size = blockDim;
    uint32_t x = group.x * size.x + item.x, y = group.y * size.y + item.y, z = group.z * size.z + item.z;
    ids[(z * height + y) * width + x] += 1 + x + (y << 10) + (z << 20);
}

// Each workgroup waits for all the others, which must therefore be resident together.
KERNEL rendezvous(uint32_t *arrived, uint32_t *seen, uint32_t groups, int sleeps) {
    if (threadIdx.x == 0) {
        ADD(arrived, 1);
        while (LOAD(arrived) < groups)
            if (sleeps)
                __builtin_amdgcn_s_sleep(1);
    }
    __syncthreads();
    seen[blockIdx.x] = LOAD(arrived);
}

KERNEL play(uint32_t *ball, uint32_t player, uint32_t players, uint32_t rounds) {
    for (uint32_t turn = player; turn < rounds * players; turn += players) {
        while (LOAD(ball) != turn)
            continue;
        STORE(ball, turn + 1);
    }
}

// After each round the last 64 work-items leave; the others go on through the barriers without them.
KERNEL dwindle(uint32_t *sums) {
    __shared__ uint32_t passed[256];
    uint32_t item = threadIdx.x, value = item;
    for (uint32_t present = 256; item < present; present -= 64) {
        passed[item] = value;
        __syncthreads();
        value += passed[present - 1 - item];
        __syncthreads();
    }
    sums[item] = value;
}

__device__ __attribute__((noinline)) uint32_t fibonacci(uint32_t n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
__device__ __attribute__((noinline)) uint32_t square(uint32_t n) { return n * n; }

KERNEL call(uint32_t *values) {
    uint32_t (*function)(uint32_t) = values[threadIdx.x] % 2 ? fibonacci : square;
    values[threadIdx.x] = function(values[threadIdx.x]);
}

// The array stays in registers, which M0 then picks among.
KERNEL pick(uint32_t *values, uint32_t from, uint32_t to) {
    typedef uint32_t many __attribute__((ext_vector_type(32)));
    many *mine = (many *)values + threadIdx.x, held = *mine;
    held[to] = held[from] + 1;
    *mine = held;
}

KERNEL check(uint32_t *values) {
    if (values[blockIdx.x])
        __builtin_trap();
}

// Reads LDS that nothing wrote, and then a neighbour's word without a barrier.
KERNEL careless(uint32_t *unwritten, uint32_t *raced) {
    __shared__ volatile uint32_t words[512];
    uint32_t item = threadIdx.x;
    unwritten[blockIdx.x * 256 + item] = words[256 + item];
    words[item] = 1;
    raced[blockIdx.x * 256 + item] = words[(item + 64) % 256] == 1;
}

__device__ uint32_t place() {
#if defined(__GFX9__)
    return (__builtin_amdgcn_s_getreg(4 | 8 << 6 | 7 << 11)) | __builtin_amdgcn_s_getreg(20 | 3 << 11) << 16;
#else
    return __builtin_amdgcn_s_getreg(23 | 10 << 6 | 10 << 11);
#endif
}

#ifndef __gfx90a__
KERNEL wander(uint32_t *places, uint32_t rounds) {
    for (uint32_t round = 0; round < rounds; round++)
        places[blockIdx.x * rounds + round] = place();
}
#endif

#if defined(__gfx90a__) || defined(__gfx1030__)
KERNEL prepare_gws(uint32_t groups) { __builtin_amdgcn_ds_gws_init(groups - 1, 0); }

KERNEL grid_sync(uint32_t *arrived, uint32_t *seen, uint32_t groups) {
    for (uint32_t round = 0; round < 3; round++) {
        ADD(arrived + round, 1);
        __builtin_amdgcn_ds_gws_barrier(groups - 1, 0);
        seen[blockIdx.x * 3 + round] = LOAD(arrived + round);
    }
}
#endif
