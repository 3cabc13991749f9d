// Static LDS in what is compiled at run time. hipRTC and OpenCL both have comgr do it, in *actions* on sets of data.
//
// Source is compiled again with the switch. Bitcode keeps the limit that it was made with, so it is turned into text,
// and the switch goes in there.
#include <stdlib.h>

#include "shim/compilers/ir_text.h"
#include "shim/hook.h"

DECLARE_HOOKED_LIBRARY(comgr);

// A handle is a 64-bit number. Before comgr 3 the actions had other numbers.
enum { COMGR_SUCCESS, COMGR_ERROR };
enum { DATA_SOURCE = 1, DATA_LOG = 5, DATA_BITCODE, DATA_RELOCATABLE, DATA_EXECUTABLE };
enum { BITCODE_TO_RELOCATABLE = 4, BITCODE_TO_ASSEMBLY };
void amd_comgr_get_version(size_t *major, size_t *minor);
int amd_comgr_create_data_set(uint64_t *set);
int amd_comgr_destroy_data_set(uint64_t set);
int amd_comgr_data_set_add(uint64_t set, uint64_t data);
int amd_comgr_data_set_remove(uint64_t set, int kind);
int amd_comgr_action_data_count(uint64_t set, int kind, size_t *count);
int amd_comgr_action_data_get_data(uint64_t set, int kind, size_t index, uint64_t *data);
int amd_comgr_create_data(int kind, uint64_t *data);
int amd_comgr_set_data(uint64_t data, size_t size, const char *bytes);
int amd_comgr_set_data_name(uint64_t data, const char *name);
int amd_comgr_get_data(uint64_t data, size_t *size, char *bytes);
int amd_comgr_release_data(uint64_t data);
int amd_comgr_action_info_get_option_list_count(uint64_t info, size_t *count);
int amd_comgr_action_info_get_option_list_item(uint64_t info, size_t index, size_t *size, char *option);
int amd_comgr_action_info_set_option_list(uint64_t info, const char **options, size_t count);
#define COMGR(name) REAL(comgr, amd_comgr_##name)

struct action {
    int (*perform)(int kind, uint64_t info, uint64_t input, uint64_t result);
    int kind;
    uint64_t info, input, result;
};

static bool holds_one(uint64_t set, int kind) {
    size_t count = 0;
    return COMGR(action_data_count)(set, kind, &count) == COMGR_SUCCESS && count == 1;
}

// A copy of the set's one item of that kind, or NULL.
static char *text_of(uint64_t set, int kind) {
    uint64_t data;
    size_t size = 0;
    if (!holds_one(set, kind) || COMGR(action_data_get_data)(set, kind, 0, &data) != COMGR_SUCCESS)
        return NULL;
    char *text = COMGR(get_data)(data, &size, NULL) == COMGR_SUCCESS ? calloc(size + 1, 1) : NULL;
    if (text)
        COMGR(get_data)(data, &size, text);
    COMGR(release_data)(data);
    return text;
}

static char *copy_option(uint64_t info, size_t index) {
    size_t size = 0;
    char *option = COMGR(action_info_get_option_list_item)(info, index, &size, NULL) ? NULL : calloc(size + 1, 1);
    if (option)
        COMGR(action_info_get_option_list_item)(info, index, &size, option);
    return option;
}

// The caller gets its own options back, since it may use them for other actions.
static int perform_with(struct action action, const char *const *added, size_t added_count) {
    size_t count = 0, copied = 0;
    int status = COMGR_ERROR;
    COMGR(action_info_get_option_list_count)(action.info, &count);
    const char **options = (const char **)calloc(count + added_count, sizeof *options);
    while (options && copied < count && (options[copied] = copy_option(action.info, copied)))
        copied++;
    if (options && copied == count) {
        for (size_t index = 0; index < added_count; index++)
            options[count + index] = added[index];
        COMGR(action_info_set_option_list)(action.info, options, count + added_count);
        status = action.perform(action.kind, action.info, action.input, action.result);
        COMGR(action_info_set_option_list)(action.info, options, count);
    }
    while (copied)
        free((void *)options[--copied]);
    free((void *)options);
    return status;
}

