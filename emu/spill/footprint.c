// Compares the bytes that sites may reach, piece by piece.
#include "emu/spill/footprint.h"

#include "emu/program/register_sets.h"

enum { MAX_POLL_LENGTH = 32 }; // instructions from a load to the test of its value

struct bytes {
    int64_t first, end;
};

// Returns how many addresses the site has.
static unsigned bytes_of(const struct pass *pass, const struct site *site, struct bytes bytes[2]) {
    int32_t offsets[2];
    unsigned count = site_offsets(pass, site, offsets);
    for (unsigned i = 0; i < count; i++)
        bytes[i] = (struct bytes){greater((int64_t)site->base.value.min + offsets[i], 0),
                                  lesser((int64_t)site->base.value.max + offsets[i] + site->bytes, pass->limit)};
    return count;
}

// Whether the load's value soon reaches a lane mask or a scalar, by which a wave may branch on it.
static bool is_tested(const struct program *program, uint32_t load) {
    const struct block *block = &program->blocks[program->instructions[load].block];
    struct isa_regs unused, carriers;
    isa_registers(&program->instructions[load].isa, &unused, &carriers);
    for (uint32_t index = load + 1; index < lesser(block->first + block->count, load + MAX_POLL_LENGTH); index++) {
        const struct isa_inst *inst = &program->instructions[index].isa;
        if (isa_info(inst)->op_class != ISA_CLASS_VALU)
            continue;
        struct isa_regs reads, writes;
        isa_registers(inst, &reads, &writes);
        bool carries = regs_meet(&reads, &carriers);
        if (carries && (isa_info(inst)->compares || (inst->dst.dwords && !isa_is_vector(&inst->dst))))
            return true;
        if (carries)
            regs_unite_vectors(&carriers, &writes);
        else
            regs_subtract(&carriers, &writes);
    }
    return false;
}

// LLVM has no atomic access of more than 8 bytes, and merges none into a two-address form.
static unsigned uses_of(const struct pass *pass, const struct site *site) {
    const struct isa_inst *inst = site_inst(pass, site);
    const struct isa_op_info *info = isa_info(inst);
    bool is_narrow = site->bytes <= MAX_ATOMIC_BYTES && !info->stride && site->kind != SITE_TRANSPOSE;
    if (site->kind == SITE_DIRECT)
        return 1 << WRITES;
    if (isa_is(inst, ISA_LOAD))
        return is_narrow ? 1 << ATOMIC_READS : is_tested(pass->program, site->index) << POLLS;
    if (isa_is(inst, ISA_STORE))
        return 1 << WRITES | is_narrow << ATOMIC_WRITES;
    bool is_sum = inst->op == OP_ds_add_u32 || inst->op == OP_ds_sub_u32;
    return 1 << WRITES | (is_sum ? 1 << SUMS : 1 << ATOMIC_READS | 1 << ATOMIC_WRITES);
}

static int compare_starts(const void *one, const void *other) {
    return (*(const uint32_t *)one > *(const uint32_t *)other) - (*(const uint32_t *)one < *(const uint32_t *)other);
}

// The two ends of each row of like writes that overlap, so that a read next to a buffer is not taken for one within it.
// Returns how many cuts there are, the first of which is 0.
static uint32_t cut_at_writes(const struct pass *pass, uint32_t *cuts) {
    uint32_t count = 1;
    unsigned row_uses = 0;
    for (const struct site *site = pass->sites.items; site < pass->sites.items + pass->sites.count; site++) {
        struct bytes bytes[2];
        unsigned uses = site->uses, addresses = uses & 1 << WRITES ? bytes_of(pass, site, bytes) : 0;
        for (unsigned i = 0; i < addresses; i++) {
            if (bytes[i].first >= bytes[i].end)
                continue;
            bool in_row = uses == row_uses && bytes[i].first < cuts[count - 1] && cuts[count - 2] < bytes[i].end;
            count += in_row ? 0 : 2;
            cuts[count - 2] = in_row ? lesser(cuts[count - 2], bytes[i].first) : bytes[i].first;
            cuts[count - 1] = greater(cuts[count - 1], bytes[i].end);
            row_uses = uses;
        }
        row_uses = addresses ? row_uses : 0;
    }
    return count;
}

