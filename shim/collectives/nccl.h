// The part of NCCL's interface that the shim needs, as of 2.32, so that it builds without RCCL's header.
#pragma once

#include <limits.h>
#include <stddef.h>

#include "shim/hook.h"

DECLARE_HOOKED_LIBRARY(rccl);

typedef enum {
    ncclSuccess,
    ncclUnhandledCudaError,
    ncclSystemError,
    ncclInternalError,
    ncclInvalidArgument,
    ncclInvalidUsage,
    ncclRemoteError,
    ncclInProgress,
} ncclResult_t;

typedef enum {
    ncclInt8,
    ncclUint8,
    ncclInt32,
    ncclUint32,
    ncclInt64,
    ncclUint64,
    ncclFloat16,
    ncclFloat32,
    ncclFloat64,
    ncclBfloat16,
    ncclFloat8e4m3,
    ncclFloat8e5m2,
    ncclNumTypes,
} ncclDataType_t;

// Values from ncclNumOps on are made by ncclRedOpCreatePreMulSum.
typedef enum { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclNumOps } ncclRedOp_t;
typedef enum { ncclScalarDevice, ncclScalarHostImmediate } ncclScalarResidence_t;

typedef struct {
    char internal[128];
} ncclUniqueId;

typedef void *ncclComm_t;

// The start of each struct that grows from version to version.
typedef struct {
    size_t size;
    unsigned magic, version;
} ncclHeader_t;

// Its first fields. The oldest version ends after `blocking`.
typedef struct {
    ncclHeader_t header;
    int blocking, cgaClusterSize, minCTAs, maxCTAs;
    const char *netName;
} ncclConfig_t;

typedef struct {
    ncclHeader_t header;
    void *ext;
    int minCTAs, maxCTAs, nvlsCTAs, cgaClusterSize;
    const char *algSelection;
    int forceAlgSelection, CTAPolicy;
    uint64_t userProfilerTag;
    void *launchCompletionEvent;
} ncclCollConfig_t;

// Its first fields. The later ones are further capabilities.
typedef struct {
    ncclHeader_t header;
    int rank, nRanks, cudaDev, nvmlDev;
    bool deviceApiSupport, multimemSupport;
    int ginType, nLsaTeams;
    bool hostRmaSupport;
    int railedGinType;
    uint64_t commHash;
} ncclCommProperties_t;

typedef struct {
    int nRanks, rank, stride;
} ncclTeam_t;

typedef enum {
    ncclStatGpuMemSuspend,
    ncclStatGpuMemSuspended,
    ncclStatGpuMemPersist,
    ncclStatGpuMemTotal
} ncclCommMemStat_t;

#define NCCL_API_MAGIC 0xcafebeef
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_ABORT 1
#define NCCL_SUSPEND_MEM 1

const char *ncclGetLastError(ncclComm_t comm);
ncclResult_t ncclGetVersion(int *version);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclCommCount(ncclComm_t comm, int *count);
ncclResult_t ncclCommAbort(ncclComm_t comm);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error);
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank, ncclConfig_t *config);
ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count, ncclUniqueId *ids,
                                      ncclConfig_t *config);
