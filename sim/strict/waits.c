/* Tracks the results that a wave has not waited for.
 *
 * Loads write their registers at once here, so a missing wait changes no value: it is found by bookkeeping. A wait for
 * N proves only that all but the last N operations of an in-order kind are done. The fast check is one intersection of
 * register sets; only on a hit are lanes, register halves and return order looked at. */
#include "sim/strict/waits.h"

#include "sim/address_space.h"

#include <stdio.h>
#include <string.h>

enum { REGISTER_WORDS = ISA_REGS / 64, LOW_HALF = 1, HIGH_HALF = 2, BOTH_HALVES = 3, FAR_BEYOND_LDS = 1 << 23 };

struct check_operands {
    struct isa_regs *touched;
    const struct site *last;
};

struct issue_operands {
    const struct isa_regs *touched;
    uint32_t flat_address_high; /* 0 for other classes */
    uint32_t lds_address;       /* of a DS load, else 0 */
    uint16_t first, count;
    uint8_t counters, limit[COUNTER_COUNT];
    bool any_order, scalar_result, idle_side_counts;
};

struct wait_operands {
    uint8_t counts[COUNTER_COUNT];
    uint8_t any_order_counter;
};

void waits_reset(struct pending_results *pending) {
    memset(pending, 0, offsetof(struct pending_results, in_order));
    for (unsigned counter = 0; counter < COUNTER_COUNT; counter++)
        pending->in_order[counter].head = pending->in_order[counter].tail = 0;
    pending->any_order.head = pending->any_order.tail = 0;
}

/* ---- The queues ---- */

static uint64_t retire_oldest(struct pending_results *pending, struct pending_queue *queue) {
    const struct pending_result *result = &queue->results[queue->head++ % MAX_OUTSTANDING];
    for (unsigned reg = result->first; reg < result->first + result->count; reg++)
        if (--pending->writers[reg] == 0)
            pending->registers.bits[reg / 64] &= ~(UINT64_C(1) << reg % 64);
    return result->ticket;
}

/* Returns the last ticket retired, or 0. */
static uint64_t retire_all_but(struct pending_results *pending, struct pending_queue *queue, unsigned count) {
    uint64_t ticket = 0;
    while (queue->tail - queue->head > count)
        ticket = retire_oldest(pending, queue);
    return ticket;
}

static void append(struct pending_results *pending, struct pending_queue *queue, struct pending_result result) {
    queue->results[queue->tail++ % MAX_OUTSTANDING] = result;
    for (unsigned reg = result.first; reg < result.first + result.count; reg++) {
        pending->writers[reg]++;
        pending->registers.bits[reg / 64] |= UINT64_C(1) << reg % 64;
    }
}

static bool advance(struct wave *wave, unsigned counter, uint64_t ticket) {
    if (ticket <= wave->counters.retired[counter])
        return false;
    wave->counters.retired[counter] = ticket;
    return true;
}

/* ---- The slow check ---- */

static unsigned halves_of(const struct isa_inst *instruction, unsigned operand) {
    if (operand == ISA_IMPLICIT)
        return BOTH_HALVES;
    const struct isa_operand *used = &instruction->operand[operand];
    unsigned bytes = isa_info(instruction)->bytes;
    bool stored = used == &instruction->data && isa_is(instruction, ISA_STORE);
    if ((bytes == 1 || bytes == 2) && (stored || (used == &instruction->dst && isa_is(instruction, ISA_D16))))
        return isa_is(instruction, ISA_D16_HI) ? HIGH_HALF : LOW_HALF;
    if (used == &instruction->dst && instruction->dst_unused != ISA_UNUSED_PRESERVE)
        return BOTH_HALVES;
    return used->select == ISA_WORD0 ? LOW_HALF : used->select == ISA_WORD1 ? HIGH_HALF : BOTH_HALVES;
}

static uint64_t lanes_used(const struct wave *wave, const struct isa_inst *instruction,
                           const struct isa_access *access) {
    const struct isa_op_info *info = isa_info(instruction);
    bool crosses_lanes = instruction->extension == ISA_DPP16 || instruction->extension == ISA_DPP8 ||
                         strncmp(info->name, "v_permlane", strlen("v_permlane")) == 0;
    if (access->first < ISA_REG_VGPR || info->op_class == ISA_CLASS_MATRIX || info->flags & ISA_IGNORES_EXEC ||
        (crosses_lanes && access->mode & ISA_READ))
        return UINT64_MAX;
    return wave_exec(wave);
}

/* A second load into the same register is safe where results are written in order. gfx12's vector loads only count in
 * order. */
static bool overwrites_in_order(const struct isa_inst *instruction, const struct isa_access *access, unsigned counter) {
    if (access->operand == ISA_IMPLICIT || &instruction->operand[access->operand] != &instruction->dst ||
        access->first < ISA_REG_VGPR || !(isa_counters(instruction) >> counter & 1))
        return false;
    return counter == COUNTER_LDS || instruction->target->generation < ISA_GFX12;
}

