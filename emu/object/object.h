// An open code object, as the rest of emu/ sees it.
#pragma once

#include <elf.h>

#include "emu/assembly.h"
#include "isa.h"

enum {
    ELF_OSABI_HSA = 64,
    ELF_ABI_TO_VERSION = 2, // EI_ABIVERSION plus this is the code object version
    ELF_MACH_MASK = 0xff,
    ELF_XNACK_POSSIBLE = 0x100, // the bit that "any" and "on" share
    ELF_NOTE_METADATA = 32,
    ELF_IDENT_RETARGETED = EI_PAD, // this padding byte of a retargeted copy holds the machine it was compiled for
    MAX_SEGMENTS = 64,
};

#define ELF_NOTE_OWNER "AMDGPU"
#define DESCRIPTOR_SUFFIX ".kd"

struct segment {
    uint64_t address;
    struct span contents;
    bool executable;
};

struct kernel_record {
    struct emu_kernel facts; // first, so that a pointer to it is one to the record
    struct isa_descriptor descriptor;
    struct span metadata; // its MessagePack map, if it has one
};

// A pointer that the loader writes into the object's data, or hands out for an exported function. Only one that
// nothing can change later has its place: an entry of the global offset table does, a variable does not.
#define NO_PLACE UINT64_MAX
struct stored_pointer {
    uint64_t place, target;
};

struct emu_object {
    Elf64_Ehdr header;
    const struct isa_target *target;       // what it runs on
    const struct isa_target *compiled_for; // its instruction set; only gfx942's in a retargeted copy differs
    struct segment segments[MAX_SEGMENTS];
    unsigned segment_count;
    ARRAY(struct kernel_record) kernels;        // by descriptor
    struct kernel_record **by_name;             // the same, sorted by name
    uint64_t *entries;                          // their entry points, ascending
    ARRAY(struct stored_pointer) code_pointers; // those that lead into code, by place
    struct span target_id, metadata_version;    // MessagePack values
};

static inline const struct kernel_record *kernel_record(const struct emu_kernel *kernel) {
    return (const struct kernel_record *)kernel;
}

// The bytes from `address` to the end of its segment; none if there is no such segment.
struct span object_bytes(const struct emu_object *object, uint64_t address);
struct span object_code(const struct emu_object *object, uint64_t address); // executable segments only

bool object_is_entry(const struct emu_object *object, uint64_t address);
const struct stored_pointer *object_code_pointer(const struct emu_object *object, uint64_t place);
struct kernel_record *object_kernel_named(const struct emu_object *object, struct span name);

// metadata.c: adds one note's facts to the kernels, and writes a note's contents for one rewritten kernel.
struct msgpack_writer;
bool metadata_read(struct emu_object *object, struct span note, struct emu_refusal *refusal);
void metadata_write(const struct emu_object *object, const struct kernel_record *kernel,
                    const struct isa_descriptor *descriptor, struct msgpack_writer *writer);

// write.c: gives `result` a code object that holds only `kernel`, and its fix-ups. False if memory runs out.
bool object_write(const struct emu_object *object, const struct emu_kernel *kernel,
                  const struct isa_descriptor *descriptor, const struct assembly *assembly, struct emu_result *result);
