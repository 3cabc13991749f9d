// A program's refusals, memory and labels.
#include <stdarg.h>
#include <stdio.h>

#include "emu/object/object.h"
#include "emu/program/internal.h"
#include "emu/program/liveness.h"
#include "emu/program/modules.h"

static void describe_original(const struct program *program, uint64_t address, struct emu_refusal *refusal) {
    struct span code = program_code(program, address);
    struct isa_inst inst;
    char text[ISA_TEXT_BYTES] = "";
    uint32_t word;
    if (code.bytes && isa_decode(program->object->compiled_for, program->wave_size, code.bytes, code.size, &inst))
        isa_print(&inst, text);
    else if (span_read(code, 0, &word, sizeof word))
        snprintf(text, sizeof text, ".long 0x%08x", word);
    struct module module = module_at(program, address);
    refusal->has_offset = true;
    refusal->offset = (int64_t)(address - (module.other ? module.start : program->kernel->entry));
    snprintf(refusal->instruction, sizeof refusal->instruction, "%.*s", (int)sizeof refusal->instruction - 1, text);
}

static void record_refusal(struct program *program, const uint64_t *address, const char *format, va_list arguments) {
    if (program->failed)
        return;
    program->failed = true;
    struct emu_refusal *refusal = program->refusal;
    *refusal = (struct emu_refusal){0};
    snprintf(refusal->kernel, sizeof refusal->kernel, "%s", program->kernel->name);
    vsnprintf(refusal->cause, sizeof refusal->cause, format, arguments);
    if (address)
        describe_original(program, *address, refusal);
}

bool program_refuse(struct program *program, uint32_t index, const char *format, ...) {
    uint64_t address = index < program->count ? program->instructions[index].origin : 0;
    va_list arguments;
    va_start(arguments, format);
    record_refusal(program, index < program->count ? &address : NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool program_refuse_at(struct program *program, uint64_t address, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record_refusal(program, &address, format, arguments);
    va_end(arguments);
    return false;
}

bool program_out_of_memory(struct program *program) { return program_refuse(program, NO_INDEX, "out of memory"); }

void *program_allocate(struct program *program, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        program_out_of_memory(program);
    return memory;
}

void program_descriptor_changed(struct program *program) {
    isa_descriptor_read(program->target, &program->descriptor, &program->setup);
}

uint32_t program_label_at(struct program *program, uint32_t index) {
    // The first entry is NO_LABEL's.
    if ((program->labels.count || ARRAY_PUSH(&program->labels, UNPLACED)) && ARRAY_PUSH(&program->labels, index))
        return program->labels.count - 1;
    program_out_of_memory(program);
    return NO_LABEL;
}

uint32_t program_label(struct program *program) { return program_label_at(program, UNPLACED); }

void program_free(struct program *program) {
    liveness_forget(program);
    edits_free(program);
    table_free(program->editable);
    free(program->made);
    free(program->blocks);
    free(program->edges);
    free(program->others);
    free(program->pointer_sites.items);
    free(program->labels.items);
}
