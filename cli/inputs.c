#include "cli/inputs.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "cli/archives.h"
#include "cli/mapping.h"
#include "cli/members.h"
#include "cli/progress.h"
#include "cli/tree.h"
#include "cli/triton.h"

struct file {
    struct walk *walk;
    const char *path;
    const struct tree *tree; // that it is part of
    const char *member;      // while a packed file is read
    const char *metadata;
    const char *archive, *entry; // while a kpack archive is read
    uint64_t dynamic_lds;
    size_t objects;
    struct unpacking unpacking;
    // For the progress bar, in bytes: of all files, of those before this one, of this one, and of its objects so far.
    double all_bytes, earlier_bytes, size, visited_bytes;
};

static void fail(struct walk *walk, const char *path, const char *cause) {
    complain("%s: %s", path, cause);
    walk->failures++;
    if (walk->failed)
        walk->failed(walk->context, path, cause);
}

static void fail_within(struct file *file, const char *reason) {
    struct text cause = {0};
    if (file->member)
        text_printf(&cause, "%s: ", file->member);
    if (file->entry)
        text_printf(&cause, "%s: ", file->entry);
    text_printf(&cause, "%s", reason);
    fail(file->walk, file->archive ? file->archive : file->path, cause.truncated ? reason : cause.data);
    text_free(&cause);
}

static void fail_by_refusal(struct file *file, const struct emu_refusal *refusal) {
    char text[EMU_REFUSAL_TEXT_BYTES];
    emu_refusal_text(refusal, text, sizeof text);
    fail_within(file, text);
}

static void visit_kernels(struct file *file, struct found_kernel *found, size_t object_size) {
    struct walk *walk = file->walk;
    size_t count = emu_kernel_count(found->object);
    for (size_t index = 0; index < count; index++) {
        found->kernel = emu_kernel_at(found->object, index);
        if (walk->options->kernel && strcmp(walk->options->kernel, found->kernel->name) != 0)
            continue;
        double done = file->visited_bytes + (double)object_size * (double)index / (double)count;
        progress_show((file->earlier_bytes + (done < file->size ? done : file->size)) / file->all_bytes);
        walk->kernels++;
        walk->visit(walk->context, found);
    }
}

static bool is_bitcode(struct span contents) { return span_starts_with(contents, "BC\xc0\xde"); }

static bool name_uncompiled(struct file *file, const char *id, struct span image) {
    char cause[512];
    bool is_spirv = strstr(id, "spirv");
    if (!is_spirv && !is_bitcode(image))
        return false;
    snprintf(cause, sizeof cause, "its entry %s is unread: it is %s", id,
             is_spirv ? "SPIR-V, which HIP compiles for a GPU that has no other entry"
                      : "bitcode, which is compiled when the object is linked");
    fail_within(file, cause);
    return true;
}

// A library that has a file or folder for each chip loads a sibling's only where the chip has none.
static bool is_outdone(const struct file *file, const struct isa_target *sibling, const struct isa_target *chip) {
    const char *named = strstr(file->path, sibling->name);
    const char *slash = named ? memrchr(file->path, '/', named - file->path) : NULL;
    const char *generic = isa_target_for_mach(chip->generic_mach)->name;
    for (size_t index = 0; slash && index < file->tree->files.count; index++) {
        const char *other = file->tree->files.items[index].path;
        size_t folder = slash + 1 - file->path;
        if (!strncmp(other, file->path, folder) &&
            (strstr(other + folder, chip->name) || strstr(other + folder, generic)) &&
            !strstr(other + folder, sibling->name))
            return true;
    }
    return false;
}

