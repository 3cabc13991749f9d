#include "emu/program/modules.h"

#include "emu/object/object.h"
#include "emu/program/builder.h"

enum { MODULE_ALIGNMENT = 4096 };

// A gap follows, so that no code runs on into the next module.
static uint64_t extent(const struct emu_object *object) {
    uint64_t end = 0;
    for (const struct segment *segment = object->segments; segment < object->segments + object->segment_count;
         segment++)
        if (segment->executable && segment->address + segment->contents.size > end)
            end = segment->address + segment->contents.size;
    return align_up(end, MODULE_ALIGNMENT) + MODULE_ALIGNMENT;
}

// A function's wave size is written nowhere, but it is that of the kernels that it was compiled with.
static bool suits_wave_size(const struct emu_object *object, unsigned wave_size) {
    for (size_t i = 0; i < object->kernels.count; i++)
        if (object->kernels.items[i].facts.wave_size == wave_size)
            return true;
    return !object->kernels.count;
}

bool modules_lay_out(struct program *program, const struct emu_modules *others) {
    if (!others || !(program->others = program_allocate(program, others->count, sizeof *program->others)))
        return !others;
    uint64_t end = extent(program->object);
    for (size_t i = 0; i < others->count; i++) {
        const struct emu_module *other = &others->items[i];
        if (!other->object)
            return program_refuse(program, NO_INDEX, "one of those objects cannot be read");
        if (other->object->compiled_for != other->object->target && program->object->compiled_for == program->target)
            return program_refuse(program, NO_INDEX, "one of those objects was compiled for %s",
                                  other->object->compiled_for->name);
        if (!suits_wave_size(other->object, program->wave_size))
            continue;
        program->others[program->other_count++] = (struct module){other->object, end, other};
        if ((end += extent(other->object)) > UINT32_MAX)
            return program_refuse(program, NO_INDEX, "its code spans more than 4 GiB");
    }
    return true;
}

struct module module_at(const struct program *program, uint64_t address) {
    size_t low = 0;
    for (size_t high = program->other_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (program->others[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? program->others[low - 1] : (struct module){.object = program->object};
}

struct span module_code(struct module module, uint64_t address) {
    return object_code(module.object, address - module.start);
}

struct emu_reference loaded_half(const struct program *program, uint64_t address, unsigned half) {
    struct module module = module_at(program, address);
    return module.other ? address_half(EMU_ZERO, (int64_t)(module.other->loaded_base + address - module.start), half)
                        : address_half(EMU_ORIGINAL, (int64_t)address, half);
}

bool program_is_entry(const struct program *program, uint64_t address) {
    struct module module = module_at(program, address);
    return object_is_entry(module.object, address - module.start);
}