static const char *counter_name(const struct isa_target *target, unsigned counter) {
    static const char *const names[2][COUNTER_COUNT] = {{"vmcnt", "vscnt", "lgkmcnt", "lgkmcnt"},
                                                        {"loadcnt", "storecnt", "dscnt", "kmcnt"}};
    return names[target->generation >= ISA_GFX12][counter];
}

static _Noreturn void report(struct wave *wave, const struct site *site, const struct isa_access *access,
                             const struct pending_result *result, unsigned counter) {
    char text[ISA_TEXT_BYTES];
    unsigned reg = access->first > result->first ? access->first : result->first;
    long long distance = (long long)(site->pc - result->site->pc);
    wave_fault(wave, site, FAULT_STRICT, "missing wait: %c%u is %s before %s covers `%s`, %lld bytes %s",
               "sva"[reg / 256], reg % 256, access->mode & ISA_READ ? "read" : "overwritten",
               counter_name(wave->target, counter), isa_print(result->site->instruction, text),
               distance < 0 ? -distance : distance, distance < 0 ? "later" : "earlier");
}

static void check_against(struct wave *wave, const struct site *site, const struct isa_access *access,
                          const struct pending_queue *queue, unsigned counter) {
    const struct isa_inst *instruction = site->instruction;
    for (unsigned i = queue->head; i != queue->tail; i++) {
        const struct pending_result *result = &queue->results[i % MAX_OUTSTANDING];
        if (result->count && access->first < result->first + result->count &&
            result->first < access->first + access->count && result->lanes & lanes_used(wave, instruction, access) &&
            halves_of(instruction, access->operand) & halves_of(result->site->instruction, 0) &&
            !overwrites_in_order(instruction, access, counter))
            report(wave, site, access, result, counter);
    }
}

static __attribute__((noinline)) void check_closely(struct wave *wave, const struct site *first,
                                                    const struct site *last) {
    const struct pending_results *pending = wave->pending;
    for (const struct site *site = first; site <= last; site++) {
        struct isa_access accesses[ISA_MAX_ACCESSES];
        unsigned count = isa_accesses(site->instruction, accesses);
        for (unsigned i = 0; i < count; i++) {
            for (unsigned counter = 0; counter < COUNTER_COUNT; counter++)
                check_against(wave, site, &accesses[i], &pending->in_order[counter], counter);
            check_against(wave, site, &accesses[i], &pending->any_order, COUNTER_SCALAR);
        }
    }
}

/* ---- Steps ---- */

static inline bool any_pending(const struct wave *wave, const struct isa_regs *touched) {
    const struct isa_regs *pending = &wave->pending->registers;
    uint64_t common = 0;
#pragma GCC unroll 12
    for (unsigned word = 0; word < REGISTER_WORDS; word++)
        common |= pending->bits[word] & touched->bits[word];
    return common != 0;
}

static void run_check(struct wave *wave, const struct prepared *step) {
    const struct check_operands *operands = PREPARED_OPERANDS(struct check_operands, step);
    if (any_pending(wave, operands->touched))
        check_closely(wave, step->site, operands->last);
}

static uint64_t lanes_in_lds(struct wave *wave, uint32_t address_high) {
    const uint32_t *high = wave_at(wave, address_high);
    uint64_t lanes = 0;
    for (unsigned lane = 0; lane < wave->lanes; lane++)
        lanes |= (uint64_t)(high[lane] == LDS_APERTURE_BASE >> 32) << lane;
    return lanes;
}

/* rocBLAS's hand-written kernels clear registers by loading from far beyond any LDS, and on some paths never wait for
 * the zeros. */
static bool only_clears(struct wave *wave, uint32_t address_offset) {
    const int32_t *addresses = (const int32_t *)wave_at(wave, address_offset);
    for (unsigned lane = 0; lane < wave->lanes; lane++)
        if (addresses[lane] < FAR_BEYOND_LDS || addresses[lane] != addresses[0])
            return false;
    return true;
}

/* A flat access raises two counters. Each covers the lanes that went its way, and on gfx9 the side without any may fall
 * at once, out of turn. A full counter stalls the wave until its oldest operation is done. */
