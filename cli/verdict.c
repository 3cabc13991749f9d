#include "cli/verdict.h"

#include <inttypes.h>
#include <stdio.h>

void verdict_plan(const struct options *options, const struct found_kernel *found, struct verdict *verdict) {
    const struct isa_target *target = found->chip;
    *verdict = (struct verdict){.lds = found->kernel->static_lds + found->dynamic_lds};
    if (!target)
        return;
    struct emu_chip chip = {target->name, target->lds_bytes, target->compute_units, target->dies};
    struct emu_launch launch = {.lds_size = verdict->lds,
                                .atomics_at_risk = emu_drops_atomics(target->name) &&
                                                   emu_droppable_atomics(found->object, found->kernel)};
    struct emu_settings settings = {.may_spill = true,
                                    .resident = options->resident == UNSET ? UINT32_MAX : options->resident};
    verdict->refused =
        !emu_plan(found->object, found->kernel, &chip, &launch, &settings, &verdict->recipe, &verdict->refusal);
    verdict->spilled = verdict->recipe.spill.lds_size ? verdict->lds - verdict->recipe.spill.cut : 0;
}

void verdict_describe(const struct verdict *verdict, struct text *text) {
    unsigned listed = 0;
    for (enum emu_pass_id pass = EMU_PASSES; pass--;) {
        if (!emu_emulates(&verdict->recipe, pass))
            continue;
        text_printf(text, "%s%s", listed++ ? ", " : "", emu_passes[pass].name);
        if (pass == EMU_PASS_SPILL)
            text_printf(text, " %s", size_text(verdict->spilled).text);
    }
    if (!listed)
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
    for (unsigned pass = EMU_PASSES, printed = 0; pass--;)
        if (emu_emulates(&verdict->recipe, pass))
            printf("%s\"%s\"", printed++ ? ", " : "", emu_passes[pass].name);
    printf("], \"refusal\": ");
    if (verdict->refused)
        put_refusal(&verdict->refusal);
    else
        printf("null");
}
