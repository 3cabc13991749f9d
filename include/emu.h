// The rewriter: a code object goes in, and a rewritten kernel or a refusal comes out.
//
//     kernel, chip, launch, settings --emu_plan--> recipe --emu_rewrite--> result --emu_place--> a loadable object
//
// Nothing here reads the environment or keeps state between calls. An open object never changes, so threads may share
// it. Addresses are the object's own virtual addresses unless a name says `loaded`.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// Limits. Input past one of them is refused before any work that grows with it.
#define EMU_MAX_OBJECT_BYTES (UINT32_C(2) << 30) // one code object, or one bundle once it is decompressed
#define EMU_MAX_KERNELS (UINT32_C(1) << 20)      // in one code object
#define EMU_MAX_NAME_BYTES (UINT32_C(64) << 10)
#define EMU_MAX_INSTRUCTIONS (UINT32_C(1) << 19) // in one kernel with its callees, before rewriting
#define EMU_MAX_BUNDLE_ENTRIES 4096
#define EMU_MAX_LDS_BYTES (UINT32_C(1) << 20)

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
    int32_t hostcall_buffer_offset;  // of hidden_hostcall_buffer, or -1
    uint32_t max_workgroup_size;
    uint32_t wave_size;
};

// Reads headers, symbols and metadata, but no code, and copies only kernel names. `image` must outlive the object.
struct emu_object *emu_object_open(const void *image, size_t size, struct emu_refusal *refusal);

// The same for an object's segments as a loader laid them out, such as ROCr's host copy of a loaded code object.
// That copy lives as long as the executable, whereas a program may free the file image once its module is loaded.
struct emu_object *emu_object_open_loaded(const void *segments, size_t size, struct emu_refusal *refusal);
void emu_object_close(struct emu_object *object);

const char *emu_object_target(const struct emu_object *object); // such as "gfx1100"; NULL if it is not supported
unsigned emu_object_version(const struct emu_object *object);   // 3 to 6

// Kernels are in the order of their descriptors. The search returns NULL for no match.
size_t emu_kernel_count(const struct emu_object *object);
const struct emu_kernel *emu_kernel_at(const struct emu_object *object, size_t index);
const struct emu_kernel *emu_kernel_by_descriptor(const struct emu_object *object, uint64_t descriptor);

// Whether they agree in all that a rewrite reads, as two loads of one file do: a result for one then serves the other.
bool emu_objects_are_alike(const struct emu_object *one, const struct emu_object *other);

// Another loaded object, into which a kernel may call through a pointer.
struct emu_module {
    const struct emu_object *object; // NULL if it cannot be read, which refuses the kernel
    uint64_t loaded_base;
    uint32_t *functions; // from emu_offered_functions
    size_t function_count;
};

// It tells one list of modules from another, by its maker's rules. The empty list's is zero.
struct emu_modules_name {
    uint32_t words[3];
};

struct emu_modules {
    struct emu_modules_name name;
    struct emu_module *items;
    size_t count;
    bool lacks_some_with_atomics; // functions were left out that may run some which the recipe emulates
};

// The functions that a pointer made in this object can lead to. It reads all the code. The caller frees `*functions`.
// False if the target is not supported or memory runs out.
bool emu_offered_functions(const struct emu_object *object, uint32_t **functions, size_t *count);

// Whether a target, by its name, drops any atomics on fine-grained memory.
bool emu_drops_atomics(const char *target);

enum emu_atomics {
    EMU_FLOAT_ATOMICS = 1,   // dropped on all fine-grained memory
    EMU_INTEGER_ATOMICS = 2, // dropped only behind PCIe
    EMU_DROPPABLE_ATOMICS = EMU_FLOAT_ATOMICS | EMU_INTEGER_ATOMICS,
    EMU_ANY_ATOMICS = 4, // all outside LDS: dropped behind a bus that has no atomics
};

struct emu_survey {
    unsigned atomics; // the kinds that the kernel may run; if it cannot be read, those anywhere in the objects
    bool calls_out;   // it jumps or calls through a pointer that may come from another module
};