// The text of the bitcode from which the action makes machine code, or NULL if it does not.
static char *ir_of(struct action action) {
    static const char *const as_text[] = {"-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Qunused-arguments"};
    size_t major = 0, minor;
    COMGR(get_version)(&major, &minor);
    if (major < 3 || (action.kind != BITCODE_TO_RELOCATABLE && action.kind != BITCODE_TO_ASSEMBLY) ||
        !holds_one(action.input, DATA_BITCODE) || COMGR(create_data_set)(&action.result) != COMGR_SUCCESS)
        return NULL;
    action.kind = BITCODE_TO_RELOCATABLE;
    bool is_made = perform_with(action, as_text, sizeof as_text / sizeof *as_text) == COMGR_SUCCESS;
    char *ir = is_made ? text_of(action.result, DATA_RELOCATABLE) : NULL;
    COMGR(destroy_data_set)(action.result);
    return ir;
}

// LLVM takes text wherever it takes bitcode.
static int perform_on_ir(struct action action, const char *ir, const struct retry *retry) {
    struct text edited = {0};
    uint64_t data;
    int status = COMGR_ERROR;
    ir_add_feature(ir, retry->feature, &edited);
    if (!edited.truncated && COMGR(create_data)(DATA_BITCODE, &data) == COMGR_SUCCESS) {
        if (COMGR(create_data_set)(&action.input) == COMGR_SUCCESS) {
            if (!COMGR(set_data)(data, edited.length, edited.data) && !COMGR(set_data_name)(data, "large_lds.bc") &&
                !COMGR(data_set_add)(action.input, data))
                status = perform_with(action, retry->options, RETRY_OPTIONS);
            COMGR(destroy_data_set)(action.input);
        }
        COMGR(release_data)(data);
    }
    text_free(&edited);
    return status;
}

static bool should_repeat(struct action action, int status, struct retry *retry) {
    char *messages = status == COMGR_ERROR ? text_of(action.result, DATA_LOG) : NULL;
    if (messages)
        retry_read(retry, messages);
    free(messages);
    if (!retry_prepare(retry))
        return false;
    for (int kind = DATA_SOURCE; kind <= DATA_EXECUTABLE; kind++)
        COMGR(data_set_remove)(action.result, kind);
    return true;
}

// For bitcode, LLVM 22 words its error from uninitialized memory, and at times crashes on that. So where a program's
// own kernels come as bitcode, their sizes are read first.
static bool looks_ahead(struct action action) {
    static const char *const callers[] = {"libamdocl64", "libhiprtc", NULL};
    return holds_one(action.input, DATA_BITCODE) && address_is_in(HOOK_CALLER(comgr), callers) && retry_is_allowed();
}

HOOK(comgr, int, amd_comgr_do_action, (int kind, uint64_t info, uint64_t input, uint64_t result),
     (kind, info, input, result)) {
    struct action action = {NEXT(amd_comgr_do_action), kind, info, input, result};
    struct retry retry = {0};
    char *ir = looks_ahead(action) ? ir_of(action) : NULL;
    if (ir)
        ir_foresee(ir, &retry);
    bool is_doomed = retry.needed, repeats = retry_prepare(&retry);
    int status = repeats ? COMGR_ERROR : action.perform(kind, info, input, result);
    if (!is_doomed)
        repeats = should_repeat(action, status, &retry);
    for (; repeats; repeats = should_repeat(action, status, &retry)) {
        ir = ir ? ir : ir_of(action);
        status = ir ? perform_on_ir(action, ir, &retry) : perform_with(action, retry.options, RETRY_OPTIONS);
    }
    if (status == COMGR_SUCCESS)
        retry_succeeded(&retry);
    free(ir);
    return status;
}
