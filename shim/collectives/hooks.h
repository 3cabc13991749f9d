// The first lines of the nccl hooks.
#pragma once

#include "shim/collectives/group.h"
#include "shim/collectives/watchdog.h"

static inline ncclResult_t left_rccl(ncclResult_t result) {
    watchdog_release();
    return result;
}

// Passes a call on `handle` to RCCL if the communicator is RCCL's, and otherwise declares the shim's as `self`.
#define UNLESS_OURS(name, ...)                                                                                         \
    struct communicator *self = communicator_behind(&handle);                                                          \
    if (!self)                                                                                                         \
    return left_rccl(NEXT(name)(__VA_ARGS__))

#define REQUIRE_MEETING(self)                                                                                          \
    if ((self)->founding || !(self)->flags)                                                                            \
    return refuse_call((self)->error ? (self)->error : ncclInvalidArgument,                                            \
                       "the communicator is not ready, or has failed")

#define REQUIRE(pointer)                                                                                               \
    if (!(pointer))                                                                                                    \
    return refuse_call(ncclInvalidArgument, "`" #pointer "` is NULL")
