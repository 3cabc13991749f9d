/* The boundary between the driver, which reads queues, and the engine, which owns the worker threads and runs
 * workgroups. The driver fills a struct dispatch and submits it; the engine fills in the outcome and hands it back. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_GPUS 16
#define CU_MASK_WORDS 16 /* more bits than any chip has CUs */

struct gpu {
    unsigned index;         /* below MAX_GPUS */
    const char *name;       /* "gfx1100": the name of a target in isa.h */
    unsigned compute_units; /* of all dies, as HSA reports them (RDNA: two for each WGP) */
    unsigned dies;
    unsigned simds_per_compute_unit;
    unsigned waves_per_simd;
    uint32_t lds_bytes; /* the most that one workgroup may have, after ROCSIM_LDS */
    bool integrated;    /* an APU: no PCIe between it and host memory */
};

/* The 64 bytes that a kernel object points to, as in LLVM's AMDGPUUsage. */
struct kernel_descriptor {
    uint32_t group_segment_fixed_size;
    uint32_t private_segment_fixed_size;
    uint32_t kernarg_size;
    uint8_t reserved0[4];
    int64_t kernel_code_entry_byte_offset;
    uint8_t reserved1[20];
    uint32_t compute_pgm_rsrc3;
    uint32_t compute_pgm_rsrc1;
    uint32_t compute_pgm_rsrc2;
    uint16_t kernel_code_properties;
    uint16_t kernarg_preload;
    uint8_t reserved2[4];
};

enum fence_scope { FENCE_NONE, FENCE_AGENT, FENCE_SYSTEM };

enum fault_kind {
    FAULT_NONE,
    FAULT_MEMORY,      /* a stray address, or a store to read-only memory */
    FAULT_INSTRUCTION, /* unknown, or not simulated */
    FAULT_TRAP,        /* s_trap: a kernel's abort or failed assertion */
    FAULT_STRICT,      /* a missing wait or hazard no-op, a register beyond the descriptor, a deadlock */
    FAULT_PACKET,      /* the packet or descriptor cannot be run */
    FAULT_DEADLOCK,    /* ROCSIM_WATCHDOG_MS has passed */
};

/* The driver logs it with the kernel's name and the offset of `pc`, and stops the queue as a GPU does. */
struct dispatch_fault {
    enum fault_kind kind;
    uint64_t pc;           /* 0 when no instruction is at fault */
    uint64_t address;      /* FAULT_MEMORY */
    char instruction[160]; /* disassembly */
    char cause[320];       /* such as "load from unmapped address 0x10 in lane 3 of workgroup (0, 0, 0)" */
};

/* One line of ROCSIM_STATS. The first three count wave-instructions. */
struct dispatch_counts {
    uint64_t instructions;
    uint64_t lds_instructions;
    uint64_t global_instructions;
    uint64_t lds_bytes;             /* of active lanes */
    uint64_t lds_bytes_beyond_chip; /* those at addresses that only ROCSIM_LDS provides */
    uint64_t global_bytes;          /* of active lanes */
    uint64_t full_drains;           /* waits for zero on a vector-memory counter that had something outstanding */
};

enum { LDS_BIN_BYTES = 256 };

struct dispatch {
    /* Set by the driver, and constant until dispatch_finished(). Addresses are GPU addresses. */
    const struct gpu *gpu;
    const char *name;           /* the kernel's */
    unsigned queue_id;          /* unique among the process's live queues */
    uint64_t queue_address;     /* for the queue pointer SGPRs */
    uint64_t packet_address;    /* for the dispatch pointer SGPRs; the packet stays there until the dispatch finishes */
    uint64_t packet_index;      /* for the dispatch id SGPRs */
    uint32_t grid_size[3];      /* in work-items, each at least 1; the last workgroup of a dimension may be partial */
    uint16_t workgroup_size[3]; /* at most 1024 in all */
    uint32_t group_segment_size;   /* at most gpu->lds_bytes */
    uint32_t private_segment_size; /* per work-item */
    uint64_t kernarg_address;
    uint64_t kernel_object;
    struct kernel_descriptor descriptor; /* a copy of what kernel_object points to */
    uint64_t entry;                      /* kernel_object + kernel_code_entry_byte_offset */
    uint64_t origins;                    /* the rewriter's origin map, or 0 */
    enum fence_scope acquire;            /* before the first wave starts */
    enum fence_scope release;            /* after the last wave ends */
    bool cooperative;                    /* all workgroups must be resident at once; GWS is available */
    bool xnack;                          /* its code object allows XNACK, so a load may be replayed */
    bool hand_written;                   /* AMD's own assembly, which breaks many of LLVM's hazard rules */
    bool internal;                       /* a copy or fill kernel of ROCr or HIP */
    bool dma; /* one of ROCr's: it stands in for an SDMA engine, and so takes no room on the CUs */

    /* The queue's CU mask, inverted, in KFD's order: its bits go round the dies, and on RDNA a pair is a WGP. */
    uint32_t barred_units[CU_MASK_WORDS];

    /* Changes whenever code may have been loaded, overwritten or freed. Instructions decoded under another value must
     * not be used for this dispatch, unless their bytes are seen to be the same. */
    uint64_t code_generation;

    /* The queue's scratch, as the runtime granted it; zeros when private_segment_size is 0. The resource is what the
     * private segment buffer SGPRs get. The engine may keep each wave's private memory elsewhere. */
    uint32_t scratch_resource[4];
    uint64_t scratch_address;
    uint64_t scratch_bytes;
    uint32_t scratch_waves; /* how many can have scratch at once */

    /* NULL, or a count for each LDS_BIN_BYTES of group_segment_size, to which sim/memory adds the bytes accessed. */
    _Atomic uint64_t *lds_bins;

    /* Set by the driver at any time: the queue was destroyed. Drop the remaining work soon, and finish as usual. */
    atomic_bool cancelled;

    /* Set by the engine before dispatch_finished(). They start as zeros. */
    struct dispatch_counts counts;
    struct dispatch_fault fault; /* the first one; the rest of the dispatch is dropped */
    void *engine;                /* the engine's own */
};

/* ---- The engine provides these. ---- */

/* Starts a dispatch and returns without waiting for it. It may be called from any thread, from inside
 * dispatch_finished() too. Dispatches of all queues and GPUs must make progress side by side, however few threads
 * there are, as long as their GPU has room: a kernel may spin on a flag that another one, or the host, sets later.
 * Idle workers sleep. */
void engine_submit(struct dispatch *dispatch);

/* In the child of a fork: forget the worker threads and all dispatches, and start afresh at the next submit. */
void engine_reset_after_fork(void);

/* ---- The driver provides these. Call them from any thread, with no engine lock held. ---- */

/* Exactly once for each dispatch, after its release fence. The dispatch is gone when this returns. */
void dispatch_finished(struct dispatch *dispatch);

/* s_sendmsg sendmsg(MSG_INTERRUPT), with M0: wakes the host thread that waits on that event (device printf, malloc). */
void dispatch_interrupt(const struct dispatch *dispatch, uint32_t m0);

/* Starts a detached thread with the host's asynchronous signals blocked. Returns 0 or an errno value. */
int sim_start_thread(const char *name, void *(*run)(void *), void *argument);
