// What the memory tests' kernels share.
#pragma once

#define GLOBAL __attribute__((address_space(1)))
#define LOCAL __attribute__((address_space(3)))
#define INLINE __device__ inline __attribute__((always_inline))

#ifdef __GFX12__
#define WAIT "\ns_wait_loadcnt_dscnt 0\ns_wait_storecnt 0\ns_wait_kmcnt 0\n"
#elif defined(__GFX9__)
#define WAIT "\ns_waitcnt vmcnt(0) lgkmcnt(0)\n"
#else
#define WAIT "\ns_waitcnt vmcnt(0) lgkmcnt(0)\ns_waitcnt_vscnt null, 0\n"
#endif

// The compiler adds no wait states before an instruction in inline assembly.
#ifdef __GFX12__
#define SETTLE "s_wait_alu 0\n"
#else
#define SETTLE "s_nop 7\n"
#endif

typedef uint32_t uint2 __attribute__((ext_vector_type(2)));
typedef uint32_t uint3 __attribute__((ext_vector_type(3)));
typedef uint32_t uint4 __attribute__((ext_vector_type(4)));

#ifdef __GFX9__
#define RAW_BUFFER 0x00027000
#else
#define RAW_BUFFER 0x31027000
#endif

INLINE __amdgpu_buffer_rsrc_t raw_buffer(void *base, unsigned bytes) {
    return __builtin_amdgcn_make_buffer_rsrc(base, 0, bytes, RAW_BUFFER);
}

// The compiler can no longer tell where the pointer leads, so it uses flat instructions.
template <typename T> INLINE T *opaque(T *pointer) {
    asm volatile("" : "+v"(pointer));
    return pointer;
}

INLINE void compiler_barrier() { asm volatile("" ::: "memory"); }
