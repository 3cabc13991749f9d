#include "cli/verdict.h"

#include <inttypes.h>
#include <stdio.h>

void verdict_plan(const struct options *options, const struct found_kernel *found, struct verdict *verdict) {
    const struct isa_target *target = found->chip;
    *verdict = (struct verdict){.lds = found->kernel->static_lds + found->dynamic_lds};
    if (!target)
        return;
    if (verdict->lds > MOST_LDS) {
        verdict->refused = true;
        snprintf(verdict->refusal.cause, sizeof verdict->refusal.cause,
                 "it needs more than 1M of LDS, the most that the shim provides");
        return;
    }
    struct emu_request *request = &verdict->request;
    struct emu_chip chip = {target->name, target->lds_bytes, target->compute_units, target->dies};
    uint32_t resident = options->resident == UNSET ? target->lds_bytes : options->resident;
    verdict->spill = emu_spill_plan(&chip, found->kernel, verdict->lds, resident, &request->spill);
    verdict->spilled = verdict->spill ? verdict->lds - request->spill.cut : 0;
    verdict->atomics = request->atomics =
        emu_drops_atomics(target->name) && emu_droppable_atomics(found->object, found->kernel);
    verdict->tf32 = found->retargeted;
    request->spill.pool_address = options->pool_address == UNSET ? 0 : options->pool_address;
    request->loaded_base = options->load_address == UNSET ? 0 : options->load_address;
}

void verdict_describe(const struct verdict *verdict, struct text *text) {
    if (verdict->spill)
        text_printf(text, "spill %s", size_text(verdict->spilled).text);
    if (verdict->atomics)
        text_printf(text, "%satomics", verdict->spill ? ", " : "");
    if (verdict->tf32)
        text_printf(text, "%stf32", verdict->spill || verdict->atomics ? ", " : "");
    if (!verdict_needs_rewrite(verdict))
        text_printf(text, verdict->refused ? "too much" : "nothing");
}

static void put_refusal(const struct emu_refusal *refusal) {
    printf("{\"cause\": ");
    put_json(refusal->cause);
    if (refusal->has_offset) {
        printf(", \"offset\": %" PRId64 ", \"instruction\": ", refusal->offset);
        put_json(refusal->instruction);
    }
    printf("}");
}

void verdict_put_json(const struct found_kernel *found, const struct verdict *verdict) {
    printf("\"file\": ");
    put_json(found->path);
    printf(", \"archive\": ");
    put_json(found->archive);
    printf(", \"entry\": ");
    put_json(found->entry);
    printf(", \"target\": ");
    put_json(found->target);
    printf(", \"supported\": %s, \"kernel\": ", found->chip ? "true" : "false");
    put_json(found->kernel->name);
    printf(", \"static_lds\": %" PRIu32 ", \"dynamic_lds\": %" PRIu64 ", \"spilled_bytes\": %" PRIu64
           ", \"emulations\": [",
           found->kernel->static_lds, found->dynamic_lds, verdict->spilled);
    const char *names[] = {verdict->spill ? "spill" : NULL, verdict->atomics ? "atomics" : NULL,
                           verdict->tf32 ? "tf32" : NULL};
    for (unsigned index = 0, printed = 0; index < 3; index++)
        if (names[index])
            printf("%s\"%s\"", printed++ ? ", " : "", names[index]);
    printf("], \"refusal\": ");
    if (verdict->refused)
        put_refusal(&verdict->refusal);
    else
        printf("null");
}