static bool visit_object(void *context, const char *id, const void *image, size_t size) {
    struct file *file = context;
    const char *gpu = file->walk->options->target;
    file->objects++;
    if (name_uncompiled(file, id, (struct span){image, size}))
        return true;
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(image, size, &refusal);
    const char *name = object ? emu_object_target(object) : NULL, *label = strstr(id, "--");
    const struct isa_target *code = name ? isa_target_named(name) : NULL, *chip = gpu ? isa_target_named(gpu) : code;
    struct found_kernel found = {
        .path = file->path,
        .member = file->member,
        .metadata = file->metadata,
        .archive = file->archive,
        .entry = file->entry,
        .target = code    ? code->name
                  : label ? label + 2
                          : "unsupported",
        .chip = code ? chip : NULL,
        .dynamic_lds = file->dynamic_lds,
        .retargeted = code && !isa_target_runs(chip, code),
    };
    void *copy = NULL;
    if (found.retargeted) {
        emu_object_close(object);
        if (is_outdone(file, code, chip))
            return true;
        object = (copy = emu_retarget(image, size, gpu, &refusal)) ? emu_object_open(copy, size, &refusal) : NULL;
    }
    found.object = object;
    if (!object)
        fail_by_refusal(file, &refusal);
    else
        visit_kernels(file, &found, size);
    if (object)
        emu_object_close(object);
    free(copy);
    file->visited_bytes += (double)size;
    return true;
}

// HIP chooses from an archive by the GPU's name, so it never takes a sibling's code.
static void visit_entry(struct file *file, const struct kpack *archive, const struct kpack_entry *entry) {
    char owner[KPACK_MAX_NAME_BYTES + 1], id[128];
    snprintf(owner, sizeof owner, "%.*s", (int)entry->owner.size, entry->owner.bytes);
    snprintf(id, sizeof id, "kpack--%.*s", (int)entry->target.size, entry->target.bytes);
    file->objects++;
    if (!emu_code_suits(file->walk->options->target, id))
        return;
    struct emu_refusal refusal;
    void *image = kpack_extract(archive, entry, &refusal);
    double visited_before = file->visited_bytes;
    file->entry = owner;
    if (image)
        visit_object(file, id, image, entry->size);
    else
        fail_by_refusal(file, &refusal);
    file->entry = NULL;
    file->visited_bytes = visited_before + (double)entry->stored.size;
    free(image);
}

// With a marker it takes only that host file's entries, and returns whether there are any. An archive in the folder
// that is being walked has a turn of its own, which lists its kernels and its faults.
static bool visit_archive(struct file *file, const char *path, struct span contents,
                          const struct kpack_marker *marker) {
    struct kpack archive;
    struct emu_refusal refusal;
    bool opened = kpack_open(contents, &archive, &refusal), has_entry = false;
    bool has_own_turn = marker && tree_has(file->tree, path) && span_starts_with(contents, KPACK_MAGIC);
    file->archive = path;
    if (!opened && !has_own_turn)
        fail_by_refusal(file, &refusal);
    for (size_t index = 0; opened && index < archive.entries.count; index++) {
        const struct kpack_entry *entry = &archive.entries.items[index];
        if (marker && !kpack_belongs_to(entry, marker))
            continue;
        has_entry = true;
        if (!has_own_turn)
            visit_entry(file, &archive, entry);
    }
    file->archive = NULL;
    free(archive.entries.items);
    return has_entry;
}

// Several of a marker's paths can lead to one archive.
static bool follow_to_archive(struct file *file, const glob_t *archives, size_t index,
                              const struct kpack_marker *marker) {
    char resolved[PATH_MAX];
    struct span contents;
    for (size_t earlier = 0; earlier < index; earlier++)
        if (is_same_file(archives->gl_pathv[earlier], archives->gl_pathv[index]))
            return false;
    const char *path = realpath(archives->gl_pathv[index], resolved) ? resolved : archives->gl_pathv[index];
    const char *cause = map_file(path, &contents);
    if (cause) {
        fail(file->walk, path, cause);
        return false;
    }
    bool has_entry = visit_archive(file, path, contents, marker);
    unmap_file(contents);
    return has_entry;
}