// `others` may be NULL.
struct emu_survey emu_survey(const struct emu_object *object, const struct emu_kernel *kernel,
                             const struct emu_modules *others);

static inline unsigned emu_droppable_atomics(const struct emu_object *object, const struct emu_kernel *kernel) {
    return emu_survey(object, kernel, NULL).atomics & EMU_DROPPABLE_ATOMICS;
}

// The kinds that an offered function may run. If it calls or cannot be read, that is all.
unsigned emu_function_atomics(const struct emu_object *object, unsigned wave_size, uint32_t address);

// Whether a kernel may look at its launch's LDS size. True for code that cannot be read.
bool emu_may_read_lds_size(const struct emu_object *object, const struct emu_kernel *kernel);

// As in `struct emu_survey`, on any target.
bool emu_calls_out(const struct emu_object *object, const struct emu_kernel *kernel);

struct emu_scan {
    unsigned atomics;       // the kinds that the kernel may run
    bool may_load_pointers; // if not, its atomics reach only what `kernarg_size` bytes of arguments point to
    uint32_t kernarg_size;
};

// A coarser survey, which takes any loaded object and never fails.
struct emu_scan emu_scan_loaded(const char *target, const void *segments, size_t size, uint64_t descriptor);

// Host memory that guarded kernels share with the host. It lists the addresses at which the bus drops every atomic.
struct emu_guard {
    uint32_t loser;  // a kernel that aims an atomic there stores the low half of its original's kernel_object, plus 1
    uint32_t caller; // and so does one that calls a function whose atomics were left as they are
    _Alignas(64) struct emu_range {
        uint64_t start, end; // the first with an `end` of 0 is the last
    } ranges[];
};

// Whether a wave may come to a barrier with an LDS access under way. False for code that cannot be read.
bool emu_has_bare_barriers(const struct emu_object *object, const struct emu_kernel *kernel);

// ---- Planning

// A recipe is compared byte by byte, so its fields are whole words and leave no padding.
#pragma pack(push, 4)
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

// Global memory in which each resident workgroup claims a slot. Kernels that need as many slots may share one, but only
// within a hardware queue: a preempted queue keeps its slots. Its first `header_bytes` must start as zeros, and are fit
// for the next dispatch whenever one ends. It must be device memory, aligned to 256 bytes.
struct emu_pool {
    uint32_t slot_bytes, slots_per_die, dies; // the shape
    uint32_t header_bytes;
    uint64_t bytes; // header included
};

#define EMU_COLDEST UINT32_MAX // leaves it to the rewriter where the spilled range lies

// `cut` bytes of LDS stay real, and the rest, one range of addresses, goes to the pool.
struct emu_spill {
    uint32_t lds_size; // bytes that the kernel may address, in whole granules; 0 asks for no spill
    uint32_t real_lds; // the dispatch packet's new group_segment_size
    uint32_t cut;
    uint32_t below_top; // how far below `lds_size` that range ends, or EMU_COLDEST
    struct emu_pool pool;
};

enum emu_tf32 {
    EMU_TF32_ROUNDED, // inputs keep 10 mantissa bits
    EMU_TF32_FP32,    // inputs keep all their bits
    EMU_TF32_OFF,     // a kernel with xf32 is refused
};

// What one wave takes of a SIMD: VGPRs and AGPRs, and on CDNA the SGPRs with VCC and its like.
struct emu_registers {
    uint32_t vector, scalar;
};

// All that decides a rewrite's result, beside the kernel. It holds no address, and what does not matter is zero.
struct emu_recipe {
    uint32_t source, target; // ELF machine numbers: the instruction set of the code, and what it is to run on
    struct emu_spill spill;
    uint32_t atomics;                // 1: turn droppable atomics into compare-and-swap loops
    uint32_t guards;                 // 1: check each atomic's address against a `struct emu_guard`
    uint32_t barriers;               // 1: wait for LDS before barriers
    uint32_t samples;                // 1: keep image samples in order
    enum emu_tf32 tf32;              // matters only if source and target differ
    uint32_t stack_size;             // the packet's private_segment_size, if that is more than the kernel's own
    struct emu_registers budget;     // with more, fewer workgroups would be resident; zeros set no bound
    struct emu_modules_name modules; // those whose functions are rewritten with the kernel
};

