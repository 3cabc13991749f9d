// `rocshim rewrite`: writes one rewritten kernel to a file, and shows what changed.
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/listing.h"
#include "cli/progress.h"
#include "cli/verdict.h"

enum { MOST_NAMED = 4 };

struct job {
    const struct options *options;
    uint64_t addresses[EMU_SYMBOLS];
    char output[PATH_MAX];
    struct text choices;
    unsigned named;
    int status;
};

static void name_choice(void *context, const struct found_kernel *found) {
    struct job *job = context;
    if (job->named++ < MOST_NAMED)
        text_printf(&job->choices, "%s%.200s for %s", job->named > 1 ? ", " : "", found->kernel->name, found->target);
}

// These return 0 or an error number. This one closes the file.
static int write_image(FILE *file, struct span image) {
    if (!file)
        return errno;
    int error = fwrite(image.bytes, image.size, 1, file) == 1 ? 0 : errno;
    return fclose(file) ? errno : error;
}

// A failed write leaves an earlier file whole, behind a link too, and no part of a new one. A device or a pipe is
// written in place.
static int replace_file(const char *named, struct span image) {
    char resolved[PATH_MAX], draft[PATH_MAX + 32];
    const char *path = realpath(named, resolved) ? resolved : named, *slash = strrchr(path, '/');
    struct stat old;
    bool exists = !lstat(path, &old);
    if (exists && (!S_ISREG(old.st_mode) || access(path, W_OK)))
        return write_image(fopen(path, "wb"), image);
    snprintf(draft, sizeof draft, "%.*srocshim-%d.draft", slash ? (int)(slash + 1 - path) : 0, path, getpid());
    FILE *file = fopen(draft, "wbx");
    if (!file)
        return errno;
    if (exists)
        fchmod(fileno(file), old.st_mode & ACCESSPERMS);
    int error = write_image(file, image);
    if (!error && rename(draft, path))
        error = errno;
    if (error)
        unlink(draft);
    return error;
}

static int write_result(const struct job *job, const struct found_kernel *found, const struct emu_result *result) {
    const char *inputs[] = {found->path, found->archive, found->metadata};
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        if (inputs[index] && is_same_file(job->output, inputs[index]))
            return complain("%s is the input; choose another --output", job->output);
    signal(SIGXFSZ, SIG_IGN);
    void *placed = emu_place(result, job->addresses);
    int error = placed ? replace_file(job->output, (struct span){placed, result->size}) : ENOMEM;
    free(placed);
    return error ? complain("cannot write %s: %s", job->output, strerror(error)) : EXIT_SUCCESS;
}

static void put_result(struct json *json, const struct job *job, const struct verdict *verdict,
                       const struct emu_result *result, const struct listing listings[2]) {
    const struct emu_spill *spill = &verdict->recipe.spill;
    json_put_string(json, "output", job->output);
    json_put_number(json, "instructions_before", result->instructions_before);
    json_put_number(json, "instructions_after", result->instructions_after);
    json_put_number(json, "launch_lds", spill->lds_size ? spill->real_lds + result->added_lds : verdict->lds);
    json_put_number(json, "added_scratch", result->added_private_size);
    json_put_number(json, "pool_bytes", spill->pool.bytes);
    json_put_bool(json, "packet_copy", result->needs_packet_copy);
    listing_put_json(json, "before", &listings[0]);
    listing_put_json(json, "after", &listings[1]);
}

static void print_summary(const struct job *job, const struct found_kernel *found, const struct verdict *verdict,
                          const struct emu_result *result) {
    const struct emu_spill *spill = &verdict->recipe.spill;
    char storage[64];
    struct text needs = text_in(storage, sizeof storage);
    verdict_describe(verdict, &needs);
    printf("kernel        ");
    put_escaped(found->kernel->name);
    printf("\ntarget        %s\nneeds         %s\n", found->chip->name, needs.data);
    printf("instructions  %u before, %u after\n", result->instructions_before, result->instructions_after);
    if (spill->lds_size)
        printf("LDS           %s before, %s after, with a pool of %s at 0x%" PRIx64 "\n", size_text(verdict->lds).text,
               size_text(spill->real_lds + result->added_lds).text, size_text(align_up(spill->pool.bytes, 1024)).text,
               job->addresses[EMU_POOL]);
    if (spill->lds_size)
        printf("spilled       addresses %u to %u, with an estimated %u%% of the LDS traffic\n", result->spilled_from,
               result->spilled_to, emu_percent(result->spilled_share));
    if (result->added_private_size)
        printf("scratch       %u more bytes per work-item\n", result->added_private_size);
    if (result->needs_packet_copy)
        printf("arguments     kernarg_address must lead to a copy of the unedited packet\n");
    printf("written to    ");
    put_escaped(job->output);
    putchar('\n');
}

