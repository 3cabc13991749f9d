// XLA's way to tie state to an executable differs in each version, so the least recently used kernel makes room
// instead.
#include "shim/mosaic/code.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "shim/collectives/flags.h"
#include "shim/hsa/modules.h"
#include "shim/ledger.h"
#include "shim/log.h"

enum { MOST_LOADED = 512 }; // on one device

struct loaded_code {
    TAILQ_ENTRY(loaded_code) link;
    unsigned holders;
    hipModule_t module;
    hipFunction_t function;
    void *image; // HIP may read it for as long as the module is loaded
    size_t digest_size;
    char digest[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // its holder does not call HIP
static struct shelf {
    TAILQ_HEAD(codes, loaded_code) codes; // the latest used first
    unsigned count;
} shelves[MOST_CHIPS];

static void discard(struct loaded_code *code) {
    if (code->module)
        HIP(hipModuleUnload)(code->module);
    free(code->image);
    free(code);
}

static struct loaded_code *load(struct call *call) {
    struct loaded_code *code = calloc(1, sizeof *code + call->digest.size);
    if (!code) {
        call_fail(call, "out of memory");
        return NULL;
    }
    memcpy(code->digest, call->digest.start, code->digest_size = call->digest.size);
    char *symbol = strndup(call->symbol.start, call->symbol.size);
    hipError_t result = hipErrorOutOfMemory;
    if (symbol && (code->image = malloc(call->code.size))) {
        loading_for = MAKER_MOSAIC;
        result = HIP(hipModuleLoadData)(&code->module, memcpy(code->image, call->code.start, call->code.size));
        code->module = result == hipSuccess ? code->module : NULL;
        result = result ?: HIP(hipModuleGetFunction)(&code->function, code->module, symbol);
        loading_for = MAKER_OTHER;
    }
    free(symbol);
    if (result == hipSuccess)
        return code;
    discard(code);
    call_fail_in_hip(call, "load its code", result);
    return NULL;
}

// Holds the shelf's copy, or else `fresh` if that is not NULL.
static struct loaded_code *take(struct shelf *shelf, struct ffi_bytes digest, struct loaded_code *fresh) {
    struct loaded_code *code;
    pthread_mutex_lock(&lock);
    if (!shelf->count)
        TAILQ_INIT(&shelf->codes);
    TAILQ_FOREACH (code, &shelf->codes, link)
        if (code->digest_size == digest.size && !memcmp(code->digest, digest.start, digest.size))
            break;
    if (code)
        TAILQ_REMOVE(&shelf->codes, code, link);
    else if ((code = fresh))
        shelf->count++;
    if (code) {
        TAILQ_INSERT_HEAD(&shelf->codes, code, link);
        code->holders++;
    }
    pthread_mutex_unlock(&lock);
    return code;
}

static void make_room(struct shelf *shelf, int device) {
    pthread_mutex_lock(&lock);
    struct loaded_code *oldest = shelf->count > MOST_LOADED ? TAILQ_LAST(&shelf->codes, codes) : NULL;
    while (oldest && oldest->holders)
        oldest = TAILQ_PREV(oldest, codes, link);
    if (oldest) {
        TAILQ_REMOVE(&shelf->codes, oldest, link);
        shelf->count--;
    }
    pthread_mutex_unlock(&lock);
    if (oldest) {
        await_streams(device);
        discard(oldest);
    }
}

struct loaded_code *code_hold(struct call *call) {
    struct shelf *shelf = &shelves[call->device];
    struct loaded_code *code = take(shelf, call->digest, NULL), *fresh = code ? NULL : load(call);
    if (fresh && (code = take(shelf, call->digest, fresh)) != fresh) {
        discard(fresh);
    } else if (fresh) {
        counter_add(COUNTER_MOSAIC_KERNELS, 1);
        log_info("Mosaic kernel %.*s: loaded on device %d, with %u threads and %u bytes of LDS", TEXT(call->name),
                 call->device, (unsigned)call->threads, (unsigned)call->lds);
        make_room(shelf, call->device);
    }
    call->function = code ? code->function : NULL;
    return code;
}

void code_release(struct loaded_code *code) {
    pthread_mutex_lock(&lock);
    code->holders--;
    pthread_mutex_unlock(&lock);
}