static void follow_marker(struct file *file, struct span section) {
    struct kpack_marker marker;
    struct emu_refusal refusal;
    if (!kpack_read_marker(section, &marker, &refusal)) {
        fail_by_refusal(file, &refusal);
        return;
    }
    glob_t archives;
    struct text places = {0}, cause = {0};
    bool searched = find_archives(file->path, &marker, &archives, &places), has_entry = false;
    for (size_t index = 0; index < archives.gl_pathc; index++)
        has_entry |= follow_to_archive(file, &archives, index, &marker);
    if (searched && !has_entry)
        text_printf(&cause, "its GPU code is unread: no kpack archive at %s holds %.*s", places.data,
                    (int)marker.name.size, marker.name.bytes);
    if (!searched || !has_entry)
        fail(file->walk, file->path, cause.data ? cause.data : "out of memory");
    text_free(&cause);
    text_free(&places);
    globfree(&archives);
}

static bool note_any_code(void *file, const char *id, const void *image, size_t size) {
    (void)id, (void)image, (void)size;
    ((struct file *)file)->objects++;
    return false;
}

// Code for another GPU than that of --target is not listed, but it counts as code.
static void visit_container(struct file *file, struct span contents) {
    const char *gpu = file->walk->options->target;
    struct emu_refusal refusal;
    size_t earlier = file->objects;
    if (!emu_for_each_code_object(contents.bytes, contents.size, gpu, visit_object, file, &refusal))
        fail_by_refusal(file, &refusal);
    else if (gpu && file->objects == earlier)
        emu_for_each_code_object(contents.bytes, contents.size, NULL, note_any_code, file, &refusal);
}

static bool promises_code(const char *name) {
    return has_suffix(name, ".hsaco") || has_suffix(name, ".co") || has_suffix(name, ".kpack");
}

// No ROCm has a 32-bit host.
static bool may_hold_code(const char *name, struct span head) {
    return promises_code(name) || has_suffix(name, ".whl") || is_packed(head) || is_bitcode(head) ||
           span_starts_with(head, KPACK_MAGIC) || span_starts_with(head, "\177ELF\2") ||
           span_starts_with(head, "__CLANG_OFFLOAD") || span_starts_with(head, "CCOB");
}

// Bitcode has its symbols' names in plain text. A device library, or a program without GPU code, has none of these.
static void visit_bitcode(struct file *file, struct span contents) {
    static const char *const marks[] = {"__hip_cuid_", "__hipRegisterFatBinary", ".llvm.offloading"};
    for (size_t index = 0; index < sizeof marks / sizeof *marks; index++) {
        if (memmem(contents.bytes, contents.size, marks[index], strlen(marks[index]))) {
            fail_within(file, "its GPU code is unread: it is bitcode, which -fgpu-rdc and -flto leave until the link");
            return;
        }
    }
}

static void visit_packed(struct file *file, struct span contents);

// A marker's paths start from where its file is installed, so a member's are not followed.
static void visit_contents(struct file *file, const char *name, struct span contents, bool must_hold_code) {
    size_t objects = file->objects, failures = file->walk->failures;
    struct span marker = file->unpacking.depth ? (struct span){0} : kpack_marker_section(contents);
    if (has_suffix(name, ".kpack") || span_starts_with(contents, KPACK_MAGIC))
        visit_archive(file, file->path, contents, NULL);
    else if (marker.bytes)
        follow_marker(file, marker);
    else if (has_suffix(name, ".whl") || is_packed(contents))
        visit_packed(file, contents);
    else if (is_bitcode(contents))
        visit_bitcode(file, contents);
    else
        visit_container(file, contents);
    if (must_hold_code && !marker.bytes && file->objects == objects && file->walk->failures == failures)
        fail_within(file, "it holds no AMD GPU code");
}

// If a kernel's metadata is damaged, a size of 0 would pass the kernel as needing nothing.
#define METADATA_ADVICE "; give the kernel's dynamic LDS with --lds"

struct packed {
    struct file *file;
    struct packed_metadata metadata;
};

static void visit_member(void *context, const char *name, struct span contents) {
    struct packed *packed = context;
    struct file *file = packed->file;
    const char *outer = file->member, *cause = NULL;
    uint64_t outer_lds = file->dynamic_lds;
    struct text member = {0}, message = {0};
    if (*name) {
        text_printf(&member, outer ? "%s(%s)" : "%s%s", outer ? outer : "", name);
        file->member = member.data;
    }
    if (file->walk->options->lds == UNSET)
        cause = triton_lds_of_member(&packed->metadata, name, &file->dynamic_lds);
    if (cause) {
        text_printf(&message, "its JSON file: %s" METADATA_ADVICE, cause);
        fail_within(file, message.data ? message.data : cause);
    } else {
        visit_contents(file, name, contents, promises_code(name));
    }
    file->member = outer;
    file->dynamic_lds = outer_lds;
    text_free(&member);
    text_free(&message);
}

