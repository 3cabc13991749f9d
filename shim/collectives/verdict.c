// Who serves a communicator: RCCL or the shim.
#include "shim/collectives/verdict.h"

enum verdict verdict_for(const struct rank_facts *ranks, int count) {
    enum verdict verdict = VERDICT_RCCL;
    for (const struct rank_facts *a = ranks; a < ranks + count; a++) {
        if (a->needs_shim)
            verdict = VERDICT_SHIM;
        for (const struct rank_facts *b = ranks; b < a; b++) {
            if (a->real_gpu != b->real_gpu)
                continue;
            if (a->virtual_gpu == b->virtual_gpu)
                return VERDICT_DUPLICATE;
            if (a->process == b->process || a->host == b->host || a->prefers_shim || b->prefers_shim)
                verdict = VERDICT_SHIM;
        }
    }
    return verdict;
}

bool must_pose_as_host(const struct rank_facts *ranks, int count, uint64_t process) {
    for (const struct rank_facts *a = ranks; a < ranks + count; a++)
        for (const struct rank_facts *b = ranks; b < ranks + count; b++)
            if (a != b && a->process == process && a->extra && a->real_gpu == b->real_gpu)
                return true;
    return false;
}
