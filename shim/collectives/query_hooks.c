// The nccl calls that describe a communicator.
#include <inttypes.h>
#include <string.h>

#include "shim/collectives/hooks.h"
#include "shim/log.h"

#define QUERY(name, Type, value)                                                                                       \
    NCCL_HOOK(ncclResult_t, name, (ncclComm_t handle, Type * reply), (handle, reply)) {                                \
        UNLESS_OURS(name, handle, reply);                                                                              \
        REQUIRE(reply);                                                                                                \
        *reply = value;                                                                                                \
        return ncclSuccess;                                                                                            \
    }

QUERY(ncclCommCount, int, self->size)
QUERY(ncclCommUserRank, int, self->rank)
QUERY(ncclCommCuDevice, int, self->place.device)

NCCL_HOOK(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t handle, ncclResult_t *error), (handle, error)) {
    UNLESS_OURS_RETURN(ONWARD(ncclCommGetAsyncError)(handle, error), false);
    REQUIRE(error);
    *error = communicator_status(self);
    return ncclSuccess;
}

// The handle may be NULL, or one that has ended.
NCCL_HOOK(const char *, ncclGetLastError, (ncclComm_t handle), (handle)) {
    const char *own = last_own_error();
    if (own || hook_next(nccl_call) == (void *)rccl_library.absent)
        return own ? own : "";
    return ONWARD(ncclGetLastError)(handle_is_ours(handle) ? NULL : handle);
}

// The shim keeps nothing in a GPU's memory.
NCCL_HOOK(ncclResult_t, ncclCommMemStats, (ncclComm_t handle, ncclCommMemStat_t statistic, uint64_t *value),
          (handle, statistic, value)) {
    UNLESS_OURS(ncclCommMemStats, handle, statistic, value);
    REQUIRE(value);
    if (statistic > ncclStatGpuMemTotal)
        return refuse_call(ncclInvalidArgument, "%d is not a statistic that the shim knows", statistic);
    *value = statistic == ncclStatGpuMemSuspended && self->suspended;
    return ncclSuccess;
}

// Every capability is zero, which tells a program to keep to the host's collectives.
NCCL_HOOK(ncclResult_t, ncclCommQueryProperties, (ncclComm_t handle, ncclCommProperties_t *properties),
          (handle, properties)) {
    UNLESS_OURS(ncclCommQueryProperties, handle, properties);
    REQUIRE(properties);
    REQUIRE_MEETING(self);
    REQUIRE_INITIALISED(properties, offsetof(ncclCommProperties_t, ginType));
    size_t size = properties->header.size;
    ncclCommProperties_t known = {.header = properties->header,
                                  .rank = self->rank,
                                  .nRanks = self->size,
                                  .cudaDev = self->place.device,
                                  .nvmlDev = self->place.device,
                                  .nLsaTeams = self->size,
                                  .commHash = self->key.words[0]};
    memset(properties, 0, size);
    memcpy(properties, &known, size < sizeof known ? size : sizeof known);
    return ncclSuccess;
}

// No rank can reach another's memory through a window, so each is a load-store team of its own, on one rail.
#define TEAM(name, ...)                                                                                                \
    NCCL_HOOK(ncclTeam_t, name, (ncclComm_t handle), (handle)) {                                                       \
        UNLESS_OURS(name, handle);                                                                                     \
        return (ncclTeam_t){__VA_ARGS__, .stride = 1};                                                                 \
    }

TEAM(ncclTeamWorld, .nRanks = self->size, .rank = self->rank)
TEAM(ncclTeamRail, .nRanks = self->size, .rank = self->rank)
TEAM(ncclTeamLsa, .nRanks = 1, .rank = 0)

#define TEAM_RANK(name, own_rank)                                                                                      \
    NCCL_HOOK(int, name, (ncclComm_t handle, ncclTeam_t team, int rank), (handle, team, rank)) {                       \
        UNLESS_OURS(name, handle, team, rank);                                                                         \
        return (own_rank) + (rank - team.rank) * team.stride;                                                          \
    }

TEAM_RANK(ncclTeamRankToWorld, self->rank)
TEAM_RANK(ncclTeamRankToLsa, 0)

// As RCCL's does, it writes to the log and leaves the C++ map alone.
static ncclResult_t serve_ncclCommDump(ncclComm_t handle, void *map) {
    UNLESS_OURS(ncclCommDump, handle, map);
    log_warn("collectives: ncclCommDump: the shim serves rank %d of %d on device %d: %" PRIu64 " groups issued, "
             "status %d",
             self->rank, self->size, self->place.device, self->batches_issued, communicator_status(self));
    return ncclSuccess;
}

// It has a symbol for each of libstdc++'s two kinds of string.
#define DUMP(name, map_arguments)                                                                                      \
    NCCL_SYMBOL(ncclResult_t, name, "_Z12ncclCommDumpP8ncclCommRSt13unordered_mapI" map_arguments, serve_ncclCommDump, \
                (ncclComm_t handle, void *map), (handle, map))

DUMP(dump, "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEES7_St4hashIS7_ESt8equal_toIS7_ESaISt4pairIKS7_S7_EEE")
DUMP(dump_with_old_strings, "SsSsSt4hashISsESt8equal_toISsESaISt4pairIKSsSsEEE")