#pragma GCC diagnostic pop
#pragma pack(pop)

static inline bool emu_recipes_are_equal(const struct emu_recipe *one, const struct emu_recipe *other) {
    return !__builtin_memcmp(one, other, sizeof *one);
}

// The GPU that a kernel is to run on.
struct emu_chip {
    const char *target; // its own name, never a generic one
    uint32_t lds_bytes; // the most that one workgroup can have
    uint32_t compute_units, dies;
};

struct emu_launch {
    uint64_t lds_size;      // static plus dynamic bytes
    uint32_t private_size;  // the packet's; 0 stands for the kernel's own
    bool atomics_at_risk;   // some of emu_droppable_atomics() may reach memory that drops them
    bool bus_drops_atomics; // some atomic may reach memory behind a bus that has none
    bool bare_barriers;     // emu_has_bare_barriers(), and its maker meant no such thing
    bool needs_mending;     // emu_needs_mending()
};

struct emu_settings {
    bool may_spill;
    uint32_t resident; // the most LDS that is to stay real
    enum emu_tf32 tf32;
    uint32_t spill_from; // the address at which the spilled range starts, if it has room there; or EMU_COLDEST
};

// Decides what a launch needs. It allocates nothing and reads no code, and refuses only what no rewrite can serve.
bool emu_plan(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_chip *chip,
              const struct emu_launch *launch, const struct emu_settings *settings, struct emu_recipe *recipe,
              struct emu_refusal *refusal);

// False if the original can run as it is.
bool emu_needs_rewrite(const struct emu_recipe *recipe);

// The kinds (enum emu_atomics) that a rewrite makes right, or reports.
static inline unsigned emu_emulated_atomics(const struct emu_recipe *recipe) {
    return (recipe->atomics ? EMU_DROPPABLE_ATOMICS : 0) | (recipe->guards ? EMU_ANY_ATOMICS : 0);
}

// Whether a call to a function that was not rewritten goes ahead. If not, the wave traps.
static inline bool emu_calls_may_leave(const struct emu_recipe *recipe) {
    return !recipe->spill.lds_size && recipe->source == recipe->target && !recipe->samples;
}

// ---- Passes

// In the order in which they run. Lists of emulations show them last to first.
enum emu_pass_id {
    EMU_PASS_READ,
    EMU_PASS_FOREIGN,
    EMU_PASS_TF32,
    EMU_PASS_SAMPLES,
    EMU_PASS_ATOMICS,
    EMU_PASS_BARRIERS,
    EMU_PASS_SPILL,
    EMU_PASS_PACKET,
    EMU_PASS_HAZARDS,
    EMU_PASSES
};

struct emu_result;
struct program;

struct emu_pass {
    const char *name; // in listings, and for `rocshim check`

    // An emulation is a reason to rewrite. A pass without `is_asked` runs in every rewrite, and has no next three.
    bool (*is_asked)(const struct emu_recipe *recipe);
    const char *emulation, *counter; // its names in the report
    const char *counts;              // for the log: what follows its count

    bool (*run)(struct program *program, const struct emu_recipe *recipe, struct emu_result *result);
};

extern const struct emu_pass emu_passes[EMU_PASSES];

static inline bool emu_emulates(const struct emu_recipe *recipe, enum emu_pass_id pass) {
    return emu_passes[pass].is_asked && emu_passes[pass].is_asked(recipe);
}

// ---- Rewriting

// What rewritten code refers to, and only emu_place() is told.
enum emu_symbol {
    EMU_ORIGINAL,       // where address 0 of the original is loaded: its globals and constants stay in use
    EMU_POOL,           // its header, as the GPU sees it
    EMU_SLOTS,          // its slots, which need not follow the header
    EMU_GUARD,          // a `struct emu_guard`
    EMU_SLOT_DOUBLINGS, // no address: how often the result's `slot_bytes` is doubled in the pool's slots
    EMU_ZERO,           // always 0: another module's address is the addend, since the recipe names that very load
    EMU_SYMBOLS,
};

