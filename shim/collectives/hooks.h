// What the nccl hooks share: their profiling twins, and their first lines.
#pragma once

#include "shim/collectives/errors.h"
#include "shim/collectives/group.h"
#include "shim/collectives/watchdog.h"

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

#define LEFT_RCCL(call)                                                                                                \
    ({                                                                                                                 \
        __auto_type returned = (call);                                                                                 \
        watchdog_release();                                                                                            \
        returned;                                                                                                      \
    })

// Passes a call on `handle` to RCCL if the communicator is RCCL's, and otherwise declares the shim's as `self`.
#define UNLESS_OURS(name, ...)                                                                                         \
    struct communicator *self = communicator_behind(&handle);                                                          \
    if (!self)                                                                                                         \
    return LEFT_RCCL(ONWARD(name)(__VA_ARGS__))

#define REQUIRE_MEETING(self)                                                                                          \
    if ((self)->founding || !(self)->flags)                                                                            \
    return refuse_call((self)->error ? (self)->error : ncclInvalidArgument,                                            \
                       "the communicator is not ready, or has failed")

#define REQUIRE(pointer)                                                                                               \
    if (!(pointer))                                                                                                    \
    return refuse_call(ncclInvalidArgument, "`" #pointer "` is NULL")

// For a struct that begins with an ncclHeader_t, and has at least `least` bytes in every version.
#define REQUIRE_INITIALISED(pointer, least)                                                                            \
    if ((pointer)->header.magic != NCCL_API_MAGIC || (pointer)->header.size < (least) ||                               \
        (pointer)->header.size > MOST_STRUCT_BYTES)                                                                    \
    return refuse_call(ncclInvalidUsage, "`" #pointer "` was not set up with its initialiser")

enum { MOST_STRUCT_BYTES = 4096 };

static inline ncclResult_t refuse_unserved(const char *what) {
    return refuse_call(ncclInvalidUsage, "the shim serves this communicator, whose ranks share a GPU, and has no %s",
                       what);
}
