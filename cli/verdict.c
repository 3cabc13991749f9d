#include "cli/verdict.h"

#include <inttypes.h>

void verdict_plan(const struct options *options, const struct found_kernel *found, struct verdict *verdict) {
    const struct isa_target *target = found->chip;
    *verdict = (struct verdict){.lds = found->kernel->static_lds + found->dynamic_lds};
    if (!target)
        return;
    struct emu_chip chip = {target->name, target->lds_bytes, target->compute_units, target->dies};
    struct emu_launch launch = {.lds_size = verdict->lds,
                                .atomics_at_risk = emu_drops_atomics(target->name) &&
                                                   emu_droppable_atomics(found->object, found->kernel),
                                .needs_mending = emu_needs_mending(found->object, found->kernel)};
    struct emu_settings settings = {.may_spill = true,
                                    .resident = options->resident == UNSET ? UINT32_MAX : options->resident,
                                    .spill_from = EMU_COLDEST};
    verdict->refused =
        !emu_plan(found->object, found->kernel, &chip, &launch, &settings, &verdict->recipe, &verdict->refusal) ||
        (found->retargeted &&
         !emu_workgroup_fits(found->object, found->kernel, found->kernel->max_workgroup_size, &verdict->refusal));
    verdict->names_sibling = found->retargeted && !emu_emulates(&verdict->recipe, EMU_PASS_TF32);
    verdict->spilled = verdict->recipe.spill.lds_size ? verdict->lds - verdict->recipe.spill.cut : 0;
}

void verdict_take_result(struct verdict *verdict, const struct emu_result *result) {
    verdict->spilled_from = result->spilled_from;
    verdict->spilled_to = result->spilled_to;
    verdict->spilled_share = result->spilled_share;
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
    if (verdict->names_sibling)
        text_printf(text, "%ssibling", listed++ ? ", " : "");
    if (!listed)
        text_printf(text, verdict->refused ? "too much" : "nothing");
}

static void put_refusal(struct json *json, const struct emu_refusal *refusal) {
    json_open_object(json, "refusal");
    json_put_string(json, "cause", refusal->cause);
    if (refusal->has_offset) {
        json_put_spelt(json, "offset", "%" PRId64, refusal->offset);
        json_put_string(json, "instruction", refusal->instruction);
    }
    json_close(json);
}

static void put_spill(struct json *json, const struct verdict *verdict) {
    if (!verdict->spilled || verdict->refused) {
        json_put_string(json, "spill", NULL);
        return;
    }
    json_open_object(json, "spill");
    json_put_number(json, "from", verdict->spilled_from);
    json_put_number(json, "to", verdict->spilled_to);
    json_put_spelt(json, "estimated_share", "%u.%03u", verdict->spilled_share / 1000, verdict->spilled_share % 1000);
    json_close(json);
}

void verdict_put_json(struct json *json, const struct found_kernel *found, const struct verdict *verdict) {
    json_put_string(json, "file", found->path);
    json_put_string(json, "member", found->member);
    json_put_string(json, "archive", found->archive);
    json_put_string(json, "entry", found->entry);
    json_put_string(json, "target", found->target);
    json_put_bool(json, "supported", found->chip);
    json_put_string(json, "kernel", found->kernel->name);
    json_put_number(json, "static_lds", found->kernel->static_lds);
    json_put_number(json, "dynamic_lds", found->dynamic_lds);
    json_put_number(json, "spilled_bytes", verdict->spilled);
    put_spill(json, verdict);
    json_open_array(json, "emulations");
    for (unsigned pass = EMU_PASSES; pass--;)
        if (emu_emulates(&verdict->recipe, pass))
            json_put_string(json, NULL, emu_passes[pass].name);
    if (verdict->names_sibling)
        json_put_string(json, NULL, "sibling");
    json_close(json);
    if (verdict->refused)
        put_refusal(json, &verdict->refusal);
    else
        json_put_string(json, "refusal", NULL);
}