enum emu_part { EMU_NO_PART, EMU_LOW_32, EMU_HIGH_32, EMU_HIGH_16 }; // the last is bits 32 to 47

// A word that holds a part of an address: a symbol's, plus `addend`.
struct emu_reference {
    int64_t addend;
    uint8_t symbol, part; // enum emu_symbol, enum emu_part
};

struct emu_fixup {
    uint64_t offset; // in the image
    struct emu_reference reference;
};

// A code object with one kernel, under the original's name and with its arguments and an origin map (origins.h).
struct emu_result {
    void *image; // it must be placed before it is loaded
    size_t size;
    struct emu_fixup *fixups;
    size_t fixup_count;
    size_t origins;              // where the origin map lies in the image
    int64_t entry_offset;        // from the descriptor
    uint32_t added_private_size; // add it to the dispatch packet's private_segment_size
    uint32_t added_lds;          // and at most this to the spill's real_lds: see emu_real_lds()
    uint32_t slot_bytes; // the least that a slot must hold, a power of two up to the plan's; 0 if it uses no pool
    uint32_t spilled_from, spilled_to; // the range of LDS addresses
    uint32_t spilled_share; // an estimate: the thousandths of the bytes that LDS accesses move that lie there
    struct emu_registers registers;
    bool over_budget; // there was no way to borrow what it needed: see emu_residency()
    bool may_poll;    // the original reads memory in a loop, as it must to wait for another workgroup
    uint32_t instructions_before, instructions_after;
    uint32_t counts[EMU_PASSES];    // see struct emu_pass
    bool calls_out;                 // as in struct emu_survey
    bool leaves_atomics;            // in some functions of the other modules, which could not be rewritten
    bool needs_guard;               // it refers to EMU_GUARD
    bool may_read_dynamic_lds_size; // the hidden argument, which most kernels with dynamic LDS have and few read

    // The launch's kernarg_address must lead to a copy of its packet as the program meant it. The kernel takes that for
    // its dispatch packet, and finds its arguments through it.
    bool needs_packet_copy;
};

static inline uint32_t emu_percent(uint32_t thousandths) { return (thousandths + 5) / 10; }

// Sees the instructions after each pass, and may edit them, as mutation tests do. A rewrite that cannot keep to its
// budget starts again from the first pass.
struct emu_inspector {
    void (*inspect)(struct program *program, enum emu_pass_id after, void *context);
    void *context;
};

// `inspector` may be NULL. After a refusal the result holds nothing to free.
bool emu_rewrite(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_recipe *recipe,
                 const struct emu_inspector *inspector, struct emu_result *result, struct emu_refusal *refusal);
// The same for a kernel that calls out, with the modules that the recipe names.
bool emu_rewrite_with(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_recipe *recipe,
                      const struct emu_modules *others, struct emu_result *result, struct emu_refusal *refusal);
void emu_result_free(struct emu_result *result);

// A copy of the result's image that is ready to load, for free(). NULL if memory runs out.
void *emu_place(const struct emu_result *result, const uint64_t addresses[EMU_SYMBOLS]);
uint32_t emu_resolve(struct emu_reference reference, const uint64_t addresses[EMU_SYMBOLS]);

// Listings with an instruction on each line, after its offset from the kernel's entry. The second also has each
// instruction's origin, and the pass that inserted it. They write nothing for code that cannot be read.
void emu_list_original(const struct emu_object *object, const struct emu_kernel *kernel, FILE *file);
void emu_list_rewritten(const struct emu_result *result, const void *placed, FILE *file);

// ---- Launching

// The packet's group_segment_size for a spilled workgroup of `items` work-items.
uint32_t emu_real_lds(const struct emu_spill *spill, const struct emu_result *result, uint32_t items);

