#include "cli/inputs.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/archives.h"
#include "cli/progress.h"
#include "emu/array.h"

struct file {
    struct walk *walk;
    const char *path;
    const char *folder;          // that is being walked, as a real path; NULL if the file was named
    const char *archive, *entry; // while a kpack archive is read
    uint64_t dynamic_lds;
    size_t objects;
    bool has_own_code; // for the GPU of --target, which is then given no other GPU's
    // For the progress bar, in bytes: of all files, of those before this one, of this one, and of its objects so far.
    double all_bytes, earlier_bytes, size, visited_bytes;
};

static void fail(struct walk *walk, const char *path, const char *cause) {
    complain("%s: %s", path, cause);
    walk->failures++;
    if (walk->failed)
        walk->failed(walk->context, path, cause);
}

static void fail_by_refusal(struct file *file, const struct emu_refusal *refusal) {
    char text[EMU_REFUSAL_TEXT_BYTES];
    emu_refusal_text(refusal, text, sizeof text);
    struct text cause = {0};
    if (file->entry)
        text_printf(&cause, "%s: %s", file->entry, text);
    fail(file->walk, file->archive ? file->archive : file->path, cause.data ? cause.data : text);
    text_free(&cause);
}

// Returns NULL, or why the file cannot be read. Opening does not wait for a pipe's writer.
static const char *map_file(const char *path, struct span *contents) {
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return strerror(errno);
    const char *cause = fstat(descriptor, &status) || !S_ISREG(status.st_mode) ? "not a regular file"
                        : status.st_size                                       ? NULL
                                                                               : "the file is empty";
    void *bytes = cause ? NULL : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        cause = strerror(errno);
    close(descriptor);
    *contents = cause ? (struct span){0} : (struct span){bytes, status.st_size};
    return cause;
}

static void unmap_file(struct span contents) { munmap((void *)contents.bytes, contents.size); }

static bool has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path);
    return length > strlen(suffix) && !strcmp(path + length - strlen(suffix), suffix);
}

