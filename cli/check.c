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
    struct text place;  // of the last row
    struct text errors; // as JSON
};

static void print_place(struct check *check, const struct found_kernel *found) {
    struct text place = {0};
    text_printf(&place, "%s", found->path);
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
    }
    putchar('\n');
}

static void check_kernel(void *context, const struct found_kernel *found) {
    struct check *check = context;
    struct verdict verdict;
    struct emu_result result = {0};
    verdict_plan(check->options, found, &verdict);
    if (emu_needs_rewrite(&verdict.recipe))
        verdict.refused = !emu_rewrite(found->object, found->kernel, &verdict.recipe, NULL, &result, &verdict.refusal);
    emu_result_free(&result);
    progress_hide();
    if (check->options->json) {
        printf("%s\n  {", check->kernels ? "," : "");
        verdict_put_json(found, &verdict);
        putchar('}');
    } else {
        print_row(check, found, &verdict);
    }
    check->kernels++;
    check->emulated += emu_needs_rewrite(&verdict.recipe) && !verdict.refused;
    check->refused += verdict.refused;
    check->unsupported += !found->chip;
    if (verdict.spilled && !verdict.refused && verdict.lds > check->most_lds)
        check->most_lds = verdict.lds;
}

static void note_error(void *context, const char *path, const char *cause) {
    struct text *errors = &((struct check *)context)->errors;
    text_printf(errors, "%s{\"file\": ", errors->length ? ", " : "");
    text_json_string(errors, path);
    text_printf(errors, ", \"cause\": ");
    text_json_string(errors, cause);
    text_printf(errors, "}");
}

static void print_summary(const struct check *check) {
    enum { SHOWN_BY_DEFAULT = 160 * 1024 };
    printf("%zu kernel%s: %zu to emulate, %zu refused", check->kernels, check->kernels == 1 ? "" : "s", check->emulated,
           check->refused);
    if (check->unsupported)
        printf(", %zu for unsupported GPUs, which run unchanged", check->unsupported);
    putchar('\n');
    if (check->most_lds > SHOWN_BY_DEFAULT)
        printf("The largest needs ROCSHIM_LDS=%s or more.\n", size_text(align_up(check->most_lds, 1024)).text);
}

int command_check(const struct options *options) {
    if (!options->operands[0])
        return complain("check needs a code object, a bundle, a kpack archive, a library or a folder");
    struct check check = {.options = options};
    struct walk walk = {options, check_kernel, note_error, .context = &check};
    if (options->json)
        printf("{\"kernels\": [");
    walk_inputs(&walk);
    if (options->json)
        printf("\n], \"emulated\": %zu, \"refused\": %zu, \"errors\": [%s]}\n", check.emulated, check.refused,
               check.errors.data ? check.errors.data : "");
    else if (check.kernels)
        print_summary(&check);
    text_free(&check.place);
    text_free(&check.errors);
    return walk.failures ? EXIT_TROUBLE : check.refused ? EXIT_REFUSED : EXIT_SUCCESS;
}
