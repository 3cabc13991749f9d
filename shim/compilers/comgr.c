// Static LDS in what is compiled at run time. hipRTC and OpenCL both have comgr do it, in *actions* on sets of data.
#include <stdlib.h>

#include "shim/compilers/retry.h"
#include "shim/hook.h"

DECLARE_HOOKED_LIBRARY(comgr);

// comgr 2 and 3 number their actions differently, and their data alike. A handle is a 64-bit number.
enum { COMGR_SUCCESS, COMGR_ERROR };
enum { DATA_SOURCE = 1, DATA_LOG = 5, DATA_BITCODE = 6, DATA_EXECUTABLE = 8 };
int amd_comgr_action_data_count(uint64_t set, int kind, size_t *count);
int amd_comgr_action_data_get_data(uint64_t set, int kind, size_t index, uint64_t *data);
int amd_comgr_data_set_remove(uint64_t set, int kind);
int amd_comgr_get_data(uint64_t data, size_t *size, char *bytes);
int amd_comgr_release_data(uint64_t data);
int amd_comgr_action_info_get_option_list_count(uint64_t info, size_t *count);
int amd_comgr_action_info_get_option_list_item(uint64_t info, size_t index, size_t *size, char *option);
int amd_comgr_action_info_set_option_list(uint64_t info, const char **options, size_t count);
#define COMGR(name) REAL(comgr, amd_comgr_##name)

typedef int action_function(int kind, uint64_t info, uint64_t input, uint64_t result);

static THREAD_LOCAL struct retry *joined;

void comgr_join_retry(struct retry *retry) { joined = retry; }

static bool holds(uint64_t set, int kind) {
    size_t count = 0;
    return COMGR(action_data_count)(set, kind, &count) == COMGR_SUCCESS && count;
}

static void read_log(struct retry *retry, uint64_t result) {
    uint64_t log;
    size_t size = 0;
    if (!holds(result, DATA_LOG) || COMGR(action_data_get_data)(result, DATA_LOG, 0, &log) != COMGR_SUCCESS)
        return;
    char *messages = COMGR(get_data)(log, &size, NULL) == COMGR_SUCCESS ? calloc(size + 1, 1) : NULL;
    if (messages && COMGR(get_data)(log, &size, messages) == COMGR_SUCCESS)
        retry_read(retry, messages);
    free(messages);
    COMGR(release_data)(log);
}

static char *copy_option(uint64_t info, size_t index) {
    size_t size = 0;
    char *option = COMGR(action_info_get_option_list_item)(info, index, &size, NULL) ? NULL : calloc(size + 1, 1);
    if (option)
        COMGR(action_info_get_option_list_item)(info, index, &size, option);
    return option;
}

// The caller gets its own options back, since it may use them for other actions.
static int act_with_options(action_function *act, const struct retry *retry, int kind, uint64_t info, uint64_t input,
                            uint64_t result) {
    size_t count = 0, copied = 0;
    COMGR(action_info_get_option_list_count)(info, &count);
    const char **options = (const char **)calloc(count + RETRY_OPTIONS, sizeof *options);
    while (options && copied < count && (options[copied] = copy_option(info, copied)))
        copied++;
    bool is_whole = options && copied == count;
    for (size_t index = 0; is_whole && index < RETRY_OPTIONS; index++)
        options[count + index] = retry->options[index];
    if (is_whole)
        COMGR(action_info_set_option_list)(info, options, count + RETRY_OPTIONS);
    int status = act(kind, info, input, result);
    if (is_whole)
        COMGR(action_info_set_option_list)(info, options, count);
    while (copied)
        free((void *)options[--copied]);
    free((void *)options);
    return status;
}

static int run(action_function *act, struct retry *retry, int kind, uint64_t info, uint64_t input, uint64_t result) {
    bool takes_options = retry->raised_limit && (holds(input, DATA_SOURCE) || holds(input, DATA_BITCODE));
    int status =
        takes_options ? act_with_options(act, retry, kind, info, input, result) : act(kind, info, input, result);
    if (status == COMGR_ERROR)
        read_log(retry, result);
    return status;
}

HOOK(comgr, int, amd_comgr_do_action, (int kind, uint64_t info, uint64_t input, uint64_t result),
     (kind, info, input, result)) {
    struct retry own = {0};
    int status = run(NEXT(amd_comgr_do_action), joined ? joined : &own, kind, info, input, result);
    while (retry_prepare(&own)) {
        for (int data = DATA_SOURCE; data <= DATA_EXECUTABLE; data++)
            COMGR(data_set_remove)(result, data);
        status = run(NEXT(amd_comgr_do_action), &own, kind, info, input, result);
    }
    if (status == COMGR_SUCCESS)
        retry_succeeded(&own);
    return status;
}