// Triton keeps NAME.json beside NAME.hsaco. If that is damaged, a size of 0 would pass the kernel as needing nothing.
static bool find_dynamic_lds(struct file *file) {
    char sibling[PATH_MAX], message[160];
    struct span json;
    uint64_t given = file->walk->options->lds;
    file->dynamic_lds = given == UNSET ? 0 : given;
    if (given != UNSET || !has_suffix(file->path, ".hsaco"))
        return true;
    snprintf(sibling, sizeof sibling, "%.*s.json", (int)(strlen(file->path) - strlen(".hsaco")), file->path);
    if (access(sibling, F_OK))
        return true;
    const char *cause = map_file(sibling, &json);
    if (!cause) {
        cause = triton_shared_bytes((const char *)json.bytes, json.size, &file->dynamic_lds);
        unmap_file(json);
    }
    if (cause) {
        snprintf(message, sizeof message, "%s; give the kernel's dynamic LDS with --lds", cause);
        fail(file->walk, sibling, message);
    }
    return !cause;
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

static bool needs_retargeting(const struct isa_target *chip, const struct isa_target *code) {
    return chip && code && chip->generation == ISA_GFX950 && code->features & ISA_HAS_XF32;
}

static bool look_for_own_code(void *context, const char *id, const void *image, size_t size) {
    struct file *file = context;
    Elf64_Ehdr header;
    (void)id;
    const struct isa_target *code = span_read((struct span){image, size}, 0, &header, sizeof header)
                                        ? isa_target_for_mach(header.e_flags & 0xff)
                                        : NULL;
    file->has_own_code = code && isa_target_runs(file->walk->options->target, code);
    return !file->has_own_code;
}

static bool visit_object(void *context, const char *id, const void *image, size_t size) {
    struct file *file = context;
    const struct isa_target *wanted = file->walk->options->target;
    struct emu_refusal refusal;
    struct emu_object *object = emu_object_open(image, size, &refusal);
    const char *name = object ? emu_object_target(object) : NULL, *label = strstr(id, "--");
    const struct isa_target *code = name ? isa_target_named(name) : NULL;
    struct found_kernel found = {
        .path = file->path,
        .archive = file->archive,
        .entry = file->entry,
        .target = code    ? code->name
                  : label ? label + 2
                          : "unsupported",
        .chip = wanted ? wanted : code,
        .dynamic_lds = file->dynamic_lds,
        .retargeted = !file->has_own_code && needs_retargeting(wanted, code),
    };
    void *copy = NULL;
    if (found.retargeted) {
        emu_object_close(object);
        object = (copy = emu_retarget(image, size, &refusal)) ? emu_object_open(copy, size, &refusal) : NULL;
    }
    found.object = object;
    if (!object)
        fail_by_refusal(file, &refusal);
    else if (!wanted || found.retargeted || (code && isa_target_runs(wanted, code)))
        visit_kernels(file, &found, size);
    if (object)
        emu_object_close(object);
    free(copy);
    file->objects++;
    file->visited_bytes += (double)size;
    return true;
}

// HIP chooses from an archive by the GPU's name, so it never takes gfx942 code for a gfx950.
static void visit_entry(struct file *file, const struct kpack *archive, const struct kpack_entry *entry) {
    char owner[KPACK_MAX_NAME_BYTES + 1], id[128];
    snprintf(owner, sizeof owner, "%.*s", (int)entry->owner.size, entry->owner.bytes);
    snprintf(id, sizeof id, "kpack--%.*s", (int)entry->target.size, entry->target.bytes);
    const struct isa_target *wanted = file->walk->options->target, *code = isa_target_named(id);
    if (wanted && !(code && isa_target_runs(wanted, code)))
        return;
    struct emu_refusal refusal;
    void *image = kpack_extract(archive, entry, &refusal);
    double visited_before = file->visited_bytes;
    file->entry = owner;
    file->has_own_code = true;
    if (image)
        visit_object(file, id, image, entry->size);
    else
        fail_by_refusal(file, &refusal);
    file->entry = NULL;
    file->visited_bytes = visited_before + (double)entry->stored.size;
    free(image);
}

static bool lies_in(const char *path, const char *folder) {
    size_t length = folder ? strlen(folder) : 0;
    return length && !strncmp(path, folder, length) && (length == 1 || path[length] == '/');
}

// With a marker it takes only that host file's entries, and returns whether there are any. An archive in the folder
// that is being walked has a turn of its own, which lists its kernels and its faults.
static bool visit_archive(struct file *file, const char *path, struct span contents,
                          const struct kpack_marker *marker) {
    struct kpack archive;
    struct emu_refusal refusal;
    bool opened = kpack_open(contents, &archive, &refusal), has_entry = false;
    bool has_own_turn = marker && lies_in(path, file->folder) && span_starts_with(contents, KPACK_MAGIC);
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

static void visit_container(struct file *file, struct span contents, bool named) {
    const struct isa_target *wanted = file->walk->options->target;
    struct emu_refusal refusal;
    if (wanted && wanted->generation == ISA_GFX950)
        emu_for_each_code_object(contents.bytes, contents.size, look_for_own_code, file, &refusal);
    if (!emu_for_each_code_object(contents.bytes, contents.size, visit_object, file, &refusal))
        fail_by_refusal(file, &refusal);
    else if (named && !file->objects)
        fail(file->walk, file->path, "it holds no AMD GPU code");
}

// In a folder, files that hold no GPU code are passed over in silence, unless their name promises some.
static void visit_file(struct file *file, bool named) {
    struct span contents;
    bool is_archive = has_suffix(file->path, ".kpack");
    named = named || is_archive || has_suffix(file->path, ".hsaco") || has_suffix(file->path, ".co");
    const char *cause = map_file(file->path, &contents);
    if (cause) {
        if (named || file->size > 0)
            fail(file->walk, file->path, cause);
        return;
    }
    is_archive |= span_starts_with(contents, KPACK_MAGIC);
    bool may_hold_code = named || is_archive || span_starts_with(contents, "\177ELF") ||
                         span_starts_with(contents, "__CLANG_OFFLOAD") || span_starts_with(contents, "CCOB");
    if (may_hold_code && find_dynamic_lds(file)) {
        struct span marker = kpack_marker_section(contents);
        if (is_archive)
            visit_archive(file, file->path, contents, NULL);
        else if (marker.bytes)
            follow_marker(file, marker);
        else
            visit_container(file, contents, named);
    }
    unmap_file(contents);
}

static int by_name(const FTSENT **left, const FTSENT **right) { return strcmp((*left)->fts_name, (*right)->fts_name); }

// Links are followed only where they are named. With no `all_bytes`, this only adds the sizes up.
static void walk_tree(struct walk *walk, char *root, double all_bytes, double *bytes) {
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
    if (!tree) {
        if (all_bytes > 0)
            fail(walk, root, strerror(errno));
        return;
    }
    char storage[PATH_MAX];
    const char *folder = realpath(root, storage);
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        bool named = entry->fts_level == FTS_ROOTLEVEL && entry->fts_info != FTS_D && entry->fts_info != FTS_DP;
        double size = entry->fts_info == FTS_F ? (double)entry->fts_statp->st_size : 0;
        struct file file = {
            walk,        entry->fts_path, named ? NULL : folder, .all_bytes = all_bytes, .earlier_bytes = *bytes,
            .size = size};
        *bytes += size;
        if (all_bytes > 0 && (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS))
            fail(walk, entry->fts_path, strerror(entry->fts_errno));
        else if (all_bytes > 0 && (named || entry->fts_info == FTS_F))
            visit_file(&file, named);
    }
    fts_close(tree);
}

void walk_inputs(struct walk *walk) {
    const struct options *options = walk->options;
    double all_bytes = 1, bytes = 0;
    for (char **root = options->operands; *root; root++)
        walk_tree(walk, *root, 0, &all_bytes);
    for (char **root = options->operands; *root; root++)
        walk_tree(walk, *root, all_bytes, &bytes);
    progress_hide();
    if (!walk->kernels && !walk->failures) {
        char cause[512];
        snprintf(cause, sizeof cause, "found no kernel%s%.256s%s%s", options->kernel ? " named " : "",
                 options->kernel ? options->kernel : "", options->target ? " for " : "",
                 options->target ? options->target->name : "");
        fail(walk, options->operands[0], cause);
    }
}
