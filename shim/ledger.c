// The ledger. A launch costs one increment, of its entry; the counters that follow from entries are summed when read.
#include "shim/ledger.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define COUNTER_NAME(constant, name) #name,
const char *const counter_names[COUNTER_COUNT] = {COUNTERS(COUNTER_NAME)};

THREAD_LOCAL uint64_t thread_spilled_launches;
void (*_Atomic ledger_watcher)(bool is_first);
static _Atomic uint64_t counters[COUNTER_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree; // of each entry's facts, which are its first member
static struct ledger_entry *_Atomic first, *_Atomic *end = &first;
static unsigned entry_count;

void counter_add(enum counter counter, uint64_t amount) { ledger_add(&counters[counter], amount); }

void ledger_restart(void) {
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        counters[counter] = 0;
    for (struct ledger_entry *entry = first; entry; entry = entry->next)
        entry->launches = 0;
}

static uint64_t weight(enum counter counter, const struct ledger_facts *facts) {
    if (facts->refusal)
        return counter == COUNTER_REFUSED_LAUNCHES;
    switch (counter) {
    case COUNTER_SPILLED_LAUNCHES: return facts->counts[EMU_PASS_SPILL] > 0;
    case COUNTER_SPILLED_BYTES: return facts->counts[EMU_PASS_SPILL];
    case COUNTER_ATOMICS_LAUNCHES: return facts->counts[EMU_PASS_ATOMICS] > 0;
    case COUNTER_TF32_LAUNCHES: return facts->counts[EMU_PASS_TF32] > 0;
    case COUNTER_SIBLING_LAUNCHES: return facts->built_for != NULL;
    default: return 0;
    }
}

uint64_t counter_value(enum counter counter) {
    uint64_t value = counters[counter];
    for (const struct ledger_entry *entry = first; entry; entry = entry->next)
        value += weight(counter, &entry->facts) * entry->launches;
    return value;
}

const struct ledger_entry *ledger_first(void) { return first; }

static int compare_text(const char *left, const char *right) {
    return left && right ? strcmp(left, right) : !right - !left;
}

static int compare_facts(const void *left_facts, const void *right_facts) {
    const struct ledger_facts *left = left_facts, *right = right_facts;
    int order = (left->lds_size > right->lds_size) - (left->lds_size < right->lds_size);
    order = order ? order : memcmp(left->counts, right->counts, sizeof left->counts);
    order = order ? order : strcmp(left->kernel, right->kernel);
    order = order ? order : strcmp(left->target, right->target);
    order = order ? order : compare_text(left->built_for, right->built_for);
    return order ? order : compare_text(left->refusal, right->refusal);
}

static struct ledger_entry *find(const struct ledger_facts *facts) {
    struct ledger_entry **node = (struct ledger_entry **)tfind(facts, &tree, compare_facts);
    return node ? *node : NULL;
}

static struct ledger_entry *add(const struct ledger_facts *facts) {
    const char *refusal = facts->refusal ? facts->refusal : "";
    struct ledger_entry *entry =
        calloc(1, sizeof *entry + strlen(facts->kernel) + strlen(facts->target) + strlen(refusal) + 3);
    if (!entry)
        return NULL;
    char *kernel = (char *)(entry + 1), *target = stpcpy(kernel, facts->kernel) + 1;
    char *cause = stpcpy(target, facts->target) + 1;
    stpcpy(cause, refusal);
    entry->facts = *facts;
    entry->facts.kernel = kernel;
    entry->facts.target = target;
    entry->facts.refusal = facts->refusal ? cause : NULL;
    if (!tsearch(entry, &tree, compare_facts)) {
        free(entry);
        return NULL;
    }
    *end = entry;
    end = &entry->next;
    entry_count++;
    return entry;
}

struct ledger_entry *ledger_entry(const struct ledger_facts *facts) {
    struct ledger_facts wanted = *facts;
    pthread_mutex_lock(&lock);
    struct ledger_entry *entry = find(&wanted);
    if (!entry && entry_count >= LEDGER_LIMIT) {
        wanted.kernel = "(others)";
        wanted.refusal = wanted.refusal ? "see the log" : NULL;
        entry = find(&wanted);
    }
    if (!entry)
        entry = add(&wanted);
    pthread_mutex_unlock(&lock);
    return entry;
}