// The plan's pool, with slots no larger than the result needs.
struct emu_pool emu_least_pool(const struct emu_spill *spill, const struct emu_result *result);

// How many workgroups of `items` work-items HIP's occupancy calls promise room for, and how many of those are sure of
// it if each wave takes `taken`.
struct emu_residency {
    uint32_t promised, kept;
};
struct emu_residency emu_residency(const struct emu_chip *chip, const struct emu_kernel *kernel, uint32_t lds_size,
                                   uint32_t items, struct emu_registers taken);

// How many workgroups of the original an idle chip surely holds at once. A spilled one takes all of a CU's LDS.
uint32_t emu_sure_workgroups(const struct emu_chip *chip, const struct emu_kernel *kernel, uint32_t lds_size,
                             uint32_t items);

// ---- Containers: offload bundles, compressed or not, and the fat binaries in host programs and libraries

// `id` is the bundle entry's name, or "" for a bare code object. `image` lasts until the visitor returns.
// Returning false ends the walk early, which is no failure.
typedef bool emu_visitor(void *context, const char *id, const void *image, size_t size);

// Visits the AMDGPU code in `data`, which is a code object, a bundle or a host ELF file. A bundle's entry may be
// bitcode or SPIR-V. `gpu` is NULL, or a target id such as "gfx942:sramecc+:xnack-": then each bundle yields only the
// entry that HIP or the shim would load there, or one for each mode that the id leaves open.
bool emu_for_each_code_object(const void *data, size_t size, const char *gpu, emu_visitor *visit, void *context,
                              struct emu_refusal *refusal);

// Whether HIP could load code of this name on `gpu`, which is as above.
bool emu_code_suits(const char *gpu, const char *id);

bool emu_is_compressed(const void *data, size_t size); // as a bundle

// The size of the code object or bundle at `data`, for interfaces that pass none; 0 if it is neither.
size_t emu_image_size(const void *data);

// ---- A sibling's code: gfx1030's on the gfx103x, gfx1100's on the gfx11xx, and gfx942's on gfx950

// Copies a sibling's code object and labels the copy for `gpu`, so that the runtimes load it. Free it with free().
// A kernel of the copy may run only as the last two functions below allow.
void *emu_retarget(const void *image, size_t size, const char *gpu, struct emu_refusal *refusal);
bool emu_relabel(void *copy, size_t size, const char *gpu, struct emu_refusal *refusal); // the caller's own copy

struct emu_code {
    void *bytes; // for free(); NULL if there is none
    size_t size;
};

// Such a copy of the entry of a bundle, or of a bare object, if `gpu` has no better choice there. `gpu` has its modes.
struct emu_code emu_sibling_code(const void *data, size_t size, const char *gpu);

// A plain bundle that gives these GPUs all that `data` does, and such copies too. None if no GPU needs one.
struct emu_code emu_bundle_for_siblings(const void *data, size_t size, const char *const *gpus, size_t count);

// Whether all the code that `gpu` would get from a program or library is its sibling's. It reads only bundles' tables.
bool emu_has_only_siblings_code(const void *file, size_t size, const char *gpu);

// Whether a program or library exports or imports a symbol that has `part` in its name.
bool emu_links_by_name(const void *file, size_t size, const char *part);

// The chip that such a copy was built for; NULL for any other object. It reads only the ELF header.
const char *emu_retargeted_from(const void *image, size_t size);

// Whether a chip runs any instruction of its sibling otherwise, and whether such a copy has one.
bool emu_sibling_may_differ(const char *chip);
bool emu_differs_on_target(const struct emu_object *object);

// Whether a kernel must go through emu_rewrite, which mends or refuses it. False outside such a copy. It may read code.
bool emu_needs_mending(const struct emu_object *object, const struct emu_kernel *kernel);

// Whether the chip has the registers for a workgroup of a kernel in such a copy.
bool emu_workgroup_fits(const struct emu_object *object, const struct emu_kernel *kernel, uint64_t items,
                        struct emu_refusal *refusal);
