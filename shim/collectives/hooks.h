// What the nccl hooks share: their profiling twins, and their first lines.
#pragma once

#include "shim/collectives/errors.h"
#include "shim/collectives/group.h"

// Hooks `name` and its twin `pname`, through which profilers reach RCCL, with one body.
#define NCCL_HOOK(result, name, parameters, arguments)                                                                 \
    static result serve_##name parameters;                                                                             \
    NCCL_SYMBOL(result, name, #name, serve_##name, parameters, arguments)                                              \
    NCCL_SYMBOL(result, p##name, "p" #name, serve_##name, parameters, arguments)                                       \
    static result serve_##name parameters

#define NCCL_SYMBOL(result, name, symbol, serve, parameters, arguments)                                                \
    HOOK_SYMBOL(rccl, result, name, symbol, parameters, arguments) {                                                   \
        nccl_call = &hook_##name;                                                                                      \
        return serve arguments;                                                                                        \
    }

// NEXT, for whichever twin the program called.
#define ONWARD(name) ((__typeof__(serve_##name) *)hook_next(nccl_call))

#define SPREAD(...) __VA_ARGS__

// Returns `in_rccl` if the communicator behind `handle` is RCCL's, and otherwise holds the shim's as `self`. A call
// with no status fails as RCCL's does, with an empty team or rank -1.
#define UNLESS_OURS_RETURN(in_rccl, must_be_ready)                                                                     \
    HELD struct communicator *self = NULL;                                                                             \
    ncclResult_t refusal = look_behind(&handle, &self, must_be_ready);                                                 \
    if (refusal)                                                                                                       \
        return _Generic(in_rccl, ncclResult_t: refusal, ncclTeam_t: (ncclTeam_t){0}, int: -1);                         \
    if (!handle_is_ours(handle))                                                                                       \
    return in_rccl

#define UNLESS_OURS(name, ...) UNLESS_OURS_RETURN(ONWARD(name)(__VA_ARGS__), true)

#define REQUIRE_MEETING(self)                                                                                          \
    if (!(self)->flag)                                                                                                 \
    return refuse_call((self)->error, "the communicator's ranks have failed to meet")

#define REQUIRE(pointer)                                                                                               \
    if (!(pointer))                                                                                                    \
    return refuse_call(ncclInvalidArgument, "`" #pointer "` is NULL")

// For a struct that begins with an ncclHeader_t, and has at least `least` bytes in every version.
#define REQUIRE_INITIALISED(pointer, least)                                                                            \
    if ((pointer)->header.magic != NCCL_API_MAGIC || (pointer)->header.size < (least) ||                               \
        (pointer)->header.size > MOST_STRUCT_BYTES)                                                                    \
    return refuse_call(ncclInvalidUsage, "`" #pointer "` was not set up with its initialiser")

enum { MOST_STRUCT_BYTES = 4096 };

// If `*handle` is the shim's, this holds its communicator as `*self`, and makes it RCCL's handle where RCCL serves.
//
// RCCL's calls to itself come here only from a function that has no hook. Success would let that go on with the handle.
static inline ncclResult_t look_behind(ncclComm_t *handle, struct communicator **self, bool must_be_ready) {
    static const char *const rccl[] = {"librccl", NULL};
    if (!handle_is_ours(*handle))
        return ncclSuccess;
    if (handles_are_inherited()) {
        const struct communicator *parents = communicator_of(*handle); // without the lock, which may be held for good
        if (!parents || !parents->rccl)
            return refuse_call(ncclInvalidUsage, "a forked child cannot use its parent's communicator");
        *handle = parents->rccl;
        return ncclSuccess;
    }
    if (!(*self = communicator_behind(*handle)))
        return refuse_call(ncclInvalidArgument, "the communicator has been destroyed or aborted");
    if (address_is_in(HOOK_CALLER(rccl), rccl))
        return refuse_call(ncclInvalidArgument, "its caller is a function of RCCL's that the shim does not know, and "
                                                "that cannot use the shim's communicator");
    if (must_be_ready && !(*self)->ready)
        return refuse_call(ncclInvalidArgument,
                           "the communicator is not ready; poll ncclCommGetAsyncError until it is");
    if ((*self)->rccl)
        *handle = (*self)->rccl;
    return ncclSuccess;
}

static inline ncclResult_t refuse_unserved(const char *what) {
    return refuse_call(ncclInvalidUsage, "the shim serves this communicator, whose ranks share a GPU, and has no %s",
                       what);
}