static void take_listings(struct program *program, enum emu_pass_id after, void *listings) {
    if (after == EMU_PASS_READ || after == EMU_PASSES - 1)
        listing_take(program, (struct listing *)listings + (after != EMU_PASS_READ));
}

static int report(const struct job *job, const struct found_kernel *found, const struct verdict *verdict,
                  const struct emu_result *result, const struct listing listings[2]) {
    char refusal[EMU_REFUSAL_TEXT_BYTES];
    if (job->options->json) {
        struct json json = {.lined_depth = 2};
        json_open_object(&json, NULL);
        verdict_put_json(&json, found, verdict);
        if (!verdict->refused)
            put_result(&json, job, verdict, result, listings);
        json_close(&json);
        json_print(&json);
    } else if (verdict->refused) {
        emu_refusal_text(&verdict->refusal, refusal, sizeof refusal);
        complain("refused: %s", refusal);
    } else if (listing_put_changes(&listings[0], &listings[1])) {
        print_summary(job, found, verdict, result);
    } else {
        return complain("out of memory");
    }
    return verdict->refused ? EXIT_REFUSED : EXIT_SUCCESS;
}

static void rewrite_kernel(void *context, const struct found_kernel *found) {
    struct job *job = context;
    struct verdict verdict;
    struct emu_result result = {0};
    struct listing listings[2] = {{.addresses = job->addresses}, {.addresses = job->addresses}};
    struct emu_inspector inspector = {take_listings, listings};
    verdict_plan(job->options, found, &verdict);
    job->addresses[EMU_SLOTS] = job->addresses[EMU_POOL] + verdict.recipe.spill.pool.header_bytes;
    verdict.refused = verdict.refused || !emu_rewrite(found->object, found->kernel, &verdict.recipe, &inspector,
                                                      &result, &verdict.refusal);
    verdict_take_result(&verdict, &result);
    progress_hide();
    if (listings[0].failed || listings[1].failed)
        job->status = complain("out of memory");
    else if (verdict.refused || !(job->status = write_result(job, found, &result)))
        job->status = report(job, found, &verdict, &result, listings);
    listing_free(&listings[0]);
    listing_free(&listings[1]);
    emu_result_free(&result);
}

static bool choose_output(struct job *job) {
    const char *input = job->options->operands[0], *slash = strrchr(input, '/');
    const char *name = slash && slash[1] ? slash + 1 : slash ? "kernel" : input, *dot = strrchr(name, '.');
    struct text output = text_in(job->output, sizeof job->output);
    if (job->options->output)
        text_printf(&output, "%s", job->options->output);
    else
        text_printf(&output, "%.*s.rewritten.hsaco", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
    return !output.truncated;
}

int command_rewrite(const struct options *options) {
    if (!options->operands[0] || options->operands[1])
        return complain("rewrite takes one file");
    struct job job = {.options = options,
                      .addresses = {[EMU_ORIGINAL] = options->load_address == UNSET ? 0 : options->load_address,
                                    [EMU_POOL] = options->pool_address == UNSET ? 0 : options->pool_address}};
    if (!choose_output(&job))
        return complain("the output's path is too long");
    struct walk counting = {options, name_choice, .context = &job},
                rewriting = {options, rewrite_kernel, .context = &job};
    walk_inputs(&counting);
    if (counting.failures)
        job.status = EXIT_TROUBLE;
    else if (counting.kernels > 1)
        job.status =
            complain("%s holds %zu such kernels (%s%s); choose one with --kernel and --target", options->operands[0],
                     counting.kernels, job.choices.data, counting.kernels > MOST_NAMED ? ", ..." : "");
    else
        walk_inputs(&rewriting);
    text_free(&job.choices);
    return rewriting.failures ? EXIT_TROUBLE : job.status;
}
