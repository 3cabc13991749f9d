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
static int write_image(FILE *file, const struct emu_result *result) {
    if (!file)
        return errno;
    int error = fwrite(result->image, result->size, 1, file) == 1 ? 0 : errno;
    return fclose(file) ? errno : error;
}

// A failed write leaves an earlier file whole, and no part of a new one. A link, a device or a pipe is written in
// place, and so is a file whose folder admits no draft.
static int replace_file(const char *path, const struct emu_result *result) {
    char draft[PATH_MAX + 32];
    struct stat old;
    bool exists = !lstat(path, &old);
    snprintf(draft, sizeof draft, "%s.%d.draft", path, getpid());
    FILE *file = !exists || (S_ISREG(old.st_mode) && !access(path, W_OK)) ? fopen(draft, "wbx") : NULL;
    if (!file)
        return write_image(fopen(path, "wb"), result);
    if (exists)
        fchmod(fileno(file), old.st_mode & ACCESSPERMS);
    int error = write_image(file, result);
    if (!error && rename(draft, path))
        error = errno;
    if (error)
        unlink(draft);
    return error;
}

static int write_result(const struct job *job, const struct found_kernel *found, const struct emu_result *result) {
    if (is_same_file(job->output, found->path) || (found->archive && is_same_file(job->output, found->archive)))
        return complain("%s is the input; choose another --output", job->output);
    signal(SIGXFSZ, SIG_IGN);
    int error = replace_file(job->output, result);
    return error ? complain("cannot write %s: %s", job->output, strerror(error)) : EXIT_SUCCESS;
}

static void print_json(const struct job *job, const struct verdict *verdict, const struct emu_result *result,
                       const struct listing listings[2]) {
    const struct emu_spill *spill = &verdict->request.spill;
    printf(", \"output\": ");
    put_json(job->output);
    printf(", \"instructions_before\": %u, \"instructions_after\": %u, \"launch_lds\": %" PRIu64
           ", \"added_scratch\": %u, \"pool_bytes\": %" PRIu64 ",\n\"before\": ",
           result->instructions_before, result->instructions_after,
           verdict->spill ? spill->real_lds + result->added_lds : verdict->lds, result->added_private_size,
           spill->pool.bytes);
    listing_put_json(&listings[0]);
    printf(",\n\"after\": ");
    listing_put_json(&listings[1]);
}

static void print_summary(const struct job *job, const struct found_kernel *found, const struct verdict *verdict,
                          const struct emu_result *result) {
    const struct emu_spill *spill = &verdict->request.spill;
    char storage[64];
    struct text needs = text_in(storage, sizeof storage);
    verdict_describe(verdict, &needs);
    printf("kernel        ");
    put_escaped(found->kernel->name);
    printf("\ntarget        %s\nneeds         %s\n", found->chip->name, needs.data);
    printf("instructions  %u before, %u after\n", result->instructions_before, result->instructions_after);
    if (verdict->spill)
        printf("LDS           %s before, %s after, with a pool of %s at 0x%" PRIx64 "\n", size_text(verdict->lds).text,
               size_text(spill->real_lds + result->added_lds).text, size_text(align_up(spill->pool.bytes, 1024)).text,
               spill->pool_address);
    if (result->added_private_size)
        printf("scratch       %u more bytes per work-item\n", result->added_private_size);
    printf("written to    ");
    put_escaped(job->output);
    putchar('\n');
}

static bool rewrite(const struct found_kernel *found, struct verdict *verdict, struct emu_result *result,
                    struct listing listings[2]) {
    struct program original = {0};
    bool read = program_read(&original, found->object, found->kernel, verdict->request.loaded_base, &verdict->refusal);
    if (read)
        listing_take(&original, &listings[0]);
    program_free(&original);
    verdict->request.inspect = listing_take;
    verdict->request.inspect_context = &listings[1];
    return read && emu_rewrite(found->object, found->kernel, &verdict->request, result, &verdict->refusal);
}

static int report(const struct job *job, const struct found_kernel *found, const struct verdict *verdict,
                  const struct emu_result *result, const struct listing listings[2]) {
    char refusal[EMU_REFUSAL_TEXT_BYTES];
    if (job->options->json) {
        putchar('{');
        verdict_put_json(found, verdict);
        if (!verdict->refused)
            print_json(job, verdict, result, listings);
        puts("}");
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
    struct listing listings[2] = {0};
    verdict_plan(job->options, found, &verdict);
    verdict.refused = verdict.refused || !rewrite(found, &verdict, &result, listings);
    progress_hide();
    if (listings[0].failed || listings[1].failed)
        job->status = complain("out of memory");
    else if (verdict.refused || !(job->status = write_result(job, found, &result)))
        job->status = report(job, found, &verdict, &result, listings);
    listing_free(&listings[0]);
    listing_free(&listings[1]);
    free(result.image);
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
    struct job job = {.options = options};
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
