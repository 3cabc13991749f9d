// The doctor's kernels. They are built into the command, and need no headers.
#include "cli/doctor/workloads.h"

#define KERNEL(name)                                                                                                   \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, GROUP_SIZE))) void name(unsigned *out,            \
                                                                                             unsigned words)
#define DEVICE static inline __attribute__((device, always_inline))

#if defined(__GFX12__)
#define DRAIN "s_wait_loadcnt_dscnt 0\ns_wait_storecnt 0"
#define NO_OFFSET "null"
#else
#define DRAIN "s_waitcnt vmcnt(0) lgkmcnt(0)"
#define NO_OFFSET "0"
#endif

extern __attribute__((shared, aligned(16))) unsigned lds[];

DEVICE unsigned item_index() { return __builtin_amdgcn_workitem_id_x(); }

DEVICE void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// out[0] stays 0, and each work-item's result follows it.
DEVICE void run(workload kind, unsigned *out, unsigned words) {
    unsigned global_index = __builtin_amdgcn_workgroup_id_x() * GROUP_SIZE + item_index();
    work_item item = {lds, words, item_index(), global_index};
#pragma nounroll
    for (unsigned round = 0; round < ROUNDS; round++) {
        workload_fill(&item);
        barrier();
        workload_update(kind, &item);
        barrier();
        workload_read(kind, &item, out);
        barrier();
    }
    out[1 + global_index] = item.state;
}

KERNEL(words) { run(WORKLOAD_WORDS, out, words); }
KERNEL(widths) { run(WORKLOAD_WIDTHS, out, words); }
KERNEL(atomics) { run(WORKLOAD_ATOMICS, out, words); }
KERNEL(pointers) { run(WORKLOAD_POINTERS, out, words); }

// Counts the launches whose last word of LDS works.
KERNEL(last_word) {
    if (item_index() == 0)
        lds[words - 1] = 1;
    barrier();
    if (item_index() == GROUP_SIZE - 1)
        __atomic_fetch_add(out, lds[words - 1], __ATOMIC_RELAXED);
}

// ---- Probes of the hardware. One work-item runs each, and leaves its answer in out[0].

DEVICE unsigned lds_store_and_load(unsigned store_address, unsigned load_base) {
    unsigned value;
    asm volatile("ds_write_b32 %1, %2\nds_read_b32 %0, %3 offset:64\n" DRAIN
                 : "=&v"(value)
                 : "v"(store_address), "v"(7U), "v"(load_base)
                 : "memory");
    return value;
}

KERNEL(lds_range) { out[0] = 1 + lds_store_and_load(words * 4 + 8192, words * 4 + 8192 - 64); }
KERNEL(lds_negative_base) { out[0] = lds_store_and_load(32, -32U); }

// The buffer is out[0] to out[3]. The first load is of its unaligned middle, and the others are just past its end.
KERNEL(buffer_range) {
    typedef unsigned resource __attribute__((ext_vector_type(4)));
#if defined(__GFX9__)
    const unsigned raw_format = 0x00020000;
#else
    const unsigned raw_format = 0x31014000;
#endif
    unsigned long long address = (unsigned long long)out;
    resource buffer = {(unsigned)address, (unsigned)(address >> 32), 16, raw_format};
    unsigned inside, outside;
    asm volatile("s_nop 4\n"
                 "buffer_store_dword %2, %3, %4, " NO_OFFSET " offen offset:5\n"
                 "buffer_store_dword %2, %3, %4, " NO_OFFSET " offen offset:16\n"
                 "buffer_load_dword %0, %3, %4, " NO_OFFSET " offen offset:5\n"
                 "buffer_load_dword %1, %3, %4, " NO_OFFSET " offen offset:16\n" DRAIN
                 : "=&v"(inside), "=&v"(outside)
                 : "v"(0x04030201U), "v"(0U), "s"(buffer)
                 : "memory");
    out[0] = (inside == 0x04030201 && out[1] == 0x03020100) | (outside == 0 && out[4] == 0) << 1;
}

// `out` is fine-grained host memory. These compile to the instructions that some chips drop there.
KERNEL(host_atomics) {
    __hip_atomic_fetch_max(&out[1], 5U, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    __hip_atomic_fetch_add((float *)&out[2], 1.5F, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// Four times a number that lies three quarters of the way from 1 to the next TF32 value.
KERNEL(xf32_rounding) {
#if defined(__gfx942__)
    typedef float two __attribute__((ext_vector_type(2)));
    typedef float four __attribute__((ext_vector_type(4)));
    four product = __builtin_amdgcn_mfma_f32_16x16x8_xf32(two{1 + 0x1.8p-11F, 0}, two{1, 0}, four{}, 0, 0, 0);
    if (item_index() == 0)
        *(float *)out = product[0];
#endif
}
