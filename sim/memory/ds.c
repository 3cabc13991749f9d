/* The DS instructions that use LDS. An offset is added to the address modulo 2^32. */
#include "sim/memory/handlers.h"
#include "sim/memory/lds.h"
#include "sim/origin.h"

#include <string.h>

static void one_address(const struct transfer *transfer, uint64_t active) {
    const struct access *access = transfer->access;
    count_lds(transfer->wave, active, transfer->format->bytes);
    lds_transfer(transfer, active, (uint32_t)access->offset, wave_at(transfer->wave, access->address));
}

static void run_one_address(struct wave *wave, const struct prepared *prepared) {
    struct transfer transfer = transfer_of(wave, prepared);
    one_address(&transfer, wave_exec(wave));
}

static void run_transposed(struct wave *wave, const struct prepared *prepared) {
    run_addressing(wave, prepared, one_address);
}

static bool is_inserted(const struct wave *wave, const struct site *site) {
    struct origins_header header;
    const struct origins_stretch *stretch = origin_of(wave->dispatch, site->pc, &header);
    return stretch && stretch->inserted_by;
}

static void run_two_addresses(struct wave *wave, const struct prepared *prepared) {
    struct transfer transfer = transfer_of(wave, prepared);
    const struct access *access = transfer.access;
    uint64_t active = wave_exec(wave);
    size_t half = (size_t)access->format->bytes * wave->lanes;
    const uint32_t *addresses = wave_at(wave, access->address);
    uint32_t saved_addresses[MAX_LANES], saved_data[2 * MAX_LANES];
    if (transfer.destination && access->address - access->destination < half)
        addresses = memcpy(saved_addresses, addresses, sizeof *addresses * wave->lanes);
    const uint32_t *second_data = transfer.data2;
    if (transfer.destination && second_data)
        second_data = memcpy(saved_data, second_data, half);

    /* RDNA3's guide: if any part of a wide load is out of range, the entire instruction returns zero. What
     * the rewriter inserts is held to that. rocPRIM counts on the address that is in range. */
    uint64_t voided = 0;
    if (wave->strict && wave->dispatch->origins && wave->target->generation == ISA_GFX11 && access->kind == ACCESS_LOAD)
        voided = active & (lds_lanes_past_end(wave, access->offset, addresses, access->format->bytes) |
                           lds_lanes_past_end(wave, access->offset2, addresses, access->format->bytes));
    if (voided && !is_inserted(wave, transfer.site))
        voided = 0;

    count_lds(wave, active, 2 * access->format->bytes);
    active &= ~voided;
    transfer_skip(&transfer, voided);
    lds_transfer(&transfer, active, (uint32_t)access->offset, addresses);
    transfer.data = second_data;
    if (transfer.destination)
        transfer.destination += (size_t)access->format->bytes / 4 * wave->lanes;
    transfer_skip(&transfer, voided);
    lds_transfer(&transfer, active, (uint32_t)access->offset2, addresses);
}

static void run_addtid(struct wave *wave, const struct prepared *prepared) {
    struct transfer transfer = transfer_of(wave, prepared);
    count_lds(wave, wave_exec(wave), 4);
    lds_transfer(&transfer, wave_exec(wave), (wave->sgpr[SLOT_M0] & 0xffff) + transfer.access->offset, four_per_lane);
}

/* The counter moves by the number of active lanes, which all get its old value. Compilers pass its address in M0. */
static void run_counter(struct wave *wave, const struct prepared *prepared) {
    struct transfer transfer = transfer_of(wave, prepared);
    uint64_t active = wave_exec(wave);
    uint32_t *destination = transfer.destination, step[MAX_LANES] = {lanes_count(wave, active)}, old[MAX_LANES];
    struct access access = *transfer.access;
    access.kind = ACCESS_ATOMIC;
    access.atomic.kind = prepared->site->instruction->op == OP_ds_append ? ISA_ATOMIC_ADD : ISA_ATOMIC_SUB;
    transfer = (struct transfer){wave, prepared->site, &access, &dword_format, old, step, NULL};
    count_lds(wave, active != 0, 4);
    lds_transfer(&transfer, 1, (wave->sgpr[SLOT_M0] & 0xffff) + access.offset, zero_per_lane);
    FOR_EACH_LANE (lane, active) {
        destination[lane] = old[0];
    }
}

/* Each dword is exchanged if its top bit is set, without that bit. */
static void run_conditional_exchange(struct wave *wave, const struct prepared *prepared) {
    struct transfer transfer = transfer_of(wave, prepared);
    struct access access = *transfer.access;
    uint32_t addresses[MAX_LANES], cleared[2 * MAX_LANES], set[2 * MAX_LANES];
    for (unsigned index = 0; index < 2 * wave->lanes; index++) {
        cleared[index] = transfer.data[index] >> 31 ? UINT32_MAX : 0;
        set[index] = transfer.data[index] & cleared[index] & INT32_MAX;
    }
    for (unsigned lane = 0; lane < wave->lanes; lane++)
        addresses[lane] = (wave_at(wave, access.address)[lane] + access.offset) & ~7U;
    access.atomic.kind = ISA_ATOMIC_MSKOR;
    transfer.access = &access;
    transfer.data = cleared;
    transfer.data2 = set;
    count_lds(wave, wave_exec(wave), 8);
    lds_transfer(&transfer, wave_exec(wave), 0, addresses);
}

instruction_handler *ds_handler(const struct isa_inst *instruction) {
    const struct isa_op_info *info = isa_info(instruction);
    if (instruction->op == OP_ds_append || instruction->op == OP_ds_consume)
        return run_counter;
    if (instruction->op == OP_ds_condxchg32_rtn_b64)
        return run_conditional_exchange;
    if (info->atomic == ISA_ATOMIC_OTHER)
        return NULL;
    if (!isa_is(instruction, ISA_LOAD | ISA_STORE | ISA_ATOMIC))
        return permute_handler(instruction);
    if (info->flags & ISA_ADDTID)
        return run_addtid;
    if (info->flags & ISA_TRANSPOSE)
        return run_transposed;
    return info->stride ? run_two_addresses : run_one_address;
}
