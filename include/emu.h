// The rewriter: a code object goes in, and a rewritten kernel or a refusal comes out.
//
// Nothing here reads the environment or keeps state between calls. An open object never changes, so threads may share
// it. Addresses are the object's own virtual addresses unless a name says `loaded`.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Limits. Input past one of them is refused before any work that grows with it.
#define EMU_MAX_OBJECT_BYTES (UINT32_C(2) << 30) // one code object, or one bundle once it is decompressed
#define EMU_MAX_KERNELS (UINT32_C(1) << 20)      // in one code object
#define EMU_MAX_NAME_BYTES (UINT32_C(64) << 10)
#define EMU_MAX_INSTRUCTIONS (UINT32_C(1) << 19) // in one kernel with its callees, before rewriting
#define EMU_MAX_BUNDLE_ENTRIES 4096

// Why something was refused. The strings are cut to fit and are raw input: escape them for a log or for JSON.
struct emu_refusal {
    char kernel[256];      // empty if the whole object is at fault
    bool has_offset;       // whether one instruction is at fault
    int64_t offset;        // from the kernel's entry; a callee may lie before it
    char instruction[160]; // its disassembly, or its first word if it does not decode
    char cause[256];
};

// Writes "kernel K, offset 0x40, `ds_...`: cause", without the parts that are absent.
#define EMU_REFUSAL_TEXT_BYTES 768
void emu_refusal_text(const struct emu_refusal *refusal, char *text, size_t size);

// ---- Code objects

struct emu_object;

struct emu_kernel {
    const char *name;    // without ".kd"; it lives as long as the open object
    uint64_t descriptor; // a dispatch packet's kernel_object, less the load address
    uint64_t entry;
    uint32_t static_lds, private_size, kernarg_size;
    int32_t dynamic_lds_size_offset; // of the hidden_dynamic_lds_size argument, or -1
    uint32_t max_workgroup_size;
    uint32_t wave_size;
    bool uses_dynamic_stack;
};

// Reads headers, symbols and metadata, but no code, and copies only kernel names. `image` must outlive the object.
struct emu_object *emu_object_open(const void *image, size_t size, struct emu_refusal *refusal);

// The same for an object's segments as a loader laid them out, such as ROCr's host copy of a loaded code object.
// That copy lives as long as the executable, whereas a program may free the file image once its module is loaded.
struct emu_object *emu_object_open_loaded(const void *segments, size_t size, struct emu_refusal *refusal);
void emu_object_close(struct emu_object *object);

const char *emu_object_target(const struct emu_object *object); // such as "gfx1100"; NULL if it is not supported
unsigned emu_object_version(const struct emu_object *object);   // 4 to 6

// Kernels are in the order of their descriptors. The searches return NULL for no match.
size_t emu_kernel_count(const struct emu_object *object);
const struct emu_kernel *emu_kernel_at(const struct emu_object *object, size_t index);
const struct emu_kernel *emu_kernel_by_descriptor(const struct emu_object *object, uint64_t descriptor);
const struct emu_kernel *emu_kernel_by_name(const struct emu_object *object, const char *name);

// Whether a target, by its name, drops any atomics on fine-grained memory.
bool emu_drops_atomics(const char *target);

// Float atomics are dropped on all fine-grained memory, and integer ones only behind PCIe.
enum emu_atomics { EMU_FLOAT_ATOMICS = 1, EMU_INTEGER_ATOMICS = 2 };

// The kinds that a kernel may run. If its code cannot be followed, those anywhere in its object.
unsigned emu_droppable_atomics(const struct emu_object *object, const struct emu_kernel *kernel);

// ---- The LDS spill

// Global memory in which each resident workgroup claims a slot. Kernels whose pools have the same shape may share one,
// but only within a hardware queue: a preempted queue keeps its slots. Its first `header_bytes` must start as zeros,
// and are fit for the next dispatch whenever one ends. It must be device memory, aligned to 256 bytes.
struct emu_pool {
    uint32_t slot_bytes, slots_per_die, dies; // the shape
    uint32_t header_bytes;
    uint64_t bytes; // header included
};

