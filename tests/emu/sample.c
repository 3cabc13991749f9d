// Assembles samples with clang, and prints programs.
#include "tests/emu/sample.h"

#include <sys/mman.h>
#include <unistd.h>

#include "emu/object/object.h"

#define OR(value, fallback) ((value) ? (value) : (fallback))

static const uint64_t addresses[EMU_SYMBOLS] = {
    [EMU_ORIGINAL] = SAMPLE_BASE, [EMU_POOL] = SAMPLE_POOL, [EMU_SLOTS] = SAMPLE_POOL + 0x3100};

const struct emu_kernel *kernel_named(const struct emu_object *object, const char *name) {
    return (const struct emu_kernel *)object_kernel_named(object, (struct span){(const uint8_t *)name, strlen(name)});
}

struct span command_output(const char *command, struct span input) {
    int file = memfd_create("input", 0);
    cr_assert_eq(write(file, input.bytes, input.size), input.size);
    char *line, *bytes, block[4096];
    size_t size;
    cr_assert_gt(asprintf(&line, "INPUT=/dev/fd/%d; %s", file, command), 0);
    FILE *output = popen(line, "r"); // NOLINT(bugprone-command-processor)
    FILE *all = open_memstream(&bytes, &size);
    for (size_t count; (count = fread(block, 1, sizeof block, output));)
        fwrite(block, 1, count, all);
    cr_assert_eq(pclose(output), 0, "failed: %s", command);
    fclose(all);
    close(file);
    free(line);
    return (struct span){(uint8_t *)bytes, size};
}

static char *with_newlines(const char *text) {
    char *lines = calloc(strlen(text) + 1, 1), *end = lines;
    for (; *text; text++)
        if (*text != ' ' || (end > lines && end[-1] != '\n'))
            *end++ = *text == ';' ? '\n' : *text;
    return lines;
}

struct opened_sample sample_open(struct sample sample) {
    const struct isa_target *target = isa_target_named(OR(sample.target, "gfx1100"));
    bool cdna = isa_is_cdna(target), wave64 = cdna || sample.wave64;
    unsigned vgprs = OR(sample.vgprs, 8), sgprs = OR(sample.sgprs, 16);
    char *source, *command;
    int size = asprintf(
        &source,
        ".text\n.globl k\n.protected k\n.p2align 8\n.type k,@function\nk:\n%s\n%s\n"
        ".rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr %u\n.amdhsa_next_free_sgpr %u\n%s %u\n%s\n"
        ".end_amdhsa_kernel\n.amdgpu_metadata\n{amdhsa.version: [1, 2], amdhsa.kernels: [{.name: k, .symbol: k.kd, "
        ".kernarg_segment_size: 64, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .sgpr_count: 0, "
        ".private_segment_fixed_size: 0, .wavefront_size: %u, .vgpr_count: 0, .max_flat_workgroup_size: %u}]}\n"
        ".end_amdgpu_metadata\n",
        with_newlines(sample.code), with_newlines(OR(sample.after, "")), vgprs, sgprs,
        cdna ? ".amdhsa_accum_offset" : ".amdhsa_wavefront_size32", cdna ? (vgprs < 256 ? vgprs : 256) : !wave64,
        with_newlines(OR(sample.directives, "")), wave64 ? 64 : 32, OR(sample.workgroup, 256));
    cr_assert_gt(asprintf(&command, "clang-22 -x assembler --target=amdgcn-amd-amdhsa -mcpu=%s %s %s $INPUT -o -",
                          OR(sample.target, "gfx1100"), wave64 ? "-mwavefrontsize64" : "", OR(sample.flags, "")),
                 0);
    struct opened_sample opened = {command_output(command, (struct span){(uint8_t *)source, size})};
    struct emu_refusal refusal;
    opened.object = emu_object_open(opened.image.bytes, opened.image.size, &refusal);
    cr_assert(opened.object, "%s", refusal.cause);
    opened.kernel = kernel_named(opened.object, "k");
    return opened;
}

static char *refusal_text(const struct emu_refusal *refusal) {
    char text[EMU_REFUSAL_TEXT_BYTES];
    emu_refusal_text(refusal, text, sizeof text);
    return strdup(text);
}

