// A process holds its file by `flock`, until it ends in whatever way. The descriptor must stay open for that: on a
// container's overlay file system a mapping keeps no lock. Files are written in place, so links, bind mounts and open
// descriptors stay good.
#include "shim/own_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/output.h"
#include "shim/log.h"

enum { OPEN_FLAGS = O_RDWR | O_CLOEXEC | O_NOCTTY };

struct own_file own_file(const char *pattern) {
    struct own_file file = {.pattern = pattern, .descriptor = -1};
    struct text path = text_in(file.path, sizeof file.path);
    struct stat status;
    if (pattern) {
        output_expand_path(&path, pattern);
        file.is_stream = output_stream(pattern) >= 0 || (!stat(file.path, &status) && !S_ISREG(status.st_mode));
    }
    return file;
}

// Creates the first free one of NAME.1.EXTENSION, NAME.2.EXTENSION and so on. Returns its descriptor, or -1.
static int create_beside(const char *path, mode_t mode, char beside[PATH_MAX]) {
    const char *dot = strrchr(path, '.'), *slash = strrchr(path, '/');
    const char *extension = dot && (!slash || dot > slash + 1) ? dot : path + strlen(path);
    for (unsigned number = 1;; number++) {
        struct text name = text_in(beside, PATH_MAX);
        text_printf(&name, "%.*s.%u%s", (int)(extension - path), path, number, extension);
        errno = ENAMETOOLONG;
        int descriptor = name.truncated ? -1 : open(beside, OPEN_FLAGS | O_CREAT | O_EXCL, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

// Returns 0 or an error number. The copy is no easier to read than the original.
static int keep_earlier(int descriptor, const char *path) {
    struct stat status;
    char beside[PATH_MAX];
    if (fstat(descriptor, &status) || !status.st_size)
        return 0;
    const char *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return errno;
    int copy = create_beside(path, status.st_mode & DEFFILEMODE, beside);
    int error = copy < 0 ? errno : output_write(copy, bytes, status.st_size);
    munmap((void *)bytes, status.st_size);
    if (copy >= 0)
        close(copy);
    if (copy >= 0 && error)
        unlink(beside);
    if (!error)
        log_info("what %s held is kept in %s", path, beside);
    return error;
}

static bool is_held_by_another(int descriptor) { return flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; }

// A program that has closed a standard stream may still write to it.
static int above_streams(int descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int higher = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return higher;
}

// Returns 0 or an error number. Inlined, its paths would be on the small stack of a signal handler at every write.
__attribute__((noinline)) static int claim(struct own_file *file) {
    char storage[PATH_MAX];
    struct text wanted = text_in(storage, sizeof storage);
    output_expand_path(&wanted, file->pattern);
    errno = ENAMETOOLONG;
    int descriptor = wanted.truncated ? -1 : open(storage, OPEN_FLAGS | O_CREAT, DEFFILEMODE), error;
    memcpy(file->path, storage, wanted.length + 1);
    if (descriptor >= 0 && is_held_by_another(descriptor)) {
        close(descriptor);
        if ((descriptor = create_beside(storage, DEFFILEMODE, file->path)) >= 0)
            log_info("another process is writing %s, so this one writes %s", storage, file->path);
    } else if (descriptor >= 0 && (error = keep_earlier(descriptor, storage))) {
        log_warn("%s is replaced, and what it held cannot be kept beside it: %s", storage, strerror(error));
    }
    struct stat status;
    if ((file->descriptor = above_streams(descriptor)) < 0 || fstat(file->descriptor, &status))
        return errno;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    return 0;
}

static bool is_claimed(const struct own_file *file, const struct stat *status) {
    return status->st_dev == file->device && status->st_ino == file->inode;
}

// The program may have removed or renamed the file, or closed the descriptor and used its number again.
static bool still_holds(struct own_file *file) {
    struct stat status;
    if (!fstat(file->descriptor, &status) && is_claimed(file, &status)) {
        if (stat(file->path, &status) ? errno != ENOENT : is_claimed(file, &status))
            return true;
        close(file->descriptor);
    }
    file->descriptor = -1;
    return false;
}

int own_file_write(struct own_file *file, uint64_t offset, const char *bytes, size_t length) {
    int saved_errno = errno, error = 0;
    if (!still_holds(file))
        error = offset ? ESTALE : claim(file);
    if (!error) {
        off_t before = lseek(file->descriptor, 0, SEEK_END), after = (off_t)(offset + length);
        error = output_write_at(file->descriptor, (off_t)offset, bytes, length);
        if (!error && before > after && ftruncate(file->descriptor, after))
            error = errno;
    }
    errno = saved_errno;
    return error;
}

bool allowance_covers(struct allowance *allowance, uint64_t most_debt_ns) {
    return allowance->paid_at < host_clock_ns() + most_debt_ns;
}

void allowance_spend(struct allowance *allowance, uint64_t cost_ns) {
    uint64_t now = host_clock_ns(), paid_at = allowance->paid_at;
    allowance->paid_at = (paid_at > now ? paid_at : now) + cost_ns;
}
