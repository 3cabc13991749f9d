// Opening and writing code objects, and finding them in containers.
#include "emu/object/object.h"

#include <dlfcn.h>

#include "emu/object/msgpack.h"
#include "tests/emu/sample.h"

static const char source[] = "extern \"C\" __attribute__((global)) void plain(int *out) { *out = 1; }\n"
                             "extern \"C\" __attribute__((global, amdgpu_flat_work_group_size(1, 128)))\n"
                             "void staged(int *out) {\n"
                             "    __attribute__((shared)) volatile int fixed[100];\n"
                             "    extern __attribute__((shared)) volatile int dynamic[];\n"
                             "    *out = fixed[*out] + dynamic[*out] + *(int *)__builtin_amdgcn_implicitarg_ptr();\n"
                             "}\n";

#define IN_NEW_FOLDER(command) "made=$(mktemp -d) && cd \"$made\" && " command " && rm -r \"$made\""

static struct span compile(const char *flags) {
    char *command;
    asprintf(&command, IN_NEW_FOLDER("clang-22 -x hip -O1 -nogpuinc -nogpulib %s $INPUT -o out && cat out"), flags);
    return command_output(command, (struct span){(const uint8_t *)source, strlen(source)});
}

#define BARE "--cuda-device-only --no-gpu-bundle-output --offload-arch=gfx1100 "
#define BUNDLE "--cuda-device-only --offload-arch=gfx1100 --offload-arch=gfx942 "

static struct emu_object *open_or_fail(struct span image) {
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(image.bytes, image.size, &refusal);
    cr_assert(object, "%s", refusal.cause);
    return object;
}

static void expect_staged(const struct emu_object *object) {
    const struct emu_kernel *kernel = kernel_named(object, "staged");
    cr_assert(kernel);
    cr_expect(kernel->static_lds == 400 && kernel->max_workgroup_size == 128 && kernel->wave_size == 32);
    cr_expect_eq(kernel->dynamic_lds_size_offset, emu_object_version(object) < 5 ? -1 : 8 + 120);
    cr_expect_eq(emu_kernel_by_descriptor(object, kernel->descriptor), kernel);
    cr_expect_str_eq(emu_object_target(object), "gfx1100");
}

Test(object, each_version_is_read_and_written) {
    for (unsigned version = 4; version <= 6; version++) {
        char *flags;
        asprintf(&flags, BARE "-mcode-object-version=%u", version);
        struct emu_object *object = open_or_fail(compile(flags));
        cr_expect(emu_object_version(object) == version && emu_kernel_count(object) == 2);
        expect_staged(object);
        struct emu_result result;
        struct emu_refusal refusal;
        cr_assert(
            emu_rewrite(object, kernel_named(object, "staged"), &(struct emu_recipe){0}, NULL, &result, &refusal));
        struct span written = {result.image, result.size};
        cr_expect(emu_object_version(open_or_fail(written)) == version && emu_kernel_count(open_or_fail(written)) == 1);
        expect_staged(open_or_fail(written));
        cr_expect_eq(emu_image_size(result.image), result.size);
        char *read = (char *)command_output("llvm-readelf-22 --all $INPUT 2>&1", written).bytes;
        expect_within(read, ".symbol:         staged.kd");
        cr_expect(!strstr(read, "warning") && !strstr(read, "nvalid"), "%s", read);
    }
}

Test(object, loaded_segments_serve_as_well_as_the_file) {
    struct emu_object *file = open_or_fail(compile(BARE));
    const struct segment *last = &file->segments[file->segment_count - 1];
    size_t size = last->address + last->contents.size;
    uint8_t *loaded = calloc(size, 1);
    for (const struct segment *segment = file->segments; segment <= last; segment++)
        memcpy(loaded + segment->address, segment->contents.bytes, segment->contents.size);
    struct emu_refusal refusal;
    expect_staged(emu_object_open_loaded(loaded, size, &refusal));
}

Test(object, the_gnu_hash_table_alone_gives_the_symbols) {
    cr_expect(sample_open((struct sample){.code = "s_endpgm", .flags = "-Wl,--hash-style=gnu"}).kernel);
}

static const char *refusal_to_open(struct span image, size_t offset, uint8_t byte) {
    static struct emu_refusal refusal;
    uint8_t *copy = memcpy(malloc(image.size), image.bytes, image.size);
    copy[offset] = byte;
    cr_assert_null(emu_object_open(copy, image.size, &refusal));
    return refusal.cause;
}

Test(object, faults_are_named) {
    struct span image = compile(BARE);
    size_t metadata = (uint8_t *)memmem(image.bytes, image.size, "amdhsa.kernels", 14) - image.bytes;
    expect_within(refusal_to_open(image, 0, 0), "no ELF header");
    expect_within(refusal_to_open(image, offsetof(Elf64_Ehdr, e_machine), EM_X86_64), "not for an AMD GPU");
    expect_within(refusal_to_open(image, EI_ABIVERSION, 0), "version 2 is not supported");
    expect_within(refusal_to_open(image, offsetof(Elf64_Ehdr, e_type), ET_REL), "not linked");
    expect_within(refusal_to_open(image, metadata + 14, 0xdd), "metadata is malformed");
    expect_within(refusal_to_open(span_part(image, 0, 1000), 0, 0x7f), "cut short");
}

