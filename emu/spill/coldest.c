// Chooses the range that spills: one with no flag, and then with the fewest bytes for the instructions that it adds.
#include "emu/program/liveness.h"
#include "emu/spill/pass.h"

enum {
    MAX_FLAG_SPREAD = 1024, // bytes. An atomic or a poll with wider addresses works on data
    LOOK_AHEAD = 32,        // sites
};

// Roughly, the instructions that are added to an access.
#define SPLIT_COST 4.0  // an edge of the range goes through its tile
#define TEST_COST 0.3   // an edge lies between two of its places, so it is in a run
#define BOUNCE_COST 2.0 // it is in the range, and goes through the bounce area

// Added instructions count as up to MOST_WEIGHT times a range's bytes. HALF_WEIGHT of the kernel's count as half that.
#define MOST_WEIGHT 0.7
#define HALF_WEIGHT 0.06
#define TOP_PREFERRED 1.05 // a gain that the estimate cannot resolve is no reason to move addresses
#define ROUNDING 1e-6      // a bound on the sums' relative error

// For each multiple of CUT_ALIGNMENT.
enum column {
    BYTES,   // these five: summed over the addresses below it
    BOUNCED, // those of the bytes that would go through the bounce area, which takes a full drain besides
    FLAGS,   // each adds 1
    MOVES,   // instructions, if those addresses move
    SPILLS,  // instructions, if they spill
    EDGE,    // instructions, if it is an edge
    COLUMNS,
};

struct sums {
    const struct pass *pass;
    int32_t span; // of the range
    double (*rows)[COLUMNS];
};

// Until the rows are summed, they hold differences; of the first five columns, differences of those.
static void spread(const struct sums *sums, enum column column, int64_t first, int64_t end, double amount) {
    int64_t low = first / CUT_ALIGNMENT + 1, high = (lesser(end, sums->pass->limit) - 1) / CUT_ALIGNMENT + 1;
    high += column != EDGE;
    if (first >= sums->pass->limit || low >= high)
        return;
    amount /= column == EDGE || column == FLAGS ? 1 : (double)(high - low);
    sums->rows[low][column] += amount;
    sums->rows[high][column] -= amount;
}

static bool is_flag(const struct isa_inst *inst, const struct heat *heat) {
    return (isa_is(inst, ISA_ATOMIC) || (heat->may_poll && isa_is(inst, ISA_LOAD))) && !isa_info(inst)->stride &&
           access_bytes(inst) <= MAX_ATOMIC_BYTES && heat->max - heat->min < MAX_FLAG_SPREAD;
}

static bool shares_with_a_later_site(const struct pass *pass, const struct site *site) {
    const struct site *end = pass->sites.items + lesser(pass->sites.count, site - pass->sites.items + LOOK_AHEAD);
    for (const struct site *later = site + 1; later < end && site->base.name; later++)
        if (later->base.name == site->base.name && later->base.shift == site->base.shift)
            return true;
    return false;
}

// See moved.c. The last of the sites that share an address register stands for them all.
static unsigned instructions_to_move(const struct sums *sums, const struct site *site) {
    const struct pass *pass = sums->pass;
    const struct isa_inst *inst = site_inst(pass, site);
    if (site_uses_m0(site))
        return 2;
    if ((inst->offset >= sums->span && !isa_info(inst)->stride) || shares_with_a_later_site(pass, site))
        return 0;
    bool is_read_again = !operands_overlap(inst->addr, inst->dst) &&
                         isa_regs_has(busy_before(pass->program, site->index + 1), operand_reg(inst->addr));
    return 1 + is_read_again;
}

// At each of its places, the site's bytes are spread evenly over its tile.
static void add_site(const struct sums *sums, const struct site *site, const struct heat *heat) {
    const struct isa_inst *inst = site_inst(sums->pass, site);
    int32_t offsets[2];
    unsigned addresses = site_offsets(sums->pass, site, offsets);
    double moves = instructions_to_move(sums, site);
    double runs = heat->runs / heat->place_count;
    double edges = value_width(site->base.value) < sums->pass->limit; // else it is tested wherever they lie
    double spills = (needs_bounce(inst) ? BOUNCE_COST : 0) + (addresses - 1.0) / addresses;
    for (const int32_t *offset = offsets; offset < offsets + addresses; offset++) {
        spread(sums, EDGE, heat->min + *offset, heat->max + *offset + site->bytes, edges * TEST_COST * heat->runs);
        for (const int32_t *place = heat->places; place < heat->places + heat->place_count; place++) {
            int64_t first = *place + *offset, end = first + heat->tile + site->bytes;
            spread(sums, BYTES, first, end, runs * site->bytes);
            spread(sums, BOUNCED, first, end, needs_bounce(inst) ? runs * site->bytes : 0);
            spread(sums, FLAGS, first, end, is_flag(inst, heat));
            spread(sums, MOVES, first, end, moves * runs / addresses);
            spread(sums, SPILLS, first, end, spills * runs);
            spread(sums, EDGE, first, end, edges * SPLIT_COST * runs / addresses);
        }
    }
}

