// Workgroups that wait for each other, in a kernel that needs a rewrite at a place where every register is in use.
//
// VGPRS, AGPRS and SGPRS say how many are. ATOMIC, XF32 and LDS choose the work.
#define TEXT(words) #words
#define NUMBER(macro) TEXT(macro)
#define EACH(count, instruction) ".set n, 0\n.rept " NUMBER(count) "\n" instruction "\n.set n, n + 1\n.endr\n"

typedef float two __attribute__((ext_vector_type(2)));
typedef float four __attribute__((ext_vector_type(4)));

constexpr unsigned PATIENCE = 200; // looks at a count that stands still

// Reading them makes them live from the kernel's entry.
__device__ __attribute__((always_inline)) inline void use_registers() {
    asm volatile("s_waitcnt 0\n" EACH(VGPRS, "v_cmp_eq_u32 0, v[n]")::: "vcc", LAST_VGPR, "memory");
#if AGPRS
    asm volatile("v_accvgpr_write_b32 " LAST_AGPR ", 0" ::: LAST_AGPR);
#endif
    asm volatile("s_waitcnt 0\n" EACH(SGPRS, "s_cmp_eq_u32 s[n], 0")::: "scc", LAST_SGPR, "memory");
}

// What each work-item returns is the index of its mirror image in the workgroup.
__device__ __attribute__((always_inline)) inline unsigned work(unsigned *state, unsigned lds_words) {
#if LDS
    use_registers(); // the spill's prologue needs some
#endif
    unsigned mirror = blockDim.x - 1 - threadIdx.x;
#if ATOMIC
    if (threadIdx.x == 0) {
        __hip_atomic_fetch_or(state + 2 + blockIdx.x / 32, 1U << blockIdx.x % 32, __ATOMIC_RELAXED,
                              __HIP_MEMORY_SCOPE_AGENT);
        use_registers();
    }
#endif
#if XF32
    four zeros = __builtin_amdgcn_mfma_f32_16x16x8_xf32(two{1, 2}, two{3, 4}, four(-44), 0, 0, 0);
    asm volatile("s_nop 15" : "+v"(zeros));
    use_registers();
    mirror += zeros[0];
#endif
#if LDS
    extern __shared__ float words[];
    words[lds_words - 1 - threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    __hip_atomic_fetch_add(words + lds_words - 1 - mirror, -1.F, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    mirror = words[lds_words - 1 - mirror]; // the float atomic takes a bounce area
    use_registers();
#endif
    return mirror;
}

// state[0] counts the workgroups that have arrived, state[1] those that gave up; then comes a bit for each.
KERNEL __launch_bounds__(BOUND) persistent(unsigned *state, unsigned *out, unsigned groups, unsigned lds_words) {
    unsigned mirror = work(state, lds_words);
    out[blockIdx.x * blockDim.x + threadIdx.x] = mirror;
    if (threadIdx.x == 0) {
        __hip_atomic_fetch_add(state, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
        for (unsigned spins = 0, seen = 0; seen < groups; __builtin_amdgcn_s_sleep(1)) {
            unsigned arrived = __hip_atomic_load(state, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
            spins = arrived == seen ? spins + 1 : 0;
            seen = arrived;
            if (spins == PATIENCE || __hip_atomic_load(state + 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)) {
                __hip_atomic_fetch_add(state + 1, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
                break;
            }
        }
    }
    __syncthreads();
}

KERNEL bystander() {}
