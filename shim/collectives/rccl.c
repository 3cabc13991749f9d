// What it takes to make the real RCCL accept ranks on virtual GPUs.
//
// RCCL refuses a bus id that sysfs lacks, and two ranks with one bus id on one machine. So it is shown the real bus id
// (placement.c), and a process on an extra GPU poses as a machine of its own through NCCL_HOSTID. Its ranks then talk
// over sockets. RCCL reads that variable once, for its first communicator.
#include "shim/collectives/rccl.h"

#include <dirent.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shim/log.h"

#define HOST_PREFIX "rocshim-"
#define ROOT_ADDRESS_OFFSET 8 // in an id, after a magic number

DEFINE_HOOKED_LIBRARY(rccl, "librccl", ncclSystemError);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool host_is_fixed, posing_as_host;

bool rccl_is_loaded(void) { return (void *)REAL(rccl, ncclGroupEnd) != (void *)rccl_absent; }

ncclUniqueId random_id(void) {
    ncclUniqueId id = {0};
    while (getrandom(id.internal, 32, 0) != 32)
        continue;
    return id;
}

uint64_t process_name(void) {
    static _Atomic uint64_t salt;
    uint64_t drawn;
    if (!salt) {
        ncclUniqueId id = random_id();
        memcpy(&drawn, id.internal, sizeof drawn);
        atomic_compare_exchange_strong(&salt, &(uint64_t){0}, drawn << 32 | UINT64_C(1) << 63);
    }
    return salt | getpid();
}

uint64_t rccl_host(bool on_extra_gpu) {
    pthread_mutex_lock(&lock);
    bool own = host_is_fixed ? posing_as_host : on_extra_gpu;
    pthread_mutex_unlock(&lock);
    return own ? process_name() : 0;
}

void rccl_prepare(bool posing, bool loopback) {
    pthread_mutex_lock(&lock);
    const char *inherited = getenv("NCCL_HOSTID");
    if (!host_is_fixed && posing) {
        char host[32];
        snprintf(host, sizeof host, HOST_PREFIX "%016" PRIx64, process_name());
        posing_as_host = setenv("NCCL_HOSTID", host, 1) == 0;
        log_info("collectives: RCCL serves ranks that share a GPU, and takes this process for the machine %s", host);
    } else if (!host_is_fixed && inherited && strncmp(inherited, HOST_PREFIX, strlen(HOST_PREFIX)) == 0) {
        unsetenv("NCCL_HOSTID"); // a parent process's
    }
    if (loopback) {
        setenv("NCCL_SOCKET_IFNAME", "lo", 0);
        setenv("NCCL_IB_DISABLE", "1", 0);
    }
    host_is_fixed = true;
    pthread_mutex_unlock(&lock);
}

ncclResult_t rccl_init_rank(ncclComm_t *handle, int size, int rank, struct rccl_request *request) {
    ncclConfig_t *config = request->has_config ? &request->config : NULL;
    switch (request->call) {
    case INIT_PLAIN: return REAL(rccl, ncclCommInitRank)(handle, size, request->ids[0], rank);
    case INIT_CONFIG: return REAL(rccl, ncclCommInitRankConfig)(handle, size, request->ids[0], rank, config);
    default: return REAL(rccl, ncclCommInitRankScalable)(handle, size, rank, request->id_count, request->ids, config);
    }
}

static bool listens_at(int descriptor, const void *address) {
    struct sockaddr_in6 bound = {0};
    socklen_t size = sizeof bound;
    int listening = 0;
    return getsockname(descriptor, (struct sockaddr *)&bound, &size) == 0 && size <= sizeof bound &&
           (bound.sin6_family == AF_INET || bound.sin6_family == AF_INET6) && memcmp(&bound, address, size) == 0 &&
           getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) == 0 &&
           listening;
}

// The shutdown fails RCCL's accept(), and its thread then closes the socket and ends. With NCCL_COMM_ID the address
// is the user's, and RCCL does not listen until it makes a communicator.
void rccl_dismiss_root(const ncclUniqueId *id) {
    DIR *descriptors = rccl_is_loaded() && !getenv("NCCL_COMM_ID") ? opendir("/proc/self/fd") : NULL;
    if (!descriptors)
        return;
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (listens_at(descriptor, id->internal + ROOT_ADDRESS_OFFSET))
            shutdown(descriptor, SHUT_RDWR);
    }
    closedir(descriptors);
}
