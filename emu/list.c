// Lists machine code with its offsets, so that the address of a fault can be looked up.
//
//     original:     0x0014  ds_store_b32 v1, v0
//     rewritten:    0x00f8  0x0014  spill    global_store_b32 v1, v0, s[2:3]
#include <inttypes.h>

#include "emu/object/object.h"
#include "emu/program/program.h"

static void put_offset(int64_t offset, FILE *file) {
    fprintf(file, "%s0x%04" PRIx64 "  ", offset < 0 ? "-" : "", offset < 0 ? -(uint64_t)offset : (uint64_t)offset);
}

// Returns its size, or 0.
static size_t disassemble(const struct emu_object *object, const struct emu_kernel *kernel, uint64_t address,
                          char text[ISA_TEXT_BYTES]) {
    struct span code = object_code(object, address);
    struct isa_inst inst;
    size_t size = code.bytes ? isa_decode(object->compiled_for, kernel->wave_size, code.bytes, code.size, &inst) : 0;
    if (size)
        isa_print(&inst, text);
    return size;
}

// Reading has replaced some instructions, so each is decoded again from where it came.
void emu_list_original(const struct emu_object *object, const struct emu_kernel *kernel, FILE *file) {
    struct program program;
    struct emu_refusal refusal;
    char text[ISA_TEXT_BYTES];
    bool read = program_read(&program, object, kernel, &refusal);
    for (uint32_t i = 0; read && i < program.count; i++) {
        uint32_t origin = program.instructions[i].origin;
        if ((i && origin == program.instructions[i - 1].origin) || !disassemble(object, kernel, origin, text))
            continue;
        put_offset((int64_t)(origin - kernel->entry), file);
        fprintf(file, "%s\n", text);
    }
    program_free(&program);
}

void emu_list_rewritten(const struct emu_result *result, const void *placed, FILE *file) {
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(placed, result->size, &refusal);
    if (!object)
        return;
    const struct emu_kernel *kernel = emu_kernel_at(object, 0);
    const struct origins_header *header = (const void *)((const char *)placed + result->origins);
    char text[ISA_TEXT_BYTES];
    for (size_t offset = 0, size;
         offset < header->code_size && (size = disassemble(object, kernel, kernel->entry + offset, text));
         offset += size) {
        const struct origins_stretch *stretch = stretch_at((const void *)(header + 1), header->count, offset);
        put_offset((int64_t)offset, file);
        put_offset(origin_within(stretch, offset), file);
        fprintf(file, "%-8s %s%s\n", stretch->inserted_by ? emu_passes[stretch->inserted_by - 1].name : "", text,
                stretch->is_foreign ? " ; its origin is an address in another code object" : "");
    }
    emu_object_close(object);
}