struct emu_spill {
    uint32_t lds_size; // bytes that the kernel may address, in whole granules; 0 asks for no spill
    uint32_t real_lds; // the dispatch packet's new group_segment_size
    uint32_t cut;      // addresses from here on go to the pool
    struct emu_pool pool;
    uint64_t pool_address; // as the GPU sees it
};

// The GPU that a kernel is to run on.
struct emu_chip {
    const char *target; // its own name, never a generic one
    uint32_t lds_bytes; // the most that one workgroup can have
    uint32_t compute_units, dies;
};

// Plans a launch with `lds_size` static plus dynamic bytes, of which at most `resident` are to stay in real LDS.
// It fills all but `pool_address`, allocates nothing and reads no code. A rewritten kernel suits every launch with the
// same plan and pool. Returns false, with `spill` zeroed, if the launch needs no spill or the target is unknown.
bool emu_spill_plan(const struct emu_chip *chip, const struct emu_kernel *kernel, uint32_t lds_size, uint32_t resident,
                    struct emu_spill *spill);

// ---- Rewriting

enum emu_tf32 {
    EMU_TF32_ROUNDED, // inputs keep 10 mantissa bits
    EMU_TF32_FP32,    // inputs keep all their bits
    EMU_TF32_OFF,     // a kernel with xf32 is refused
};

struct program;

struct emu_request {
    uint64_t loaded_base; // where address 0 of the original is loaded: its globals and constants stay in use
    struct emu_spill spill;
    bool atomics;        // turn droppable atomics into compare-and-swap loops
    enum emu_tf32 tf32;  // matters only in a retargeted object
    uint32_t stack_size; // the packet's private_segment_size, if the kernel uses a dynamic stack
    bool keep_occupancy; // for a cooperative launch: take no registers that would leave room for fewer waves

    // If set, sees the finished instructions just before layout and may edit them, as mutation tests do.
    void (*inspect)(struct program *program, void *context);
    void *inspect_context;
};

// A loadable code object with one kernel, under the original's name and with its arguments. Free `image` with free().
struct emu_result {
    void *image;
    size_t size;
    uint32_t added_private_size; // add it to the dispatch packet's private_segment_size
    uint32_t added_lds;          // and this to the spill's real_lds; it is 0 unless that is a few KiB at most
    uint32_t instructions_before, instructions_after;
    uint32_t atomics_rewritten, xf32_rewritten;
    bool may_read_dynamic_lds_size; // the hidden argument, which most kernels with dynamic LDS have and few read
};

bool emu_rewrite(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_request *request,
                 struct emu_result *result, struct emu_refusal *refusal);

// ---- Containers: offload bundles, compressed or not, and the fat binaries in host programs and libraries

// `id` is the bundle entry's name, or "" for a bare code object. `image` lasts until the visitor returns.
// Returning false ends the walk early, which is no failure.
typedef bool emu_visitor(void *context, const char *id, const void *image, size_t size);

// Visits each AMDGPU code object in `data`, which is a code object, a bundle or a host ELF file.
bool emu_for_each_code_object(const void *data, size_t size, emu_visitor *visit, void *context,
                              struct emu_refusal *refusal);

// The size of the code object or bundle at `data`, for interfaces that pass none; 0 if it is neither.
size_t emu_image_size(const void *data);

// ---- gfx942 code on gfx950

// Copies a gfx942 code object and labels the copy gfx950, so that the runtimes load it. Free it with free().
// No kernel of the copy may run as it is: each must go through emu_rewrite, which emulates xf32 or refuses.
void *emu_retarget(const void *image, size_t size, struct emu_refusal *refusal);

// Whether an object, as a file or as loaded segments, is such a copy. It reads only the ELF header.
bool emu_is_retargeted(const void *image, size_t size);