// The caller frees the rows, which are NULL after a refusal.
static struct sums sum_by_address(const struct pass *pass, int32_t span) {
    uint32_t count = pass->limit / CUT_ALIGNMENT + 2;
    struct sums sums = {pass, span, program_allocate(pass->program, count, sizeof *sums.rows)};
    for (size_t i = 0; sums.rows && i < pass->sites.count; i++)
        if (pass->heat[i].place_count)
            add_site(&sums, &pass->sites.items[i], &pass->heat[i]);
    double steps[COLUMNS] = {0}, totals[COLUMNS] = {0};
    for (uint32_t row = 0; sums.rows && row < count; row++) {
        for (enum column column = 0; column < COLUMNS; column++)
            sums.rows[row][column] = totals[column] += steps[column] += sums.rows[row][column];
        sums.rows[row][EDGE] = steps[EDGE];
    }
    return sums;
}

static double within(const struct sums *sums, enum column column, uint32_t first, uint32_t end) {
    return sums->rows[end / CUT_ALIGNMENT][column] - sums->rows[first / CUT_ALIGNMENT][column];
}

static double added_instructions(const struct sums *sums, uint32_t first, uint32_t end) {
    return sums->rows[first / CUT_ALIGNMENT][EDGE] + sums->rows[end / CUT_ALIGNMENT][EDGE] +
           within(sums, SPILLS, first, end) + within(sums, MOVES, end, sums->pass->limit);
}

struct candidate {
    uint32_t start;
    double flags, bytes, cost;
};

// `fewest` are the instructions that the cheapest range adds.
static struct candidate assess(const struct sums *sums, uint32_t start, double fewest) {
    uint32_t end = start + sums->span;
    double bytes = within(sums, BYTES, start, end) + within(sums, BOUNCED, start, end) +
                   ROUNDING * within(sums, BYTES, 0, sums->pass->limit);
    double added = (added_instructions(sums, start, end) - fewest) / sums->pass->instruction_runs;
    return (struct candidate){start, within(sums, FLAGS, start, end), bytes,
                              bytes * (1 + MOST_WEIGHT * added / (added + HALF_WEIGHT))};
}

uint32_t coldest_start(const struct pass *pass, uint32_t span) {
    uint32_t top = pass->limit - span;
    struct sums sums = sum_by_address(pass, (int32_t)span);
    if (!sums.rows)
        return top;
    double fewest = added_instructions(&sums, top, pass->limit);
    for (uint32_t start = 0; start < top; start += CUT_ALIGNMENT) {
        double added = added_instructions(&sums, start, start + span);
        fewest = added < fewest ? added : fewest;
    }
    struct candidate at_top = assess(&sums, top, fewest), best = at_top;
    for (int64_t start = (int64_t)top - CUT_ALIGNMENT; start >= 0; start -= CUT_ALIGNMENT) {
        struct candidate own = assess(&sums, start, fewest);
        bool saves = own.bytes * TOP_PREFERRED < at_top.bytes || own.flags < at_top.flags;
        if (saves && (own.flags < best.flags || (own.flags == best.flags && own.cost < best.cost * (1 - ROUNDING))))
            best = own;
    }
    free(sums.rows);
    return best.start;
}

uint32_t estimate_spilled_share(const struct pass *pass) {
    struct sums sums = sum_by_address(pass, spilled_span(pass));
    double all = sums.rows ? within(&sums, BYTES, 0, pass->limit) : 0;
    double share =
        all > 0 ? within(&sums, BYTES, pass->cut, pass->resume) / all : (double)spilled_span(pass) / pass->limit;
    free(sums.rows);
    return lesser(greater((int64_t)(1000 * share + 0.5), 0), 1000);
}
