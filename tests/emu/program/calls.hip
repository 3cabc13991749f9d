// Built for each MODULE, a number. `offer` hands out the addresses of one module's functions, and `use` calls them.
extern __shared__ uint32_t words[];

struct context;
typedef uint32_t (*function)(uint32_t, const context *);

struct shape {
    __device__ virtual uint32_t area(uint32_t side, const context *) const = 0;
};

struct context {
    float *largest;  // in pinned memory
    uint32_t *flat;  // this thread's word of LDS
    function onward; // the next function, for those that pass a call on
    const shape *tile;
};

#define FUNCTION(name) static __device__ __attribute__((noinline)) uint32_t name(uint32_t x, const context *c)

__device__ uint32_t bias; // differs between two loads of one module

// A float atomic that the target has, and drops on pinned memory.
static __device__ __attribute__((always_inline)) void raise_to(float *place, float value) {
    auto global = (__attribute__((address_space(1))) float *)place;
#if defined(__gfx90a__)
    asm volatile("global_atomic_add_f32 %0, %1, off" ::"v"(global), "v"(value) : "memory");
#elif defined(__gfx1030__)
    asm volatile("global_atomic_fmax %0, %1, off" ::"v"(global), "v"(value) : "memory");
#elif defined(__GFX11__)
    asm volatile("global_atomic_max_f32 %0, %1, off" ::"v"(global), "v"(value) : "memory");
#else
    __hip_atomic_fetch_max((int *)place, __builtin_bit_cast(int, value), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
#endif
}

#if defined(XF32)
// Each sum is 8, if whole waves call it.
FUNCTION(plain) {
    typedef float two __attribute__((ext_vector_type(2)));
    typedef float four __attribute__((ext_vector_type(4)));
    two ones = 1;
    asm volatile("" : "+v"(ones));
    return x * MODULE + bias + __builtin_amdgcn_mfma_f32_16x16x8_xf32(ones, ones, four{}, 0, 0, 0)[0] - 8;
}
#else
FUNCTION(plain) { return x * MODULE + bias; }
#endif

// Only a pointer that all lanes share can be jumped to.
FUNCTION(tail) {
    uint32_t low = __builtin_amdgcn_readfirstlane((uint64_t)c->onward);
    uint32_t high = __builtin_amdgcn_readfirstlane((uint64_t)c->onward >> 32);
    [[clang::musttail]] return ((function)((uint64_t)high << 32 | low))(x + MODULE, c);
}

FUNCTION(frames) {
    volatile uint32_t kept[5];
    for (unsigned i = 0; i < 5; i++)
        kept[i] = x + i;
    return (x % 4 ? frames(x - 1, c) : c->onward(x, c)) + kept[x % 5];
}

FUNCTION(flat) { return (*c->flat += MODULE) + x; }

FUNCTION(atomic) {
    raise_to(c->largest, x);
    return x + MODULE;
}

FUNCTION(ask_tile) { return c->tile->area(x, c); }

#if !defined(EMPTY)
struct square : shape {
    __device__ uint32_t area(uint32_t side, const context *c) const override { return side * side + flat(0, c); }
};
__device__ const square tile;
#endif

#if defined(UNREADABLE)
FUNCTION(unreadable) {
    asm volatile(".long 0xffffffff");
    return x;
}
#elif defined(STUBBORN)
// It does what the function of that name does.
FUNCTION(unreadable) {
    asm volatile("s_getreg_b32 s4, hwreg(HW_REG_STATUS)" ::: "s4");
    [[clang::always_inline]] return STUBBORN(x, c);
}
#else
#define unreadable plain
#endif

KERNEL offer(const void **out, uint32_t new_bias) {
#if !defined(EMPTY)
    const function all[] = {plain, tail, frames, flat, atomic, ask_tile, unreadable};
    bias = new_bias;
    out[0] = &tile;
    for (unsigned i = 0; i < sizeof all / sizeof *all; i++)
        out[1 + i] = (const void *)all[i];
#endif
}

struct choice {
    function even, odd, onward;
    const shape *tile;
};

// If `go` is set, it waits for that before it reads `chosen`.
static __device__ __attribute__((always_inline)) void call(const volatile choice *chosen, uint32_t *out, float *largest,
                                                           unsigned word, const unsigned *go) {
    while (go && !__hip_atomic_load(go, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))
        __builtin_amdgcn_s_sleep(100);
    unsigned id = threadIdx.x;
    context c = {largest, &words[word + id], chosen->onward, chosen->tile};
    words[word + id] = 1000 * id;
    uint32_t result = (id % 2 ? chosen->odd : chosen->even)(id, &c);
    out[id] = result + words[word + id];
}

KERNEL use(const choice *chosen, uint32_t *out, float *largest, unsigned word, const unsigned *go) {
    call(chosen, out, largest, word, go);
}

// It has atomics of its own on each side of the call, for which it is rewritten.
KERNEL use_and_raise(const choice *chosen, uint32_t *out, float *largest, unsigned word, const unsigned *go) {
    raise_to(largest + 1, threadIdx.x);
    call(chosen, out, largest, word, go);
    raise_to(largest + 2, threadIdx.x);
}

// Each loop keeps its callee's address in registers, but no pointer comes from outside.
static __device__ __attribute__((noinline)) uint32_t leaf(uint32_t x, unsigned word) { return words[word] + x; }

static __device__ __attribute__((noinline)) uint32_t middle(uint32_t x, unsigned word) {
    for (unsigned i = 0; i < x % 3; i++)
        x += leaf(x, word) ^ leaf(x + 1, word);
    return x + 1;
}

KERNEL call_directly(uint32_t *out, unsigned word, unsigned turns) {
    uint32_t x = words[word + threadIdx.x] = threadIdx.x;
    while (turns--)
        x = middle(x, word + threadIdx.x);
    out[threadIdx.x] = x;
}
