// Who serves a communicator, RCCL or the shim, and what its ranks do while some are missing.
#include "shim/collectives/verdict.h"

enum verdict verdict_for(const struct rank_facts *ranks, int count) {
    enum verdict verdict = VERDICT_RCCL;
    bool strangers = false;
    for (const struct rank_facts *a = ranks; a < ranks + count; a++) {
        if (a->needs_shim)
            verdict = VERDICT_SHIM;
        for (const struct rank_facts *b = ranks; b < a; b++) {
            strangers |= a->job && b->job && a->job != b->job;
            if (a->card != b->card)
                continue;
            if (a->virtual_gpu == b->virtual_gpu && a->host == b->host)
                return VERDICT_DUPLICATE;
            verdict = VERDICT_SHIM;
        }
    }
    return verdict == VERDICT_SHIM && strangers ? VERDICT_STRANGERS : verdict;
}

bool rccl_would_refuse(const struct rank_facts *ranks, int count) {
    for (const struct rank_facts *a = ranks; a < ranks + count; a++)
        for (const struct rank_facts *b = ranks; b < a; b++)
            if (a->card == b->card && a->host == b->host)
                return true;
    return false;
}

static int count_of(enum reach reach, const struct rank_facts *ranks, int count) {
    int found = 0;
    while (count--)
        found += ranks[count].reach == reach;
    return found;
}

// A launcher's numbers may match one rank by chance, where a process has several GPUs. They do not match all.
enum course course_for(const struct rank_facts *ranks, int count) {
    bool refused = rccl_would_refuse(ranks, count);
    if (count_of(REACH_MEETING, ranks, count))
        return COURSE_WAIT;
    if (count_of(REACH_REMOTE_ROOT, ranks, count) || count_of(REACH_LAUNCHED, ranks, count) == count)
        return refused ? COURSE_REFUSE : COURSE_ASK_RCCL;
    return refused && count_of(REACH_LOOPBACK, ranks, count) ? COURSE_WAIT : COURSE_WAIT_A_WHILE;
}