static bool rewrite_all(void *context, const char *id, const void *image, size_t size) {
    struct emu_refusal refusal = {0};
    struct emu_object *object = emu_object_open(image, size, &refusal);
    cr_assert(object || refusal.cause[0]);
    for (size_t i = 0; object && i < emu_kernel_count(object); i++) {
        struct emu_result result;
        bool done = emu_rewrite(object, emu_kernel_at(object, i), &(struct emu_recipe){0}, NULL, &result, &refusal);
        cr_assert(done || refusal.cause[0]);
        *(unsigned *)context += done;
        free(result.image);
    }
    emu_object_close(object);
    return true;
}

static unsigned kernels_in(struct span data) {
    struct emu_refusal refusal;
    unsigned count = 0;
    cr_assert(emu_for_each_code_object(data.bytes, data.size, NULL, rewrite_all, &count, &refusal), "%s",
              refusal.cause);
    return count;
}

Test(object, containers_are_walked) {
    const char *flags[] = {BARE, BUNDLE, BUNDLE "--offload-compress"};
    for (size_t i = 0; i < 3; i++) {
        struct span data = compile(flags[i]);
        cr_expect_eq(kernels_in(data), i ? 4 : 2);
        cr_expect_eq(emu_image_size(data.bytes), data.size);
    }
    cr_expect_eq(emu_image_size("text"), 0);
    struct span library = command_output(
        IN_NEW_FOLDER("cat $INPUT > one && truncate -s %4096 one && cat one $INPUT > two && "
                      "echo '.section .hip_fatbin,\"a\"; .incbin \"two\"' | clang-22 -x assembler -shared -nostdlib "
                      "-fuse-ld=lld - -o -"),
        compile(flags[2]));
    cr_expect_eq(kernels_in(library), 8);
}

Test(object, the_first_version_of_a_compressed_bundle_has_no_total_size_and_may_use_zlib) {
    enum { HEADER = 20 };
    int (*compress)(uint8_t *, size_t *, const uint8_t *, size_t) = dlsym(dlopen("libz.so.1", RTLD_NOW), "compress");
    struct span plain = compile(BUNDLE);
    uint8_t *two = memcpy(calloc(2, plain.size), "CCOB\1", 6);
    size_t size = plain.size - HEADER;
    memcpy(two + 8, &(uint32_t){plain.size}, 4);
    cr_assert_eq(compress(two + HEADER, &size, plain.bytes, plain.size), 0);
    memcpy(two + HEADER + size, two, HEADER + size);
    cr_expect_eq(kernels_in((struct span){two, 2 * (HEADER + size)}), 8);
}

Test(object, a_bundle_past_the_limit_is_refused_before_it_is_unpacked) {
    const uint8_t header[32] = {'C', 'C', 'O', 'B', 3, 0, 1, 0, [8] = 32, [21] = 1};
    struct emu_refusal refusal;
    cr_assert_not(emu_for_each_code_object(header, sizeof header, NULL, rewrite_all, NULL, &refusal));
    expect_within(refusal.cause, "unpacks to 1099511627776 bytes, and the limit is");
}

Test(object, damaged_input_is_read_or_refused) {
    struct span inputs[] = {compile(BARE), compile(BUNDLE), compile(BUNDLE "--offload-compress")};
    unsigned seed = 7, refused = 0, rewritten = 0;
    for (int round = 0; round < 3000; round++) {
        struct span input = inputs[round % 3];
        size_t size = round % 10 ? input.size : 1 + rand_r(&seed) % input.size;
        uint8_t *copy = memcpy(malloc(size), input.bytes, size);
        for (int flips = 1 + rand_r(&seed) % 8; flips; flips--)
            copy[rand_r(&seed) % (flips % 2 && size > 600 ? 600 : size)] = rand_r(&seed);
        struct emu_refusal refusal = {0};
        refused += !emu_for_each_code_object(copy, size, NULL, rewrite_all, &rewritten, &refusal) && refusal.cause[0];
        free(copy);
    }
    cr_expect(refused > 100 && rewritten > 100);
}

Test(object, deep_or_false_messagepack_costs_no_stack_or_time) {
    enum { DEPTH = 1 << 20 };
    uint8_t *nested = memset(calloc(DEPTH + 1, 1), 0x91, DEPTH);
    struct msgpack_reader reader = {{nested, DEPTH + 1}};
    cr_expect_eq(msgpack_skip(&reader).size, DEPTH + 1);
    reader = (struct msgpack_reader){{(const uint8_t *)"\xdd\xff\xff\xff\xff", 5}};
    cr_expect(msgpack_read_array(&reader) == 0 && reader.failed);
}
