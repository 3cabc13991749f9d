// Turns virtual handles into real ones on their way into ROCr, as translations.def says.
//
// Each of those functions takes at most ten arguments, all of one integer register or stack word. On x86-64 one
// ten-word wrapper therefore fits them all: a callee ignores the words that it does not have.
#include <string.h>

#include "shim/gpus/handles.h"

enum { MOST_WORDS = 10, MOST_AGENTS = 2 * MOST_CHIPS };

#define WORDS                                                                                                          \
    uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g, uint64_t h, uint64_t i,        \
        uint64_t j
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
    return next(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7], words[8], words[9]);
}

#define NO_SLOT(name, letters)
#define ROW(name, letters)                                                                                             \
    _Static_assert(sizeof letters <= MOST_WORDS + 1, #name " has too many parameters");                                \
    HSA_HOOK(hsa_status_t, name, (WORDS)) {                                                                            \
        return forward(HSA_NEXT(name), letters, (uint64_t[]){a, b, c, d, e, f, g, h, i, j});                           \
    }
#include "shim/gpus/translations.def"
#undef ROW

void translations_start(void) {
#define ROW(name, letters) HSA_INSTALL(name);
#include "shim/gpus/translations.def"
}