static void run_issue(struct wave *wave, const struct prepared *step) {
    const struct issue_operands *operands = PREPARED_OPERANDS(struct issue_operands, step);
    struct pending_results *pending = wave->pending;
    if (any_pending(wave, operands->touched))
        check_closely(wave, step->site, step->site);
    uint64_t active = operands->scalar_result ? UINT64_MAX : wave_exec(wave);
    if (operands->lds_address && only_clears(wave, operands->lds_address))
        active = 0;
    uint64_t in_lds = operands->flat_address_high ? lanes_in_lds(wave, operands->flat_address_high) : 0;
    for (unsigned counters = operands->counters; counters; counters &= counters - 1) {
        unsigned counter = __builtin_ctz(counters);
        uint64_t ticket = ++wave->counters.issued[counter], lanes = active;
        if (operands->flat_address_high) {
            lanes &= counter == COUNTER_LDS ? in_lds : ~in_lds;
            if (!lanes && !operands->idle_side_counts)
                continue;
        }
        struct pending_queue *queue = operands->any_order ? &pending->any_order : &pending->in_order[counter];
        uint64_t forced = retire_all_but(pending, queue, operands->limit[counter] - 1);
        if (forced && !operands->any_order && advance(wave, counter, forced))
            memory_waited(wave);
        append(pending, queue, (struct pending_result){step->site, lanes, ticket, operands->first, operands->count});
    }
}

static void run_wait(struct wave *wave, const struct prepared *step) {
    const struct wait_operands *operands = PREPARED_OPERANDS(struct wait_operands, step);
    struct pending_results *pending = wave->pending;
    bool advanced = false;
    for (unsigned counter = 0; counter < COUNTER_COUNT; counter++) {
        unsigned count = operands->counts[counter];
        if (count == ISA_NO_WAIT)
            continue;
        uint64_t ticket = retire_all_but(pending, &pending->in_order[counter], count);
        advanced |= advance(wave, counter, count ? ticket : wave->counters.issued[counter]);
        if (count == 0 && counter == operands->any_order_counter)
            retire_all_but(pending, &pending->any_order, 0);
    }
    if (advanced)
        memory_waited(wave);
}

/* ---- Preparing them ---- */

/* Returns whether the instruction writes EXEC. */
static bool add_touched(struct isa_regs *touched, const struct isa_inst *instruction) {
    struct isa_regs reads = {0}, writes = {0};
    isa_registers(instruction, &reads, &writes);
    for (unsigned word = 0; word < REGISTER_WORDS; word++)
        touched->bits[word] |= reads.bits[word] | writes.bits[word];
    return isa_regs_has(&writes, ISA_EXEC) || isa_regs_has(&writes, ISA_EXEC_HI);
}

bool waits_extend_check(struct prepare_context *context, struct prepared *step, const struct site *site) {
    struct check_operands *operands = PREPARED_OPERANDS(struct check_operands, step);
    if (!operands->touched)
        operands->touched = prepare_allocate(context, sizeof *operands->touched);
    step->run = run_check;
    operands->last = site;
    return !add_touched(operands->touched, site->instruction);
}

void waits_prepare_issue(struct prepare_context *context, struct prepared *step) {
    const struct isa_inst *instruction = step->site->instruction;
    const struct isa_operand *result = &instruction->dst;
    struct issue_operands *operands = PREPARED_OPERANDS(struct issue_operands, step);
    struct isa_regs *touched = prepare_allocate(context, sizeof *touched);
    enum isa_class op_class = isa_info(instruction)->op_class;
    add_touched(touched, instruction);
    step->run = run_issue;
    operands->touched = touched;
    operands->counters = isa_counters(instruction) & ((1 << COUNTER_COUNT) - 1);
    operands->any_order = op_class == ISA_CLASS_SMEM || op_class == ISA_CLASS_SALU || op_class == ISA_CLASS_CONTROL;
    operands->scalar_result = !isa_is_vector(result);
    operands->idle_side_counts = !isa_is_cdna(context->target);
    if (isa_is_vector(result) || destination_slot(result) != SLOT_SINK) {
        operands->first = result->index + (result->file == ISA_VGPR ? ISA_REG_VGPR : 0) +
                          (result->file == ISA_AGPR ? ISA_REG_AGPR : 0);
        operands->count = operands->first + result->dwords <= ISA_REGS ? result->dwords : 0;
    }
    if (op_class == ISA_CLASS_DS && isa_is(instruction, ISA_LOAD) && instruction->addr.file == ISA_VGPR &&
        instruction->addr.index < context->first_agpr)
        operands->lds_address = vgpr_offset(context, instruction->addr.index);
    if (op_class == ISA_CLASS_FLAT && instruction->addr.index + 2U <= context->first_agpr)
        operands->flat_address_high = vgpr_offset(context, instruction->addr.index + 1);
    for (unsigned counter = 0; counter < COUNTER_COUNT; counter++) {
        unsigned limit = isa_counter_limit(context->target, isa_fold_counter(context->target, counter));
        operands->limit[counter] = operands->any_order || limit >= MAX_OUTSTANDING ? MAX_OUTSTANDING : limit;
    }
}

void waits_prepare_wait(const uint8_t counts[ISA_COUNTERS], struct prepared *step) {
    struct wait_operands *operands = PREPARED_OPERANDS(struct wait_operands, step);
    memcpy(operands->counts, counts, COUNTER_COUNT);
    operands->any_order_counter = isa_fold_counter(step->site->instruction->target, ISA_CNT_KM);
    step->run = run_wait;
}
