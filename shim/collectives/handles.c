// Handles are made for a function of RCCL's that has no hook, and so takes one for its own struct.
//
// It rejects the handle for lack of a magic word. Before that check, RCCL's collectives read fields from deep in the
// struct, and follow some of them, such as the GPU's name and the topology. So all handles point into one decoy, of
// which every word is the address of a blank:
//
//     handle -> decoy: | &blank | &blank | ...          blank: | 0 | 0 | ...
//
// The blank is at 2^32 if that is free. Read as integers or flags, the decoy's fields are then 0 or 1.
#include "shim/collectives/handles.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "shim/collectives/errors.h"

enum {
    MOST_HANDLES = 1 << 16,
    SPACING = 16,
    DECOY_BYTES = MOST_HANDLES * SPACING + (8 << 20), // RCCL 2.27's struct has under 1 MB
    BLANK_BYTES = 128 << 20,                          // never written here, so it takes up no memory
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *_Atomic decoy;
static struct communicator *_Atomic communicators[MOST_HANDLES];
static unsigned next_slot; // Slots are used in turn, so that an ended handle stays so for as long as it can.

static bool inherited;

static void after_fork_in_child(void) { inherited = true; }

bool handles_are_inherited(void) { return inherited; }

static char *make_decoy(void) {
    char *blank = mmap((void *)(UINT64_C(1) << 32), BLANK_BYTES + DECOY_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (blank == MAP_FAILED)
        return NULL;
    char **words = (char **)(blank + BLANK_BYTES);
    for (size_t at = 0; at < DECOY_BYTES / sizeof *words; at++)
        words[at] = blank;
    pthread_atfork(NULL, NULL, after_fork_in_child);
    return (char *)words;
}

static size_t slot_of(ncclComm_t handle) { return ((uintptr_t)handle - (uintptr_t)decoy) / SPACING; }

// The caller holds the lock.
static ncclComm_t take_slot(struct communicator *communicator) {
    for (unsigned tried = 0; tried < MOST_HANDLES; tried++) {
        size_t slot = next_slot++ % MOST_HANDLES;
        if (!communicators[slot]) {
            communicators[slot] = communicator;
            return decoy + slot * SPACING;
        }
    }
    return NULL;
}

ncclComm_t handle_new(struct communicator *communicator) {
    pthread_mutex_lock(&lock);
    if (!decoy)
        decoy = make_decoy();
    int error = decoy ? 0 : errno;
    ncclComm_t handle = decoy ? take_slot(communicator) : NULL;
    pthread_mutex_unlock(&lock);
    if (error)
        report_error("cannot map memory for the handles of communicators: %s", strerror(error));
    else if (!handle)
        report_error("a process holds at most %d communicators", MOST_HANDLES);
    return handle;
}

bool handle_end(ncclComm_t handle, struct communicator *communicator) {
    return atomic_compare_exchange_strong(&communicators[slot_of(handle)], &communicator, NULL);
}

bool handle_is_ours(ncclComm_t handle) { return decoy && slot_of(handle) < MOST_HANDLES; }

struct communicator *communicator_of(ncclComm_t handle) {
    return handle_is_ours(handle) ? communicators[slot_of(handle)] : NULL;
}
