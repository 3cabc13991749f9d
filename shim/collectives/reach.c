// What a rank can tell of where the others are: from the address in its id, and from its launcher's variables.
#include "shim/collectives/reach.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/collectives/rccl.h"
#include "shim/settings.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static bool is_loopback(const union address *address) {
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

static union address root_of(const ncclUniqueId *id) {
    union address root;
    memcpy(&root, id->internal + ROOT_ADDRESS_OFFSET, sizeof root);
    return root;
}

// Returns the errno of binding the address. Nothing is sent.
static int try_to_bind(union address address) {
    int family = address.any.sa_family;
    if (family != AF_INET && family != AF_INET6)
        return EAFNOSUPPORT;
    int probe = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return errno;
    int error = bind(probe, &address.any, sizeof address) == 0 ? 0 : errno;
    close(probe);
    return error;
}

static bool is_remote(union address address) {
    address.v4.sin_port = 0; // where the other family has it too
    return try_to_bind(address) == EADDRNOTAVAIL;
}

bool root_is_gone(const ncclUniqueId *id) { return try_to_bind(root_of(id)) == 0; }

// The variable may be set only where the id was made. RCCL then gives it a constant in place of a random number.
bool root_is_fixed(const ncclUniqueId *id) {
    return getenv("NCCL_COMM_ID") || memcmp(id, &(uint64_t){UINT64_C(0x0280028002800280)}, sizeof(uint64_t)) == 0;
}

uint64_t launched_job(void) {
    static const char *const variables[] = {"MASTER_PORT", "PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID", NULL};
    struct board_key job = {0};
    for (const char *const *variable = variables; *variable; variable++) {
        const char *text = getenv(*variable);
        job = board_key_of(job, text ? text : "", text ? strlen(text) + 1 : 1);
    }
    return job.words[1] | 1;
}

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text && *text ? strtol(text, NULL, 10) : -1;
}

static bool was_launched_on_several_machines(int size, int rank) {
    static const struct {
        const char *rank, *size, *size_here, *machines;
    } launchers[] = {
        {"RANK", "WORLD_SIZE", .size_here = "LOCAL_WORLD_SIZE"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", .size_here = "OMPI_COMM_WORLD_LOCAL_SIZE"},
        {"PMI_RANK", "PMI_SIZE", .size_here = "MPI_LOCALNRANKS"},
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", .machines = "SLURM_STEP_NUM_NODES"},
    };
    // One launcher may have started another, so the first that fits is believed.
    for (__auto_type each = launchers; each < launchers + sizeof launchers / sizeof *launchers; each++) {
        long figure = number_in(each->machines ? each->machines : each->size_here);
        if (number_in(each->rank) == rank && number_in(each->size) == size && figure > 0)
            return each->machines ? figure > 1 : figure < size;
    }
    return false;
}

enum reach reach_of(const ncclUniqueId *ids, int id_count, int size, int rank) {
    if (!rccl_is_loaded() || settings()->collectives == COLLECTIVES_SHIM)
        return REACH_MEETING;
    for (const ncclUniqueId *id = ids; id < ids + id_count; id++) {
        union address root = root_of(id);
        if (is_loopback(&root))
            return REACH_LOOPBACK;
        if (is_remote(root))
            return REACH_REMOTE_ROOT;
    }
    return was_launched_on_several_machines(size, rank) ? REACH_LAUNCHED : REACH_UNKNOWN;
}
