// Writes the simulated /sys and /dev files to disk, and redirects paths to them.
//
// The folder is named by a hash of its content. Processes that simulate the same machine share it, so it needs no
// clean-up and a crash leaves nothing new behind.
#include "sim/driver/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/output.h"
#include "sim/driver/machine.h"
#include "sim/settings.h"

_Static_assert(PCI_DOMAIN == 0xa0, "the prefixes spell it out");

// A prefix that ends in a colon covers every name that starts with it; any other covers one name and what is below.
static const char *const prefixes[] = {
    "/sys/devices/virtual/kfd", "/sys/class/kfd",           "/sys/module/amdgpu",         "/sys/class/drm", "/dev/kfd",
    "/sys/devices/pci00a0:",    "/sys/class/pci_bus/00a0:", "/sys/bus/pci/devices/00a0:", "/dev/dri",
};

static char root[PATH_MAX]; // empty when the files could not be written

static bool is_simulated(const char *path) {
    if (!path || (strncmp(path, "/sys/", 5) != 0 && strncmp(path, "/dev/", 5) != 0))
        return false;
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        size_t length = strlen(prefixes[i]);
        if (strncmp(path, prefixes[i], length) == 0 &&
            (path[length - 1] == ':' || !path[length] || path[length] == '/'))
            return true;
    }
    return false;
}

static bool make_parents(int folder, const char *path) {
    char parent[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        if (mkdirat(folder, parent, 0700) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

// Another process may be writing the same entry, so a file appears whole or not at all.
static bool write_entry(int folder, char kind, const char *path, const char *content) {
    struct stat status;
    if (fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    if (!make_parents(folder, path))
        return false;
    if (kind == SYSFS_LINK)
        return symlinkat(content, folder, path) == 0 || errno == EEXIST;

    char draft[64];
    snprintf(draft, sizeof draft, "draft-%d-%" PRIu64, getpid(), host_clock_ns());
    int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, path[0] == 'd' ? 0600 : 0400);
    if (file < 0)
        return false;
    bool written = output_write(file, content, strlen(content)) == 0 && renameat(folder, draft, folder, path) == 0;
    close(file);
    if (!written)
        unlinkat(folder, draft, 0);
    return written;
}

static bool write_entries(int folder, const struct text *listing) {
    for (const char *entry = listing->data; entry < listing->data + listing->length;) {
        const char *content = entry + strlen(entry) + 1;
        if (!write_entry(folder, entry[0], entry + 1, content))
            return false;
        entry = content + strlen(content) + 1;
    }
    return true;
}

static bool make_private_folder(const char *path) {
    struct stat status;
    return (mkdir(path, 0700) == 0 || errno == EEXIST) && lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && !(status.st_mode & 077);
}

static uint64_t fnv_hash(const struct text *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < text->length; i++)
        hash = (hash ^ (uint8_t)text->data[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static bool write_tree_in(const char *place, const struct text *listing) {
    char storage[PATH_MAX], resolved[PATH_MAX];
    struct text path = text_in(storage, sizeof storage);
    if (!place || place[0] != '/' || is_simulated(place))
        return false;
    text_printf(&path, "%s/rocsim-%u", place, geteuid());
    if (path.truncated || !make_private_folder(path.data))
        return false;
    text_printf(&path, "/%016" PRIx64, fnv_hash(listing));
    if (path.truncated || !make_private_folder(path.data) || !realpath(path.data, resolved))
        return false;
    int folder = open(resolved, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool written = write_entries(folder, listing);
    close(folder);
    if (written)
        memcpy(root, resolved, strlen(resolved) + 1);
    return written;
}

static void write_tree(void) {
    if (machine()->count == 0)
        return;
    struct text listing = {0};
    topology_describe(&listing);
    if (listing.truncated || !(write_tree_in(getenv("TMPDIR"), &listing) || write_tree_in("/tmp", &listing) ||
                               write_tree_in("/dev/shm", &listing)))
        sim_refuse_setting("cannot write a private folder rocsim-%u in TMPDIR, /tmp or /dev/shm", geteuid());
    text_free(&listing);
}

const char *sysfs_redirect(const char *path, char storage[PATH_MAX]) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_simulated(path))
        return path;
    int saved = errno;
    pthread_once(&once, write_tree);
    // The empty path does not exist. Without a tree, a real GPU's files must not show through.
    if (!root[0] || snprintf(storage, PATH_MAX, "%s%s", root, path) >= PATH_MAX)
        storage[0] = '\0';
    errno = saved;
    return storage;
}

void sysfs_restore(char *path) {
    size_t length = strlen(root);
    if (strncmp(path, root, length) == 0 && path[length] == '/')
        memmove(path, path + length, strlen(path + length) + 1);
}
