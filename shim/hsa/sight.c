// Decides whether the packet hook can work in this process.
#include "shim/hsa/sight.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/hip_library.h"
#include "shim/hsa/queues.h"
#include "shim/log.h"
#include "shim/thread.h"

_Atomic enum sight sight;
atomic_uint probes_under_way;
atomic_bool doorbell_has_rung;
static const char *_Atomic lost_because;
static pid_t starter;

bool sight_is_inherited(void) { return getpid() != starter; }

const char *sight_lost_because(void) { return lost_because; }

static void say_lost(const char *cause) {
    lost_because = cause;
    chips_show_own_lds();
    log_warn("%s; no kernel is emulated, and programs see the real LDS size", cause);
}

void sight_lose(const char *cause) {
    if (!atomic_compare_exchange_strong(&sight, &(enum sight){SIGHT_LIVE}, SIGHT_NONE))
        return;
    queues_let_go();
    say_lost(cause);
}

// Other clients may take their time. HIP writes a packet and rings at once.
static void *watch_doorbell(void *unused) {
    enum { PAUSE_US = 5000, PAUSES = 400 };
    for (unsigned pause = 0; pause < PAUSES && !doorbell_has_rung; pause++)
        usleep(PAUSE_US);
    if (!doorbell_has_rung && library_is_loaded(&hip_library) && queues_hold_back_a_packet() && !doorbell_has_rung)
        sight_lose("HIP rings its doorbells past the shim");
    return unused;
}

void sight_await_doorbell(void) {
    static atomic_flag is_watched = ATOMIC_FLAG_INIT;
    int saved_errno = errno;
    pthread_t thread;
    if (!atomic_flag_test_and_set(&is_watched) && !start_quiet_thread(&thread, watch_doorbell, NULL))
        pthread_detach(thread);
    errno = saved_errno;
}

static bool variable_is(const char *name, const char *value) {
    const char *text = getenv(name);
    return text && !strcmp(text, value);
}

static bool variable_is_nonzero(const char *name) {
    const char *text = getenv(name);
    return text && strtol(text, NULL, 10);
}

// The variables are read as their owners read them. The constructor has set HIP's to 0 unless the user set them.
static const char *obstacle(void) {
    if (variable_is_nonzero("DEBUG_CLR_DIRECT_DOORBELL") || variable_is("DEBUG_CLR_DIRECT_DOORBELL", "true"))
        return "DEBUG_CLR_DIRECT_DOORBELL is set, so HIP rings its doorbells past the shim";
    if (variable_is_nonzero("DEBUG_CLR_AQL_DEV_QUEUE"))
        return "DEBUG_CLR_AQL_DEV_QUEUE is set, so HIP keeps its packets in device memory";
    if (variable_is("HSA_ALLOCATE_QUEUE_DEV_MEM", "1"))
        return "HSA_ALLOCATE_QUEUE_DEV_MEM is set, so HIP's packets lie in device memory";
    if (!hsa_loader.hsa_ven_amd_loader_query_executable)
        return "this HSA runtime lacks AMD's loader extension";
    return NULL;
}

static bool any_chip_is_supported(void) {
    for (unsigned index = 0; index < chip_count; index++)
        if (chips[index].supported)
            return true;
    return false;
}

bool sight_start(void) {
    lost_because = any_chip_is_supported() ? NULL : "no GPU is supported";
    if (!lost_because && obstacle())
        say_lost(obstacle());
    if (lost_because)
        return false;
    queue_calls_start();
    doorbell_start();
    starter = getpid();
    sight = SIGHT_LIVE;
    return true;
}

void sight_stop(void) {
    sight = SIGHT_NONE;
    queues_stop();
}

// With the address of a queue's doorbell or write index, HIP would store there itself. Without, it calls the hook.
HOOK(rocr, hsa_status_t, hsa_amd_queue_get_info, (hsa_queue_t * hsa, hsa_queue_info_attribute_t attribute, void *value),
     (hsa, attribute, value)) {
    bool wants_address = attribute == HSA_AMD_QUEUE_INFO_DOORBELL_ID || (int)attribute == QUEUE_INFO_WRITE_POINTER;
    if (wants_address && hsa && queue_of(hsa) &&
        address_is_in(HOOK_CALLER(rocr), (const char *[]){"libamdhip64", NULL}))
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return NEXT(hsa_amd_queue_get_info)(hsa, attribute, value);
}