struct program *sample_program(struct sample sample) {
    struct opened_sample opened = sample_open(sample);
    struct program *program = malloc(sizeof *program);
    struct emu_refusal *refusal = malloc(sizeof *refusal);
    cr_assert(program_read(program, opened.object, opened.kernel, refusal), "%s", refusal_text(refusal));
    return program;
}

// `targets` holds the index that each branch leads to.
static char *listing(const struct instruction *instructions, const uint32_t *targets, uint32_t count) {
    uint32_t *labels = calloc(count, sizeof *labels), label_count = 0;
    for (uint32_t i = 0; i < count; i++)
        if (isa_is(&instructions[i].isa, ISA_BRANCH))
            labels[targets[i]] = 1;
    for (uint32_t i = 0; i < count; i++)
        labels[i] = labels[i] ? ++label_count : 0;
    char *text, line[ISA_TEXT_BYTES];
    size_t size;
    FILE *output = open_memstream(&text, &size);
    for (uint32_t i = 0; i < count; i++) {
        struct isa_inst placed = instruction_placed(&instructions[i], addresses);
        isa_print(&placed, line);
        if (isa_is(&instructions[i].isa, ISA_BRANCH))
            sprintf(strrchr(line, ' '), " L%u", labels[targets[i]] - 1);
        if (labels[i])
            fprintf(output, "L%u: ", labels[i] - 1);
        fprintf(output, "%s%s", line, i + 1 < count ? "\n" : "");
    }
    fclose(output);
    free(labels);
    return text;
}

char *program_listing(struct program *program) {
    cr_assert(program_commit(program), "%s", refusal_text(program->refusal));
    uint32_t *targets = calloc(program->count, sizeof *targets);
    for (uint32_t i = 0; i < program->count; i++)
        if (program->instructions[i].target)
            targets[i] = program_label_index(program, program->instructions[i].target);
    return listing(program->instructions, targets, program->count);
}

char *object_listing(const void *image, size_t size) {
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(image, size, &refusal);
    cr_assert(object, "%s", refusal.cause);
    const struct emu_kernel *kernel = kernel_named(object, "k");
    struct span code = object_code(object, kernel->entry);
    struct instruction *instructions = calloc(code.size / 4, sizeof *instructions);
    uint32_t *index_at = calloc(code.size / 4, sizeof *index_at), *targets = calloc(code.size / 4, sizeof *targets);
    uint32_t count = 0;
    for (size_t at = 0; at < code.size; at += instructions[count++].isa.size) {
        cr_assert(
            isa_decode(object->target, kernel->wave_size, code.bytes + at, code.size - at, &instructions[count].isa));
        index_at[at / 4] = count;
        instructions[count].origin = at;
    }
    while (instructions[count - 1].isa.op == OP_s_nop || instructions[count - 1].isa.op == OP_s_code_end)
        count--;
    for (uint32_t i = 0; i < count; i++)
        if (isa_is(&instructions[i].isa, ISA_BRANCH))
            targets[i] = index_at[isa_branch_target(&instructions[i].isa, instructions[i].origin) / 4];
    return listing(instructions, targets, count);
}

static bool rewrite(struct sample sample, struct emu_recipe recipe, struct emu_result *result,
                    struct emu_refusal *refusal) {
    struct opened_sample opened = sample_open(sample);
    bool done = emu_rewrite(opened.object, opened.kernel, &recipe, NULL, result, refusal);
    if (done)
        result->image = emu_place(result, addresses);
    return done;
}

char *rewritten_listing(struct sample sample, struct emu_recipe recipe) {
    struct emu_result result;
    struct emu_refusal refusal;
    cr_assert(rewrite(sample, recipe, &result, &refusal), "%s", refusal_text(&refusal));
    return object_listing(result.image, result.size);
}

char *refusal_of(struct sample sample, struct emu_recipe recipe) {
    struct emu_result result;
    struct emu_refusal refusal;
    cr_assert(!rewrite(sample, recipe, &result, &refusal), "not refused:\n%s",
              object_listing(result.image, result.size));
    return refusal_text(&refusal);
}

void expect_listing(const char *actual, const char *expected) {
    cr_expect(!strcmp(actual, with_newlines(expected)), "expected:\n%s\ngot:\n%s", with_newlines(expected), actual);
}
