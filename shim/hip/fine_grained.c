// The HIP calls that can give a program fine-grained memory.
#include "shim/hsa/fine_grained.h"

#include "shim/hip/hip.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define ALLOCATING_HOOK(name, parameters, arguments, memory)                                                           \
    HIP_HOOK(name, parameters, arguments) {                                                                            \
        hipError_t result = NEXT(name) arguments;                                                                      \
        if (result == hipSuccess)                                                                                      \
            fine_grained_note(memory);                                                                                 \
        return result;                                                                                                 \
    }
#define WITH_FLAGS(name)                                                                                               \
    ALLOCATING_HOOK(name, (void **pointer, size_t size, unsigned flags), (pointer, size, flags), *pointer)

WITH_FLAGS(hipHostMalloc)
WITH_FLAGS(hipHostAlloc)
WITH_FLAGS(hipMallocManaged)
WITH_FLAGS(hipExtMallocWithFlags)
ALLOCATING_HOOK(hipMallocHost, (void **pointer, size_t size), (pointer, size), *pointer)
ALLOCATING_HOOK(hipMemAllocHost, (void **pointer, size_t size), (pointer, size), *pointer)
ALLOCATING_HOOK(hipHostRegister, (void *host, size_t size, unsigned flags), (host, size, flags), host)

// A program's `__managed__` variable. The function returns nothing, so the result is only passed through.
HOOK_SYMBOL(hip, intptr_t, register_managed_variable, "__hipRegisterManagedVar",
            (void *module, void **pointer, void *first_value, const char *name, size_t size, unsigned alignment),
            (module, pointer, first_value, name, size, alignment)) {
    fine_grained_note_for_good();
    // A constructor calls this, before anything has bound it to its own HIP.
    __typeof__(body_register_managed_variable) *other =
        hook_in_later_copy(&hook_register_managed_variable, HOOK_CALLER(hip));
    return (other ? other : NEXT(register_managed_variable))(module, pointer, first_value, name, size, alignment);
}
