// Turns virtual handles into real ones on their way into ROCr, as translations.def says.
#include <string.h>

#include "shim/gpus/handles.h"

enum { MOST_AGENTS = 2 * MOST_CHIPS };

typedef hsa_status_t any_function(WORDS);

// ROCr rejects an agent that is listed twice, as two GPUs on one chip would be.
static bool translate_list(uint64_t *list_word, uint64_t *count_word, hsa_agent_t real[MOST_AGENTS]) {
    const hsa_agent_t *list = (const hsa_agent_t *)*list_word;
    int32_t count = (int32_t)*count_word;
    if (!list || count <= 0)
        return true;
    unsigned distinct = 0;
    for (int32_t index = 0; index < count; index++) {
        uint64_t agent = real_agent(list[index].handle);
        unsigned place = 0;
        while (place < distinct && real[place].handle != agent)
            place++;
        if (place == MOST_AGENTS)
            return false;
        real[place].handle = agent;
        distinct += place == distinct;
    }
    *list_word = (uintptr_t)real;
    *count_word = distinct;
    return true;
}

static hsa_status_t forward(any_function *next, const char *letters, uint64_t words[MOST_WORDS]) {
    hsa_agent_t agents[MOST_AGENTS];
    uint64_t *word = words;
    for (const char *letter = letters; *letter; letter++, word++) {
        if (*letter == 'a')
            *word = real_agent(*word);
        if (*letter == 'p')
            *word = real_pool(*word);
        if (*letter == 'r')
            translate_list(word, &(uint64_t){1}, agents);
        if (*letter == 'A' && !translate_list(word, &words[strchr(letters, 'n') - letters], agents))
            return HSA_STATUS_ERROR_INVALID_AGENT;
    }
    return next(SPREAD(words));
}

#define NO_SLOT(name, letters)
#define CHECK_LENGTH(name, letters) _Static_assert(sizeof letters <= MOST_WORDS + 1, #name " has too many parameters");
#define ROW(name, letters)                                                                                             \
    CHECK_LENGTH(name, letters)                                                                                        \
    HSA_HOOK(hsa_status_t, name, (WORDS)) { return forward(HSA_NEXT(name), letters, GATHERED); }
#define EXPORT(name, letters)                                                                                          \
    CHECK_LENGTH(name, letters)                                                                                        \
    HOOK(rocr, hsa_status_t, name, (WORDS), (WORD_NAMES)) { return forward(NEXT(name), letters, GATHERED); }
#include "shim/gpus/translations.def"
#undef ROW
#undef EXPORT

void translations_start(void) {
#define ROW(name, letters) HSA_INSTALL(name);
#define EXPORT(name, letters)
#include "shim/gpus/translations.def"
}
