/* Loads whose data does not go straight to its lane's registers: direct-to-LDS loads, and transposing ones. */
#include "sim/memory/handlers.h"
#include "sim/memory/lds.h"

#include <string.h>

#define STAGED_DWORDS (MAX_ACCESS_DWORDS * MAX_LANES)

static void stage(const struct transfer *transfer, uint64_t active, addressing *load, uint32_t *registers) {
    struct transfer staged = *transfer;
    staged.destination = memset(registers, 0, sizeof *registers * STAGED_DWORDS);
    load(&staged, active);
}

/* The instruction's offset counts on both sides. A narrow value fills a dword, and three dwords take the room of four.
 */
void load_to_lds(const struct transfer *transfer, uint64_t active, addressing *load) {
    struct wave *wave = transfer->wave;
    uint32_t registers[STAGED_DWORDS];
    stage(transfer, active, load, registers);
    unsigned dwords = (transfer->format->bytes + 3) / 4;
    uint32_t base = wave->sgpr[SLOT_M0] & (wave->dispatch->gpu->lds_bytes > 0x10000 ? 0xffffc : 0xfffc);
    wave->counts->lds_bytes += (uint64_t)4 * dwords * lanes_count(wave, active);
    lds_deliver(wave, active, base + transfer->access->offset, dwords == 1 ? 4 : 16, registers, dwords);
}

static unsigned element_bits(enum isa_op op) {
    switch (op) {
    case OP_ds_read_b64_tr_b4: return 4;
    case OP_ds_read_b96_tr_b6: return 6;
    case OP_ds_read_b64_tr_b8:
    case OP_global_load_tr_b64: return 8;
    default: return 16;
    }
}

static uint32_t element_of(const uint32_t *registers, unsigned lanes, unsigned lane, unsigned index, unsigned bits) {
    const uint32_t *low = registers + index * bits / 32 * lanes + lane;
    unsigned shift = index * bits % 32;
    uint64_t window = shift + bits > 32 ? (uint64_t)low[lanes] << 32 | *low : *low;
    return (uint32_t)(window >> shift) & ((1U << bits) - 1);
}

/* What a group of lanes has loaded, taken in order, is a matrix with a column for each of them: 16 on gfx950 and 8 on
 * gfx12. Each lane gets its column. A gfx12 wave64 loads with its low half, and its high half gets the later rows. */
void load_transposed(const struct transfer *transfer, uint64_t active, addressing *load) {
    unsigned lanes = transfer->wave->lanes, bits = element_bits(transfer->site->instruction->op);
    unsigned columns = isa_is_cdna(transfer->wave->target) ? 16 : 8, loaded = 8 * transfer->format->bytes / bits;
    bool halves = columns == 8 && lanes == 64;
    unsigned rows = halves ? loaded / 2 : loaded;
    uint32_t registers[STAGED_DWORDS];
    stage(transfer, halves ? active & UINT32_MAX : active, load, registers);

    FOR_EACH_LANE (lane, active) {
        unsigned column = lane & (columns - 1), first_lane = (halves ? lane & 31 : lane) - column;
        unsigned first_row = halves && lane >= 32 ? rows : 0;
        unsigned __int128 result = 0;
        for (unsigned row = 0; row < rows; row++) {
            unsigned place = (first_row + row) * columns + column;
            unsigned source = first_lane + (place >> __builtin_ctz(loaded));
            result |= (unsigned __int128)element_of(registers, lanes, source, place & (loaded - 1), bits) << row * bits;
        }
        for (unsigned dword = 0; dword < rows * bits / 32; dword++)
            transfer->destination[dword * lanes + lane] = (uint32_t)(result >> 32 * dword);
    }
}
