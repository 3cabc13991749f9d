// One rank's way through a launch across GPUs:
//
//     come;  wait for the stream;  | take the turn;  offer the buffers;  | reach the others';  | run;  | leave
//
// Each bar is a wait for all ranks. So no kernel starts while XLA still uses a peer's buffer, or has yet to fill it.
#include "shim/mosaic/ranks.h"

#include <inttypes.h>

#include "common/clock.h"
#include "shim/hsa/fine_grained.h"
#include "shim/mosaic/prints.h"
#include "shim/mosaic/staging.h"

enum { LEAST_PAUSE_NS = 10000, MOST_PAUSE_NS = 2000000 };

// Only the meeting that has the turn uses a device's.
static struct watch {
    struct status *status;
    hipEvent_t ended;
} watches[MOST_CHIPS];

// It waits for the stream.
static bool introduce(struct visit *visit) {
    struct call *call = visit->call;
    if (*call->cause)
        return false;
    uintptr_t *addresses = &visit->meeting->addresses[(visit->seat - visit->meeting->seats) * call->buffer_count];
    for (size_t index = 0; index < call->buffer_count; index++)
        addresses[index] = (uintptr_t)call->buffers[index]->data;
    return call->reaches_peers ? call_fetch(call, &visit->seat->rank, call->argument.rank, sizeof visit->seat->rank)
                               : call_await(call);
}

static bool check_ranks(struct visit *visit) {
    uint64_t seen = 0;
    for (int64_t index = 0; index < visit->call->ranks; index++) {
        uint32_t rank = visit->meeting->seats[index].rank;
        if (rank >= visit->call->ranks || seen >> rank & 1)
            return call_fail(visit->call, "it was compiled for a mesh of %" PRId64 " devices, and runs on another",
                             visit->call->ranks);
        seen |= UINT64_C(1) << rank;
    }
    return true;
}

static uint32_t room_on_card(struct call *call) {
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(call->code.start, call->code.size, &refusal);
    struct emu_chip shape = call->card->shape;
    shape.compute_units = call->card->cooperative_units;
    uint32_t room = object && emu_kernel_count(object)
                        ? emu_sure_workgroups(&shape, emu_kernel_at(object, 0), call->lds, call->threads)
                        : 0;
    emu_object_close(object);
    return room;
}

// Each grid goes round the dies from the first.
static bool check_room(struct visit *visit) {
    struct call *call = visit->call;
    unsigned sharers = 0, dies = call->card->shape.dies;
    for (int64_t index = 0; index < call->ranks; index++)
        sharers += visit->meeting->seats[index].card == visit->seat->card;
    if (!call->waits || sharers == 1)
        return true;
    uint64_t wanted = (uint64_t)call->grid[0] * call->grid[1] * call->grid[2];
    uint32_t most = room_on_card(call) / dies / sharers * dies;
    call->must_be_resident = sharers * wanted;
    return wanted <= most ||
           call_fail(call,
                     "%u of its ranks share a real GPU and wait for each other, so all must be resident at once. "
                     "Each has %" PRIu64 " workgroups, and there is room for %u each. Use a smaller grid, less shared "
                     "memory or fewer devices",
                     sharers, wanted, most);
}

static bool prepare_watch(struct call *call) {
    struct watch *watch = &watches[call->device];
    thread_allocates_for_shim = true;
    hipError_t result = watch->status
                            ? hipSuccess
                            : HIP(hipHostMalloc)((void **)&watch->status, sizeof *watch->status, hipHostMallocCoherent);
    thread_allocates_for_shim = false;
    if (result == hipSuccess && !watch->ended)
        result = HIP(hipEventCreateWithFlags)(&watch->ended, hipEventDisableTiming);
    if (result == hipSuccess)
        watch->status->gives_up = watch->status->fault = watch->status->detail = 0;
    call->argument.status = watch->status;
    return call_try(call, "prepare to watch it", result);
}

static bool offer(struct visit *visit, bool is_staged) {
    uintptr_t *places = &visit->meeting->places[visit->seat->rank * visit->call->buffer_count];
    if (is_staged)
        return staging_offer(visit, places);
    for (size_t index = 0; index < visit->call->buffer_count; index++)
        places[index] = (uintptr_t)visit->call->argument.buffers[index];
    return true;
}

static bool reach(struct visit *visit, bool is_staged) {
    struct call *call = visit->call;
    if (!call->reaches_peers)
        return true;
    for (const struct seat *seat = visit->meeting->seats; seat < visit->meeting->seats + call->ranks; seat++) {
        uintptr_t base = is_staged ? (uintptr_t)staging_reach(visit, seat) : 0;
        if (is_staged && !base)
            return false;
        for (size_t index = seat->rank * call->buffer_count; index < (seat->rank + 1) * call->buffer_count; index++)
            call->argument.buffers[call->buffer_count + index] = (void *)(base + visit->meeting->places[index]);
    }
    return true;
}

static bool check_fault(struct visit *visit, const struct status *status) {
    if (status->fault == FAULT_FAILED_CHECK)
        return prints_fail_check(visit->call, status);
    if (status->fault == FAULT_NO_SUCH_DEVICE)
        return call_fail(visit->call, "rank %u has addressed device %d, and the mesh has %" PRId64 " devices",
                         visit->seat->rank, (int)status->detail, visit->call->ranks);
    return !status->fault || call_fail(visit->call,
                                       "rank %u has made a remote reference to memory that is none of the "
                                       "call's operands and results",
                                       visit->seat->rank);
}

// It returns only once the kernel has ended, or its stream has failed.
static bool run(struct visit *visit) {
    struct call *call = visit->call;
    const struct watch *watch = &watches[call->device];
    if (!call_launch(call))
        return false;
    if (!call_try(call, "watch it", HIP(hipEventRecord)(watch->ended, call->stream))) {
        watch->status->gives_up = true;
        call_await(call);
        return false;
    }
    hipError_t result;
    for (uint64_t start = host_clock_ns(); (result = hipEventQuery(watch->ended)) == hipErrorNotReady;) {
        uint64_t pause = LEAST_PAUSE_NS + (host_clock_ns() - start) / 16;
        if (call->waits && is_overdue(start))
            call_fail(call,
                      "rank %u has run for %u s, which ROCSHIM_MOSAIC_TIMEOUT sets; it may wait for a semaphore "
                      "that no rank signals",
                      visit->seat->rank, settings()->mosaic_timeout);
        if (!meeting_pause(visit, pause < MOST_PAUSE_NS ? pause : MOST_PAUSE_NS) || watch->status->fault)
            watch->status->gives_up = true;
    }
    return call_try(call, "run it", result) && prints_show(call) && check_fault(visit, watch->status);
}

// A failure is kept in the call, where the meeting finds it.
bool ranks_run(struct call *call) {
    struct visit visit;
    if (!meeting_join(&visit, call))
        return false;
    if (introduce(&visit) && meeting_pass(&visit, STEP_IS_IDLE)) {
        bool is_staged = call->reaches_peers && staging_is_needed(&visit);
        if (check_ranks(&visit) && check_room(&visit) && prepare_watch(call) && offer(&visit, is_staged) &&
            meeting_pass(&visit, STEP_OFFERED) && reach(&visit, is_staged) && meeting_pass(&visit, STEP_REACHED) &&
            run(&visit) && meeting_pass(&visit, STEP_RAN) && is_staged)
            staging_copy_back(call);
        meeting_await_kernels(&visit);
        staging_trim(call);
    }
    meeting_leave(&visit);
    return !*call->cause;
}
