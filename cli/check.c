// `rocshim check`: rewrites each kernel that needs it, throws the result away, and tells what happened.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/progress.h"
#include "cli/verdict.h"
#include "emu/array.h"

struct check {
    const struct options *options;
    size_t kernels, emulated, refused, unsupported;
    uint64_t most_lds;
    struct text place;        // of the last row
    struct json json, errors; // the errors follow the kernels, so they are kept until those end
};

static void print_place(struct check *check, const struct found_kernel *found) {
    struct text place = {0};
    text_printf(&place, "%s", found->path);
    if (found->member)
        text_printf(&place, "(%s)", found->member);
    if (found->archive && strcmp(found->archive, found->path) != 0)
        text_printf(&place, ", in %s", found->archive);
    else if (found->archive)
        text_printf(&place, ", for %s", found->entry);
    if (place.data && (!check->place.data || strcmp(check->place.data, place.data) != 0)) {
        put_escaped(place.data);
        puts(":");
    }
    text_free(&check->place);
    check->place = place;
}

static void print_row(struct check *check, const struct found_kernel *found, const struct verdict *verdict) {
    static const char format[] = "  %-16s%7s  %-22s";
    if (!check->kernels) {
        printf(format, "TARGET", "LDS", "NEEDS");
        puts("KERNEL");
    }
    print_place(check, found);
    char needs_storage[64], target_storage[64], refusal[EMU_REFUSAL_TEXT_BYTES];
    struct text needs = text_in(needs_storage, sizeof needs_storage),
                target = text_in(target_storage, sizeof target_storage);
    verdict_describe(verdict, &needs);
    text_escape(&target, found->target);
    printf(format, target.data, size_text(verdict->lds).text, found->chip ? needs.data : "(unsupported GPU)");
    put_escaped(found->kernel->name);
    if (verdict->refused) {
        struct emu_refusal unnamed = verdict->refusal;
        unnamed.kernel[0] = '\0';
        emu_refusal_text(&unnamed, refusal, sizeof refusal);
        printf("\n    refused: ");
        put_escaped(refusal);
    } else if (verdict->spilled) {
        printf("\n    an estimated %u%% of its LDS traffic spills: addresses %u to %u",
               emu_percent(verdict->spilled_share), verdict->spilled_from, verdict->spilled_to);
    }
    putchar('\n');
}

static void check_kernel(void *context, const struct found_kernel *found) {
    struct check *check = context;
    struct verdict verdict;
    struct emu_result result = {0};
    verdict_plan(check->options, found, &verdict);
    if (!verdict.refused && emu_needs_rewrite(&verdict.recipe))
        verdict.refused = !emu_rewrite(found->object, found->kernel, &verdict.recipe, NULL, &result, &verdict.refusal);
    verdict_take_result(&verdict, &result);
    emu_result_free(&result);
    progress_hide();
    if (check->options->json) {
        json_open_object(&check->json, NULL);
        verdict_put_json(&check->json, found, &verdict);
        json_close(&check->json);
        json_print(&check->json);
    } else {
        print_row(check, found, &verdict);
    }
    check->kernels++;
    check->emulated += (found->retargeted || emu_needs_rewrite(&verdict.recipe)) && !verdict.refused;
    check->refused += verdict.refused;
    check->unsupported += !found->chip;
    uint64_t fixed = found->kernel->static_lds, larger_part = fixed > found->dynamic_lds ? fixed : found->dynamic_lds;
    if (verdict.spilled && !verdict.refused && larger_part > check->most_lds)
        check->most_lds = larger_part;
}

static void note_error(void *context, const char *path, const char *cause) {
    struct json *errors = &((struct check *)context)->errors;
    json_open_object(errors, NULL);
    json_put_string(errors, "file", path);
    json_put_string(errors, "cause", cause);
    json_close(errors);
}

static void end_json(struct check *check) {
    struct json *json = &check->json;
    const struct text *errors = &check->errors.text;
    json_close(json);
    json_put_number(json, "emulated", check->emulated);
    json_put_number(json, "refused", check->refused);
    json_close(&check->errors);
    json->text.truncated |= errors->truncated;
    json_put_spelt(json, "errors", "%.*s", (int)errors->length - 1, errors->data); // without its newline
    json_close(json);
    json_print(json);
}

static void print_summary(const struct check *check, size_t failures) {
    printf("%zu kernel%s: %zu to emulate, %zu refused", check->kernels, check->kernels == 1 ? "" : "s", check->emulated,
           check->refused);
    if (check->unsupported)
        printf(", %zu for unsupported GPUs, which run unchanged", check->unsupported);
    if (failures)
        printf("; %zu more input%s could not be read", failures, failures == 1 ? "" : "s");
    putchar('\n');
    if (check->most_lds > USUAL_LDS)
        printf("The largest needs ROCSHIM_LDS=%s or more.\n", size_text(align_up(check->most_lds, 1024)).text);
}

int command_check(const struct options *options) {
    if (!options->operands[0])
        return complain("check needs a code object, a bundle, an archive, a library or a folder");
    struct check check = {.options = options, .json.lined_depth = 2};
    struct walk walk = {options, check_kernel, note_error, .context = &check};
    json_open_object(&check.json, NULL);
    json_open_array(&check.json, "kernels");
    json_open_array(&check.errors, NULL);
    walk_inputs(&walk);
    if (options->json)
        end_json(&check);
    else if (check.kernels)
        print_summary(&check, walk.failures);
    text_free(&check.place);
    text_free(&check.json.text);
    text_free(&check.errors.text);
    return walk.failures ? EXIT_TROUBLE : check.refused ? EXIT_REFUSED : EXIT_SUCCESS;
}
