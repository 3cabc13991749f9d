/* Cache bits as scopes, following LLVM's memory model for each generation. */
#include "emu/isa/tables.h"

enum isa_scope isa_scope(const struct isa_inst *inst) {
    const struct isa_cache *cache = &inst->cache;
    if (isa_in(inst->target, GFX12))
        return cache->scope;
    if (isa_in(inst->target, GFX94S)) {
        if (isa_is(inst, ISA_ATOMIC))
            return cache->sc1 ? ISA_SCOPE_SYSTEM : ISA_SCOPE_DEVICE;
        return cache->glc | cache->sc1 << 1;
    }
    /* On the others, stores write through to L2 and atomics happen there. */
    if (!isa_is(inst, ISA_LOAD))
        return ISA_SCOPE_DEVICE;
    if (!cache->glc)
        return ISA_SCOPE_CU;
    return isa_in(inst->target, GFX10) && !cache->dlc ? ISA_SCOPE_GROUP : ISA_SCOPE_SYSTEM;
}

void isa_set_scope(struct isa_inst *inst, enum isa_scope scope) {
    struct isa_cache *cache = &inst->cache;
    if (isa_in(inst->target, GFX12)) {
        cache->scope = scope;
    } else if (isa_in(inst->target, GFX94S)) {
        bool atomic = isa_is(inst, ISA_ATOMIC);
        cache->glc = !atomic && scope & 1;
        cache->sc1 = scope >= (atomic ? ISA_SCOPE_SYSTEM : ISA_SCOPE_DEVICE);
    } else if (isa_is(inst, ISA_LOAD)) {
        cache->glc = scope >= (isa_in(inst->target, GFX90A) ? ISA_SCOPE_DEVICE : ISA_SCOPE_GROUP);
        cache->dlc = isa_in(inst->target, GFX10) && scope >= ISA_SCOPE_DEVICE;
    }
}
