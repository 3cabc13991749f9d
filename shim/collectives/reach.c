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

// Only an address of this machine can be bound. Nothing is sent.
static bool is_remote(union address address) {
    int family = address.any.sa_family;
    int probe = family == AF_INET || family == AF_INET6 ? socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (probe < 0)
        return false;
    address.v4.sin_port = 0; // where the other family has it too
    bool remote = bind(probe, &address.any, sizeof address) != 0 && errno == EADDRNOTAVAIL;
    close(probe);
    return remote;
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
        union address root;
        memcpy(&root, id->internal + ROOT_ADDRESS_OFFSET, sizeof root);
        if (is_loopback(&root))
            return REACH_LOOPBACK;
        if (is_remote(root))
            return REACH_REMOTE_ROOT;
    }
    return was_launched_on_several_machines(size, rank) ? REACH_LAUNCHED : REACH_UNKNOWN;
}