static void visit_packed(struct file *file, struct span contents) {
    struct packed packed = {file, {contents, .used = &file->unpacking}};
    struct text cause = {0};
    if (!visit_members(contents, (struct member_visitor){may_hold_code, visit_member, .context = &packed},
                       &file->unpacking, &cause))
        fail_within(file, cause.data ? cause.data : "out of memory");
    text_free(&cause);
    packed_metadata_free(&packed.metadata);
}

static bool find_dynamic_lds(struct file *file, const char *metadata) {
    char message[160];
    const char *cause = metadata ? triton_lds_of_file(metadata, &file->dynamic_lds) : NULL;
    file->metadata = metadata;
    if (cause) {
        snprintf(message, sizeof message, "%s" METADATA_ADVICE, cause);
        fail(file->walk, metadata, message);
    }
    return !cause;
}

// In a folder, files that hold no GPU code are passed over in silence, unless their name promises some. A second name
// for a file adds nothing, unless it has metadata of its own.
static void visit_file(struct file *file, const struct tree_file *listed) {
    char storage[PATH_MAX];
    uint64_t given = file->walk->options->lds;
    bool is_own = false, must_hold_code = listed->is_named || promises_code(file->path);
    const char *metadata = given == UNSET ? triton_find_metadata(file->path, storage, &is_own) : NULL;
    if (listed->is_alias && !is_own)
        return;
    struct span contents;
    const char *cause = listed->error ? strerror(listed->error) : map_file(file->path, &contents);
    if (cause) {
        if (must_hold_code || listed->size || listed->error)
            fail(file->walk, file->path, cause);
        return;
    }
    file->dynamic_lds = given == UNSET ? 0 : given;
    if ((must_hold_code || may_hold_code(file->path, contents)) && find_dynamic_lds(file, metadata))
        visit_contents(file, file->path, contents, must_hold_code);
    unmap_file(contents);
}

static void visit_trees(struct walk *walk, const struct tree *trees, size_t count) {
    double all_bytes = 1, bytes = 0;
    for (const struct tree *tree = trees; tree < trees + count; tree++)
        for (size_t index = 0; index < tree->files.count; index++)
            all_bytes += tree->files.items[index].is_alias ? 0 : (double)tree->files.items[index].size;
    for (const struct tree *tree = trees; tree < trees + count; tree++) {
        for (size_t index = 0; index < tree->files.count; index++) {
            const struct tree_file *listed = &tree->files.items[index];
            double size = listed->is_alias ? 0 : (double)listed->size;
            visit_file(
                &(struct file){walk, listed->path, tree, .all_bytes = all_bytes, .earlier_bytes = bytes, .size = size},
                listed);
            bytes += size;
        }
    }
}

void walk_inputs(struct walk *walk) {
    const struct options *options = walk->options;
    ARRAY(struct tree) trees = {0};
    for (char **root = options->operands; *root; root++) {
        struct tree tree = {0};
        tree_list(&tree, *root);
        if (tree.out_of_memory || !ARRAY_PUSH(&trees, tree)) {
            fail(walk, *root, "out of memory");
            tree_free(&tree);
        }
    }
    visit_trees(walk, trees.items, trees.count);
    for (size_t index = 0; index < trees.count; index++)
        tree_free(&trees.items[index]);
    free(trees.items);
    progress_hide();
    if (!walk->kernels && !walk->failures) {
        char cause[512];
        snprintf(cause, sizeof cause, "found no kernel%s%.256s%s%s", options->kernel ? " named " : "",
                 options->kernel ? options->kernel : "", options->target ? " for " : "",
                 options->target ? options->target : "");
        fail(walk, options->operands[0], cause);
    }
}