void divide_lds(const struct pass *pass, struct pieces *pieces) {
    for (struct site *site = pass->sites.items; site < pass->sites.items + pass->sites.count; site++)
        site->uses = uses_of(pass, site);
    uint32_t *cuts = program_allocate(pass->program, 4 * pass->sites.count + 1, sizeof *cuts), distinct = 1;
    if (!cuts)
        return;
    uint32_t count = cut_at_writes(pass, cuts);
    qsort(cuts, count, sizeof *cuts, compare_starts);
    for (uint32_t i = 1; i < count; i++)
        if (cuts[i] != cuts[distinct - 1] && cuts[i] < pass->limit)
            cuts[distinct++] = cuts[i];
    pieces->count = lesser(distinct, PIECES);
    for (uint32_t piece = pieces->count, end = pass->limit; piece-- > 0; end = pieces->starts[piece]) {
        pieces->starts[piece] = cuts[(uint64_t)piece * distinct / pieces->count];
        enum side side = side_of_access(pass, value_between(pieces->starts[piece], end - 1), 0, 1);
        pieces->on_side[SIDE_LOW][piece / 64] |= (uint64_t)(side != SIDE_HIGH) << piece % 64;
        pieces->on_side[SIDE_HIGH][piece / 64] |= (uint64_t)(side != SIDE_LOW) << piece % 64;
    }
    free(cuts);
}

static void find_pieces(const struct pass *pass, const struct pieces *pieces, const struct site *site,
                        uint64_t reached[PIECES / 64]) {
    struct bytes addresses[2];
    for (const struct bytes *bytes = addresses + bytes_of(pass, site, addresses); bytes-- > addresses;) {
        unsigned piece = 0;
        for (unsigned step = PIECES / 2; step; step /= 2)
            if (piece + step < pieces->count && pieces->starts[piece + step] <= bytes->first)
                piece += step;
        for (; bytes->first < bytes->end && piece < pieces->count && pieces->starts[piece] < bytes->end; piece++)
            reached[piece / 64] |= UINT64_C(1) << piece % 64;
    }
}

struct footprint footprint_of(const struct pass *pass, const struct pieces *pieces, const struct site *site) {
    struct footprint footprint = {0};
    uint64_t reached[PIECES / 64] = {0};
    if (site->uses)
        find_pieces(pass, pieces, site, reached);
    for (enum use use = 0; use < USES; use++)
        if (site->uses >> use & 1)
            memcpy(footprint.pieces[use], reached, sizeof reached);
    return footprint;
}

bool footprint_add(struct footprint *to, const struct footprint *more) {
    uint64_t news = more->roles & ~to->roles;
    for (enum use use = 0; use < USES; use++)
        for (unsigned word = 0; word < PIECES / 64; word++) {
            news |= more->pieces[use][word] & ~to->pieces[use][word];
            to->pieces[use][word] |= more->pieces[use][word];
        }
    to->roles |= more->roles;
    return news;
}

bool writes_meet(const struct footprint *one, const struct footprint *other) {
    uint64_t common = 0;
    for (unsigned word = 0; word < PIECES / 64; word++)
        common |= one->pieces[WRITES][word] & other->pieces[WRITES][word];
    return common;
}

enum order order_in(const struct pass *pass, const struct pieces *pieces, const struct site *site, enum side side,
                    const struct footprint *phase) {
    // The uses with which each one makes a signal. Sums commute, so among themselves they show no order.
    static const unsigned partners[USES] = {
        [WRITES] = 1 << POLLS,
        [ATOMIC_READS] = 1 << ATOMIC_WRITES | 1 << SUMS,
        [ATOMIC_WRITES] = 1 << ATOMIC_READS | 1 << SUMS,
        [SUMS] = 1 << ATOMIC_READS | 1 << ATOMIC_WRITES,
        [POLLS] = 1 << WRITES,
    };
    uint64_t reached[PIECES / 64] = {0};
    find_pieces(pass, pieces, site, reached);
    unsigned met = 0, wanted = 0;
    for (enum use use = 0; use < USES; use++) {
        wanted |= site->uses >> use & 1 ? partners[use] : 0;
        for (unsigned word = 0; word < PIECES / 64; word++)
            met |= ((reached[word] & pieces->on_side[side][word] & phase->pieces[use][word]) != 0) << use;
    }
    return met & wanted ? ORDER_SIGNAL : met & 1 << WRITES ? ORDER_BY_FENCES : ORDER_NONE;
}
