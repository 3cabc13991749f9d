// Kernels that look at their dispatch packets. Each passes what it saw through the top of its LDS.
extern __shared__ unsigned lds[];
typedef const __attribute__((address_space(4))) unsigned *packet_pointer;
#define PACKET ((packet_pointer)__builtin_amdgcn_dispatch_ptr())
enum { PRIVATE_SIZE = 6, GROUP_SIZE = 7, KERNEL_OBJECT = 8, KERNARG_ADDRESS = 10 };

__device__ inline void hand_over(unsigned *out, unsigned words, unsigned value) {
    lds[words - 64 + threadIdx.x] = value;
    __syncthreads();
    out[63 - threadIdx.x] = lds[words - 1 - threadIdx.x];
}

#define READER(name, value)                                                                                            \
    extern "C" __global__ __launch_bounds__(64) void name(unsigned *out, unsigned words, unsigned field) {             \
        hand_over(out, words, value);                                                                                  \
    }

__device__ __attribute__((noinline)) unsigned in_a_callee() { return PACKET[GROUP_SIZE]; }

__device__ inline unsigned widely() {
    typedef unsigned eight __attribute__((ext_vector_type(8)));
    eight half = *(const __attribute__((address_space(4))) eight *)PACKET;
#ifdef __OPTIMIZE__
    asm volatile("" : "+s"(half));
#endif
    return half[GROUP_SIZE];
}

__device__ inline unsigned through_memory(unsigned *out) {
    const unsigned *volatile *kept = (const unsigned *volatile *)(out + 64) + threadIdx.x;
    *kept = (const unsigned *)PACKET;
    return (*kept)[GROUP_SIZE];
}

READER(scalar, PACKET[GROUP_SIZE])
READER(wide, widely())
READER(computed, PACKET[field])
READER(vector, PACKET[field + threadIdx.x / 64 + (threadIdx.x > words)])
READER(callee, in_a_callee())
READER(stored, through_memory(out))
READER(whole, PACKET[threadIdx.x % 16])
READER(arguments,
       *(const unsigned long *)(PACKET + KERNARG_ADDRESS) == (unsigned long)__builtin_amdgcn_kernarg_segment_ptr())

// It has no argument pointer, and finds its arguments through the packet.
extern "C" __global__ __launch_bounds__(64) void by_packet_alone(unsigned *, unsigned, unsigned) {
    const unsigned *arguments = *(const unsigned *const *)(PACKET + KERNARG_ADDRESS);
    hand_over(*(unsigned *const *)arguments, arguments[2], PACKET[GROUP_SIZE]);
}

#ifdef __gfx1100__
// Every VGPR is live across an access, so a rewrite must add scratch.
extern "C" __global__ __launch_bounds__(64) void crowded(unsigned *out, unsigned words, unsigned) {
    asm volatile("ds_store_b32 %0, %0\n"
                 ".set reg, 0\n.rept 256\nv_cmp_eq_u32 vcc_lo, 0, v[reg]\n.set reg, reg + 1\n.endr\n"
                 "s_waitcnt lgkmcnt(0)"
                 :
                 : "v"(4 * (words - 64 + threadIdx.x))
                 : "v255", "vcc");
    out[threadIdx.x] = PACKET[PRIVATE_SIZE];
}
#endif
