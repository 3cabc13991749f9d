// Kernels for 128 threads and 96 KB of dynamic LDS, each thread's word of which lies above 64 KB.
extern __shared__ volatile uint32_t words[];
constexpr unsigned FAR = 20000;

__device__ uint32_t calls;
__device__ uint32_t (*chosen[3])();
__constant__ uint32_t primes[4] = {2, 3, 5, 7};

static __device__ uint32_t add_hundred() { return words[FAR + threadIdx.x] + 100; }
static __device__ uint32_t twice() { return words[FAR + threadIdx.x] * 2; }

// It runs as it is, so the pointers lead into the original.
KERNEL choose_functions() { chosen[threadIdx.x % 3] = threadIdx.x % 3 ? twice : add_hundred; }

KERNEL call_chosen(uint32_t *out) {
    words[FAR + threadIdx.x] = threadIdx.x;
    out[threadIdx.x] = chosen[threadIdx.x % 3]() + primes[threadIdx.x % 4];
    __hip_atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// Each is loaded and called in one straight run of code, as a pointer from the global offset table would be.
typedef uint32_t (*function)();
__device__ function in_device = add_hundred, other = twice;
__constant__ function in_constant = add_hundred;

#define CALL_VARIABLE(name)                                                                                            \
    KERNEL call_##name(uint32_t *out) {                                                                                \
        words[FAR + threadIdx.x] = threadIdx.x;                                                                        \
        out[threadIdx.x] = name();                                                                                     \
    }
CALL_VARIABLE(in_device)
CALL_VARIABLE(in_constant)

#if defined(__GFX9__)
#define ADD "v_add_u32"
#else
#define ADD "v_add_nc_u32"
#endif

// The compiler learns the size of assembly text only from `.space`, so one stands in a part that is skipped.
KERNEL long_loop(uint32_t *out, unsigned turns) {
    words[FAR + threadIdx.x] = threadIdx.x;
#pragma nounroll
    do {
        uint32_t word = words[FAR + threadIdx.x];
        asm volatile(".rept 40000\n" ADD " %0, 1, %0\n.endr\n.if 0\n.space 160000\n.endif" : "+v"(word));
        words[FAR + threadIdx.x] = word + 1;
    } while (--turns);
    out[threadIdx.x] = words[FAR + threadIdx.x];
}

#if defined(__GFX9__)
#define LIMITS "vgprs = 128\nsgprs = 102\n"
#define LAST_REGISTERS "v127", "s101"
#define FLOAT_ATOMIC "global_atomic_add_f32"
#else
#define LIMITS "vgprs = 256\nsgprs = 106\n"
#define LAST_REGISTERS "v255", "s105"
#define FLOAT_ATOMIC "global_atomic_max_f32"
#endif
#if defined(__gfx1030__)
#undef FLOAT_ATOMIC
#define FLOAT_ATOMIC "global_atomic_fmax"
#endif
#define EACH(first, end, statement) "n = " #first "\n.rept " #end " - n\n" statement "\nn = n + 1\n.endr\n"

// The text never returns, so all registers are its own. v0 is the thread's number, v1 its offset in `out`, v2 zero.
#define CROWDED(name, fill_sgprs, add_sgprs)                                                                           \
    KERNEL name(uint32_t *out, float *total) {                                                                         \
        unsigned id = blockIdx.x * 128 + threadIdx.x;                                                                  \
        asm volatile(LIMITS "v_lshlrev_b32 v1, 2, v0\nv_mov_b32 v2, 0\n" EACH(4, vgprs, "v_xor_b32 v[n], n, v0")       \
                         fill_sgprs ADD                                                                                \
                     " v3, 70000, v1\nds_write_b32 v3, v0\nds_read_b32 v3, v3\ns_waitcnt lgkmcnt(0)\n"                 \
                     "v_cvt_f32_u32 v3, v3\n" FLOAT_ATOMIC " v2, v3, s[6:7]\n" EACH(4, vgprs, ADD " v0, v[n], v0")     \
                         add_sgprs "global_store_dword v1, v0, s[4:5]\ns_endpgm" ::"{v0}"(id),                         \
                     "{s[4:5]}"(out), "{s[6:7]}"(total)                                                                \
                     : LAST_REGISTERS);                                                                                \
    }

CROWDED(no_vgpr_free, "", "")
CROWDED(no_register_free, EACH(8, sgprs, "s_movk_i32 s[n], n"), EACH(8, sgprs, ADD " v0, s[n], v0"))

// The text reads every VGPR after its atomic, so one is borrowed, and must not be saved within the stack.
KERNEL no_vgpr_free_on_a_stack(uint32_t *out, float *total, unsigned words_on_stack) {
    volatile uint32_t *stack = (uint32_t *)__builtin_alloca(4 * words_on_stack);
    unsigned id = blockIdx.x * 128 + threadIdx.x, sum = 0;
    for (unsigned i = 0; i < words_on_stack; i++)
        stack[i] = id + i;
    words[FAR + threadIdx.x] = id;
    float value = words[FAR + threadIdx.x];
    asm volatile(LIMITS FLOAT_ATOMIC " %1, %2, %3\n" EACH(0, vgprs, "v_mov_b32 v[n], v[n]")
                 : "+v"(sum)
                 : "v"(0), "v"(value), "s"(total)
                 : LAST_REGISTERS, "memory");
    for (unsigned i = 0; i < words_on_stack; i++)
        sum += stack[i];
    out[id] = sum;
}
