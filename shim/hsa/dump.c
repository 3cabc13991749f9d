// Writes the dump. N numbers a process's code objects, and M the rewrites from one:
//
//     PID-N.original.hsaco
//     PID-N.M-KERNEL.original.txt
//     PID-N.M-KERNEL.rewritten.hsaco
//     PID-N.M-KERNEL.rewritten.txt
//
// A program may free a file's image once it is loaded, so each is copied then, and kept until it is written or
// unloaded.
#include "shim/hsa/dump.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/output.h"
#include "shim/log.h"

enum { MOST_NAME_BYTES = 100, FILE_NAME_BYTES = 200 };

struct original {
    hsa_executable_t executable;
    uint64_t base, size;
    void *image;               // NULL once it is written
    unsigned number, rewrites; // N, once it is written; and the last M
    struct original *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct original *originals;

static void warn(const char *file, int error) {
    log_warn_once("ROCSHIM_DUMP: cannot write %s in %s: %s", file, settings()->dump, strerror(error));
}

// Never replaces a file, and leaves no part of one.
static int write_new(const char *file, const void *bytes, size_t size) {
    struct text pattern = {0}, path = {0};
    text_printf(&pattern, "%s/%s", settings()->dump, file);
    int error = pattern.truncated ? ENOMEM : output_to_file(pattern.data, O_EXCL, bytes, size);
    if (error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO) {
        output_expand_path(&path, pattern.data);
        if (!path.truncated)
            unlink(path.data);
    }
    text_free(&pattern);
    text_free(&path);
    return error;
}

// An earlier process may have had this one's id, so the number is the first that is free.
static int write_original(struct original *original) {
    static unsigned last_number;
    char file[FILE_NAME_BYTES];
    int error;
    do {
        snprintf(file, sizeof file, "%d-%u.original.hsaco", getpid(), ++last_number);
    } while ((error = write_new(file, original->image, original->size)) == EEXIST);
    if (error)
        return error;
    free(original->image);
    original->image = NULL;
    original->number = last_number;
    return 0;
}

// Writes the kernel's original if that is still to do, and gives the start of the other files' names.
static int begin(const struct kernel *kernel, struct text *stem) {
    pthread_mutex_lock(&lock);
    struct original *original = originals;
    while (original && original->base != kernel->object->base)
        original = original->next;
    int error = !original ? ENODATA : original->image ? write_original(original) : 0;
    if (!error)
        text_printf(stem, "%d-%u.%u-", getpid(), original->number, ++original->rewrites);
    pthread_mutex_unlock(&lock);
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    const char *name = kernel->metadata->name;
    for (size_t i = 0; i < MOST_NAME_BYTES && name[i]; i++)
        text_append(stem, strchr(safe, name[i]) ? &name[i] : "_", 1);
    return error;
}

static void write_part(const char *stem, const char *suffix, const void *bytes, size_t size) {
    char file[2 * FILE_NAME_BYTES];
    snprintf(file, sizeof file, "%s.%s", stem, suffix);
    int error = bytes ? write_new(file, bytes, size) : ENOMEM;
    if (error)
        warn(file, error);
}

static void put_comment(FILE *listing, const char *title, const char *value) {
    struct text line = {0};
    text_escape(&line, value);
    fprintf(listing, "; %s %s\n", title, line.data ? line.data : "");
    text_free(&line);
}

// The rewritten kernel's if it is given, else the original's.
static void write_listing(const char *stem, const struct kernel *kernel, const struct rewrite *rewrite,
                          const void *placed) {
    char *bytes = NULL, refusal[EMU_REFUSAL_TEXT_BYTES];
    size_t size = 0;
    FILE *listing = open_memstream(&bytes, &size);
    if (listing) {
        put_comment(listing, "kernel", kernel->metadata->name);
        if (rewrite->refused) {
            emu_refusal_text(&rewrite->refusal, refusal, sizeof refusal);
            put_comment(listing, "refused:", refusal);
        }
        if (placed) {
            fputs("; offset, origin, the pass that inserted it\n", listing);
            emu_list_rewritten(&rewrite->result, placed, listing);
        } else {
            fprintf(listing, "; offset from its entry, which is 0x%" PRIx64 " in the object\n",
                    kernel->metadata->entry);
            emu_list_original(kernel->object->parsed, kernel->metadata, listing);
        }
    }
    bool whole = listing && !ferror(listing);
    whole = listing && !fclose(listing) && whole;
    write_part(stem, placed ? "rewritten.txt" : "original.txt", whole ? bytes : NULL, size);
    free(bytes);
}

void dump_rewrite(const struct kernel *kernel, const struct rewrite *rewrite, const void *placed) {
    if (!settings()->dump)
        return;
    char storage[FILE_NAME_BYTES];
    struct text stem = text_in(storage, sizeof storage);
    int error = begin(kernel, &stem);
    if (error)
        return warn("a code object", error);
    write_listing(stem.data, kernel, rewrite, NULL);
    if (!placed)
        return;
    write_part(stem.data, "rewritten.hsaco", placed, rewrite->result.size);
    write_listing(stem.data, kernel, rewrite, placed);
}

static void keep(hsa_executable_t executable, hsa_loaded_code_object_t loaded) {
    struct original found = {.executable = executable};
    uint64_t file = 0;
    __auto_type get_info = hsa_loader.hsa_ven_amd_loader_loaded_code_object_get_info;
    get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE, &found.base);
    get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE, &file);
    get_info(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE, &found.size);
    struct original *original = file ? malloc(sizeof *original) : NULL;
    if (!original || !(found.image = malloc(found.size)))
        return free(original);
    memcpy(found.image, (const void *)file, found.size);
    pthread_mutex_lock(&lock);
    *original = found;
    original->next = originals;
    originals = original;
    pthread_mutex_unlock(&lock);
}

HSA_HOOK(hsa_status_t, hsa_executable_load_agent_code_object,
         (hsa_executable_t executable, hsa_agent_t agent, hsa_code_object_reader_t reader, const char *options,
          hsa_loaded_code_object_t *wanted)) {
    hsa_loaded_code_object_t own, *loaded = wanted ? wanted : &own;
    hsa_status_t status = HSA_NEXT(hsa_executable_load_agent_code_object)(executable, agent, reader, options, loaded);
    if (status == HSA_STATUS_SUCCESS)
        keep(executable, *loaded);
    return status;
}

void dump_forget(const hsa_executable_t *executable) {
    pthread_mutex_lock(&lock);
    for (struct original **link = &originals, *original; (original = *link);) {
        if (executable && original->executable.handle != executable->handle) {
            link = &original->next;
            continue;
        }
        *link = original->next;
        free(original->image);
        free(original);
    }
    pthread_mutex_unlock(&lock);
}

// With its parents. Returns 0 or an error number.
static int make_folder(void) {
    char storage[PATH_MAX];
    struct text path = text_in(storage, sizeof storage);
    output_expand_path(&path, settings()->dump);
    text_append(&path, "/", 1);
    if (path.truncated)
        return ENAMETOOLONG;
    for (char *slash = storage; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(storage, ACCESSPERMS) && errno != EEXIST)
            return errno;
    }
    return access(storage, W_OK | X_OK) ? errno : 0;
}

void dump_start(void) {
    int saved_errno = errno, error = settings()->dump ? make_folder() : 0;
    if (error)
        warn("anything", error);
    else if (settings()->dump)
        HSA_INSTALL(hsa_executable_load_agent_code_object);
    errno = saved_errno;
}
