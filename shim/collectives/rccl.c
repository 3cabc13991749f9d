// The real RCCL, as far as the shim calls it on its own.
//
// RCCL makes each rank on a thread of the shim's. So the making goes on whether or not the program polls, and it can be
// taken back when the ranks turn out to share a card.
#include "shim/collectives/rccl.h"

#include <dirent.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shim/hip/hip.h"
#include "shim/thread.h"

enum { POLL_US = 1000, RETURN_POLLS = 1000, ABORTS_IN_GROUPS_SINCE = 22200 };

DEFINE_HOOKED_LIBRARY(rccl, "librccl", ncclSystemError);

struct rccl_init {
    struct rccl_request request;
    int device, size, rank;
    pthread_t thread;
    ncclComm_t made;
    ncclResult_t result;
    _Atomic enum init_state {
        INIT_STARTING,
        INIT_WAITING, // in ncclGroupEnd
        INIT_POLLING,
        INIT_ENDED,
        INIT_INTERRUPTED, // withdrawn while waiting: the other thread aborts it
        INIT_DROPPED,     // withdrawn while polling: its own thread does
    } state;
};

bool rccl_is_loaded(void) { return (void *)REAL(rccl, ncclGroupEnd) != (void *)rccl_absent; }

int rccl_version(void) {
    int version = 22707;
    REAL(rccl, ncclGetVersion)(&version);
    return version;
}

ncclUniqueId random_id(void) {
    ncclUniqueId id = {0};
    while (getrandom(id.internal, 32, 0) != 32)
        continue;
    return id;
}

static bool is_set_to(const char *variable, const char *value) {
    const char *text = getenv(variable);
    return text && strcmp(text, value) == 0;
}

uint64_t rccl_host(void) {
    char name[HOST_NAME_MAX + 1] = "";
    if (is_set_to("NCCL_MULTI_RANK_GPU_ENABLE", "1")) {
        ncclUniqueId any = random_id();
        return board_key_of((struct board_key){0}, &any, sizeof any).words[0];
    }
    gethostname(name, sizeof name - 1);
    const char *chosen = getenv("NCCL_HOSTID"), *host = chosen ? chosen : name;
    return board_key_of((struct board_key){0}, host, strlen(host)).words[0];
}

bool rccl_blocks(const ncclConfig_t *config) {
    if (is_set_to("NCCL_COMM_BLOCKING", "0"))
        return false;
    return is_set_to("NCCL_COMM_BLOCKING", "1") || !config || config->blocking != 0;
}

static bool advance(struct rccl_init *init, enum init_state from, enum init_state to) {
    return atomic_compare_exchange_strong(&init->state, &from, to);
}

static ncclResult_t call_init(struct rccl_init *init) {
    struct rccl_request *request = &init->request;
    ncclConfig_t *config = request->has_config ? &request->config : NULL;
    if (*request->network)
        request->config.netName = request->network;
    switch (request->call) {
    case INIT_PLAIN: return REAL(rccl, ncclCommInitRank)(&init->made, init->size, request->ids[0], init->rank);
    case INIT_CONFIG:
        return REAL(rccl, ncclCommInitRankConfig)(&init->made, init->size, request->ids[0], init->rank, config);
    default:
        return REAL(rccl, ncclCommInitRankScalable)(&init->made, init->size, init->rank, request->id_count,
                                                    request->ids, config);
    }
}

// Older versions keep a non-blocking call's job in its thread's own storage, until the next call on the communicator.
static ncclResult_t poll_init(struct rccl_init *init) {
    ncclResult_t status = ncclInProgress, result = ncclSuccess;
    for (; result == ncclSuccess && status == ncclInProgress && init->state == INIT_POLLING; usleep(POLL_US))
        result = REAL(rccl, ncclCommGetAsyncError)(init->made, &status);
    if (result == ncclSuccess && status == ncclSuccess)
        REAL(rccl, ncclCommCount)(init->made, &(int){0});
    return result ? result : status;
}

// In a group, RCCL gives out the handle before it waits for the other ranks, and keeps it valid if that fails.
static void *run_init(void *argument) {
    struct rccl_init *init = argument;
    HIP(hipSetDevice)(init->device);
    REAL(rccl, ncclGroupStart)();
    ncclResult_t begun = call_init(init);
    init->state = INIT_WAITING;
    ncclResult_t ended = REAL(rccl, ncclGroupEnd)();
    init->result = begun == ncclSuccess || begun == ncclInProgress ? ended : begun;
    if (!advance(init, INIT_WAITING, INIT_POLLING))
        return NULL;
    if (init->result == ncclInProgress)
        init->result = poll_init(init);
    if ((!advance(init, INIT_POLLING, INIT_ENDED) || init->result != ncclSuccess) && init->made)
        REAL(rccl, ncclCommAbort)(init->made);
    return NULL;
}

struct rccl_init *rccl_init_start(const struct rccl_request *request, int device, int size, int rank) {
    struct rccl_init *init = malloc(sizeof *init);
    if (!init)
        return NULL;
    *init = (struct rccl_init){.request = *request, .device = device, .size = size, .rank = rank};
    if (start_quiet_thread(&init->thread, run_init, init) == 0)
        return init;
    free(init);
    return NULL;
}

bool rccl_init_has_ended(const struct rccl_init *init) { return init->state == INIT_ENDED; }

ncclResult_t rccl_init_take(struct rccl_init *init, ncclComm_t *made) {
    pthread_join(init->thread, NULL);
    ncclResult_t result = init->result;
    *made = result == ncclSuccess ? init->made : NULL;
    free(init);
    return result;
}

// An abort in a group raises the flag that ends the thread's wait, and frees nothing until the group ends. An RCCL that
// would free at once keeps its thread for good.
static void interrupt(struct rccl_init *init) {
    if (rccl_version() < ABORTS_IN_GROUPS_SINCE) {
        pthread_detach(init->thread);
        return;
    }
    REAL(rccl, ncclGroupStart)();
    REAL(rccl, ncclCommAbort)(init->made);
    pthread_join(init->thread, NULL);
    REAL(rccl, ncclGroupEnd)();
    free(init);
}

// A non-blocking call is given time to return. Not for ever, because RCCL 2.27 and 2.30 block in it all the same.
void rccl_init_withdraw(struct rccl_init *init, bool blocks) {
    int polls = blocks ? 0 : RETURN_POLLS;
    while (init->state == INIT_STARTING || (init->state == INIT_WAITING && (!init->made || polls-- > 0)))
        usleep(POLL_US);
    if (advance(init, INIT_WAITING, INIT_INTERRUPTED)) {
        interrupt(init);
        return;
    }
    ncclComm_t made;
    bool dropped = advance(init, INIT_POLLING, INIT_DROPPED);
    if (rccl_init_take(init, &made) == ncclSuccess && !dropped)
        REAL(rccl, ncclCommAbort)(made);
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

// The shutdown fails RCCL's accept(), and its thread then closes the socket and ends.
void rccl_dismiss_root(const ncclUniqueId *id) {
    DIR *descriptors = rccl_is_loaded() ? opendir("/proc/self/fd") : NULL;
    if (!descriptors)
        return;
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (listens_at(descriptor, id->internal + ROOT_ADDRESS_OFFSET))
            shutdown(descriptor, SHUT_RDWR);
    }
    closedir(descriptors);
}
