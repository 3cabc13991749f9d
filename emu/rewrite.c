// Reads a kernel, runs the passes that a request asks for, and writes the result.
#include "emu/object/object.h"
#include "emu/passes.h"
#include "emu/program/gate.h"

// Atomics come before the spill, which then sends the LDS lanes of a flat compare-and-swap loop the right way.
static bool run_passes(struct program *program, const struct emu_request *request, struct emu_result *result) {
    if (!program_admit(program, request->spill.lds_size))
        return false;
    bool retargeted = program->object->compiled_for != program->target;
    if (retargeted && !(tf32_pass(program, request->tf32, &result->xf32_rewritten) && program_commit(program)))
        return false;
    if (request->atomics && !(atomics_pass(program, &result->atomics_rewritten) && program_commit(program)))
        return false;
    if (request->spill.lds_size &&
        !(spill_pass(program, &request->spill, &result->added_lds) && program_commit(program)))
        return false;
    if (!(hazard_pass(program) && program_commit(program)))
        return false;
    if (!request->inspect)
        return true;
    request->inspect(program, request->inspect_context);
    return program_commit(program);
}

static bool write_result(struct program *program, struct emu_result *result) {
    struct span code;
    if (!program_assemble(program, &code))
        return false;
    result->image = object_write(program->object, program->kernel, &program->descriptor, code, &result->size);
    result->instructions_after = program->count;
    free((void *)code.bytes);
    return result->image || program_refuse(program, NO_INDEX, "out of memory");
}

bool emu_rewrite(const struct emu_object *object, const struct emu_kernel *kernel, const struct emu_request *request,
                 struct emu_result *result, struct emu_refusal *refusal) {
    struct program program;
    bool done = program_read(&program, object, kernel, request->loaded_base, refusal);
    program.keep_occupancy = request->keep_occupancy;
    if (request->stack_size > program.descriptor.private_segment_size)
        program.descriptor.private_segment_size = request->stack_size;
    uint32_t private_size = program.descriptor.private_segment_size;
    *result = (struct emu_result){.instructions_before = program.count};
    result->may_read_dynamic_lds_size = done && kernel->dynamic_lds_size_offset >= 0 &&
                                        may_read_argument(&program, kernel->dynamic_lds_size_offset, sizeof(uint32_t));
    done = done && run_passes(&program, request, result) && write_result(&program, result);
    result->added_private_size = program.descriptor.private_segment_size - private_size;
    program_free(&program);
    return done;
}
