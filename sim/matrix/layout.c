/* Where each generation keeps the elements of A, B and D, as AMD's matrix instruction calculator gives it. */
#include "sim/matrix/matrix.h"

/* Each group of `stride` lanes holds a run of consecutive k. A second sweep over the groups follows if the runs are
 * shorter than a lane's share. Returns that share. */
static unsigned spread_depth(uint16_t at[], const struct matrix_layout *layout, unsigned stride, unsigned run) {
    unsigned sweep = run * (layout->lanes / stride), planes = 0;
    for (unsigned k = 0; k < layout->depth; k++) {
        unsigned plane = k / sweep * run + k % run;
        at[k] = plane * layout->lanes + k % sweep / run * stride;
        planes = plane < planes ? planes : plane + 1;
    }
    return planes;
}

static unsigned lay_out_input(const struct isa_inst *instruction, unsigned bits, const struct matrix_layout *layout,
                              uint16_t at[]) {
    const struct isa_op_info *info = isa_info(instruction);
    enum isa_generation generation = instruction->target->generation;
    if (generation == ISA_GFX11 || generation == ISA_GFX115) /* every 16 lanes hold a whole copy */
        return spread_depth(at, layout, layout->lanes, layout->depth);
    unsigned stride = info->matrix.m * info->matrix.blocks, run = layout->depth * stride / layout->lanes;
    if (info->matrix.a == ISA_F8F6F4 && bits == 8)
        run /= 2;
    if (generation == ISA_GFX12 && run * bits < 32) /* the upper half of a wave64 then holds nothing */
        run = 32 / bits;
    return spread_depth(at, layout, stride, run);
}

struct row_place {
    unsigned plane, lane;
};

static struct row_place mfma_row(const struct isa_op_info *info, unsigned block, unsigned row) {
    unsigned m = info->matrix.m, n = info->matrix.n, height = info->matrix.c == ISA_F64 ? 1 : 4;
    unsigned groups = MAX_LANES / n, side_by_side = (MAX_LANES * height + m * n - 1) / (m * n);
    return (struct row_place){block * (m * n / MAX_LANES) + row / (height * groups) * height + row % height,
                              (block % side_by_side + row / height % groups * side_by_side) * n};
}

static void lay_out_mfma(const struct isa_inst *instruction, struct matrix_layout *layout) {
    const struct isa_op_info *info = isa_info(instruction);
    unsigned m = info->matrix.m, n = info->matrix.n;
    /* cbsz and abid make a set of blocks share one block's A. */
    unsigned shared = info->matrix.blocks > 1 && info->matrix.c != ISA_F64 ? (1U << instruction->cbsz) - 1 : 0;
    for (unsigned block = 0; block < info->matrix.blocks; block++)
        for (unsigned column = 0; column < n; column += BAND_COLUMNS)
            for (unsigned row = 0; row < m; row++) {
                struct band *band = &layout->bands[layout->band_count];
                struct row_place place = mfma_row(info, block, row);
                unsigned a_block = ((block & ~shared) | (instruction->abid & shared)) % info->matrix.blocks;
                band->a[row % BAND_ROWS] = a_block * m + row;
                band->b = block * n + column;
                band->d[row % BAND_ROWS] = place.plane * MAX_LANES + place.lane + column;
                layout->band_count += row % BAND_ROWS == BAND_ROWS - 1;
            }
}

/* On gfx11, each group of 16 lanes multiplies its own copies of A and B. */
static void lay_out_wmma(const struct isa_inst *instruction, struct matrix_layout *layout) {
    unsigned groups = layout->lanes / BAND_COLUMNS;
    bool has_copies = instruction->target->generation < ISA_GFX12;
    for (unsigned group = 0; group < groups; group++)
        for (unsigned plane = 0; plane < layout->d_planes; plane++) {
            struct band *band = &layout->bands[layout->band_count];
            unsigned first_lane = group * BAND_COLUMNS;
            band->a[plane % BAND_ROWS] =
                has_copies ? first_lane + plane * groups + group : group % 2 * 8 + group / 2 * 4 + plane;
            band->b = has_copies ? first_lane : 0;
            band->d[plane % BAND_ROWS] = plane * layout->lanes + first_lane;
            layout->band_count += plane % BAND_ROWS == BAND_ROWS - 1;
        }
}

void matrix_lay_out(const struct isa_inst *instruction, unsigned a_bits, unsigned b_bits,
                    struct matrix_layout *layout) {
    const struct isa_op_info *info = isa_info(instruction);
    layout->lanes = instruction->wave_size;
    layout->depth = info->matrix.k;
    layout->columns = info->matrix.n < BAND_COLUMNS ? info->matrix.n : BAND_COLUMNS;
    layout->band_count = 0;
    layout->d_planes = info->matrix.m * info->matrix.n * info->matrix.blocks / layout->lanes;
    layout->a_planes = lay_out_input(instruction, a_bits, layout, layout->a_at);
    layout->b_planes = lay_out_input(instruction, b_bits, layout, layout->b_at);
    if (isa_is_cdna(instruction->target))
        lay_out_mfma(instruction, layout);
    else
        lay_out_wmma(instruction, layout);
}
