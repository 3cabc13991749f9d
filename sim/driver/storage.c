// Device memory, and its sharing between processes.
//
// A process keeps all its storages in one sparse memfd, its arena, so memory costs nothing until it is touched and no
// descriptor is spent per buffer. Offsets are never reused. The page before a shared storage holds its label.
//
// Whoever uses a shared storage holds a read lock on its label, through an open file description of its own: a process
// through its view of the arena, a dma-buf through itself. The one who can get a write lock is the last, and frees
// the pages. A dma-buf is a fresh description of the arena whose file position is the storage's offset.
#include "sim/driver/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/driver/kfd_abi.h"
#include "sim/settings.h"

#define ARENA_NAME "rocsim-memory"
#define ARENA_LINK "/memfd:" ARENA_NAME
#define LABEL_MAGIC UINT64_C(0x316d6973636f72) // "rocsim1"

struct arena {
    int descriptor;
    ino_t inode;
    unsigned references;
    struct arena *next;
};

static struct {
    pthread_mutex_t lock;
    struct arena *arenas, *own;
    uint64_t own_end;
    uint64_t used[MAX_GPUS];
    struct storage *shared, *released;
    struct storage_ticket *oldest, *newest;
    uint64_t last_ticket;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

void storage_reset_after_fork(void) {
    for (struct arena *arena = state.arenas; arena; arena = arena->next)
        close(arena->descriptor);
    state = (__typeof__(state)){.lock = PTHREAD_MUTEX_INITIALIZER};
}

// Takes over `descriptor`, and returns a reference to this process's one view of that arena.
static struct arena *adopt_arena(int descriptor) {
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return NULL;
    struct arena *arena = state.arenas;
    while (arena && arena->inode != status.st_ino)
        arena = arena->next;
    if (!arena && (arena = malloc(sizeof *arena))) {
        *arena = (struct arena){.descriptor = descriptor, .inode = status.st_ino, .next = state.arenas};
        state.arenas = arena;
    } else {
        close(descriptor);
    }
    if (arena)
        arena->references++;
    return arena;
}

static void release_arena(struct arena *arena) {
    if (--arena->references > 0)
        return;
    struct arena **link = &state.arenas;
    while (*link != arena)
        link = &(*link)->next;
    *link = arena->next;
    close(arena->descriptor);
    free(arena);
}

// Opens a new description of an arena that process `pid` holds (0: this one), and of no other kind of file.
static int reopen_arena(uint32_t pid, int descriptor) {
    char path[64], target[sizeof ARENA_LINK] = "";
    if (pid)
        snprintf(path, sizeof path, "/proc/%u/fd/%d", pid, descriptor);
    else
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (readlink(path, target, sizeof target - 1) < 0 || strcmp(target, ARENA_LINK) != 0)
        return -1;
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool lock_label(int descriptor, uint64_t offset, short type) {
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = offset - PAGE_BYTES, .l_len = 1};
    return fcntl(descriptor, F_OFD_SETLK, &range) == 0;
}

static bool read_label(const struct arena *arena, uint64_t offset, struct storage_label *label) {
    return pread(arena->descriptor, label, sizeof *label, offset - PAGE_BYTES) == sizeof *label &&
           label->magic == LABEL_MAGIC;
}

void *storage_map(const struct storage *storage, void *address, size_t length, int protection, int flags) {
    if (!storage->arena || length > storage->label.size) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    void *mapped = mmap(address, length, protection, (flags & MAP_FIXED) | MAP_SHARED, storage->arena->descriptor,
                        storage->offset);
    if (mapped != MAP_FAILED)
        madvise(mapped, length, MADV_DONTFORK);
    return mapped;
}

static bool map_for_gpu(struct storage *storage) {
    storage->host = storage_map(storage, NULL, storage->label.size, PROT_READ | PROT_WRITE, 0);
    return storage->host != MAP_FAILED;
}

static bool place_in_own_arena(struct storage *storage) {
    if (!state.own && !(state.own = adopt_arena(memfd_create(ARENA_NAME, MFD_CLOEXEC))))
        return false;
    storage->arena = state.own;
    storage->offset = state.own_end + PAGE_BYTES;
    uint64_t end = storage->offset + storage->label.size;
    struct rlimit file_size; // growing past it would raise SIGXFSZ
    if (getrlimit(RLIMIT_FSIZE, &file_size) != 0 || end > file_size.rlim_cur ||
        ftruncate(state.own->descriptor, end) != 0 || !map_for_gpu(storage))
        return false;
    state.own_end = end;
    state.own->references++;
    return true;
}

uint64_t storage_available(const struct device *device) {
    pthread_mutex_lock(&state.lock);
    uint64_t available = sim_settings()->memory_bytes - state.used[device->gpu.index];
    pthread_mutex_unlock(&state.lock);
    return available;
}

int storage_create(const struct device *device, uint64_t size, uint32_t kfd_flags, void *user_pointer,
                   struct storage **result) {
    struct storage *storage = malloc(sizeof *storage);
    if (!storage)
        return -ENOMEM;
    *storage = (struct storage){
        .label = {.magic = LABEL_MAGIC, .size = size, .kfd_flags = kfd_flags, .gpu_id = device->id},
        .host = kfd_flags & KFD_MEMORY_USERPTR ? user_pointer : NULL,
        .references = 1,
        .charged = kfd_flags & KFD_MEMORY_VRAM,
    };
    uint64_t *used = &state.used[device->gpu.index];
    pthread_mutex_lock(&state.lock);
    bool placed = !storage->charged || size <= sim_settings()->memory_bytes - *used;
    if (placed && (kfd_flags & (KFD_MEMORY_VRAM | KFD_MEMORY_GTT)))
        placed = place_in_own_arena(storage);
    if (placed && storage->charged)
        *used += size;
    pthread_mutex_unlock(&state.lock);
    if (!placed) {
        free(storage);
        return -ENOMEM;
    }
    *result = storage;
    return 0;
}

void storage_retain(struct storage *storage) {
    pthread_mutex_lock(&state.lock);
    storage->references++;
    pthread_mutex_unlock(&state.lock);
}

// Returns whether no other process and no dma-buf holds the storage.
static bool stop_sharing(struct storage *storage) {
    struct storage **link = &state.shared;
    while (*link != storage)
        link = &(*link)->next_shared;
    *link = storage->next_shared;
    // Unlock first: of two processes that leave at once, one then gets the write lock.
    lock_label(storage->arena->descriptor, storage->offset, F_UNLCK);
    return lock_label(storage->arena->descriptor, storage->offset, F_WRLCK);
}

static void destroy(struct storage *storage) {
    int descriptor = storage->arena->descriptor;
    munmap(storage->host, storage->label.size);
    if (!storage->shared || stop_sharing(storage))
        fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, storage->offset - PAGE_BYTES,
                  storage->label.size + PAGE_BYTES);
    if (storage->shared)
        lock_label(descriptor, storage->offset, F_UNLCK);
    release_arena(storage->arena);
    free(storage);
}

// The list of released storages runs from the newest to the oldest.
static void destroy_unreachable(void) {
    struct storage **link = &state.released;
    while (*link && state.oldest && state.oldest->number <= (*link)->released_at)
        link = &(*link)->next_released;
    while (*link) {
        struct storage *storage = *link;
        *link = storage->next_released;
        destroy(storage);
    }
}

void storage_release(struct storage *storage) {
    pthread_mutex_lock(&state.lock);
    if (--storage->references == 0 && !storage->arena) {
        free(storage);
    } else if (storage->references == 0) {
        if (storage->charged)
            state.used[device_by_id(storage->label.gpu_id)->gpu.index] -= storage->label.size;
        storage->charged = false;
        storage->released_at = state.last_ticket;
        storage->next_released = state.released;
        state.released = storage;
        destroy_unreachable();
    }
    pthread_mutex_unlock(&state.lock);
}

void storage_take_ticket(struct storage_ticket *ticket) {
    pthread_mutex_lock(&state.lock);
    *ticket = (struct storage_ticket){.number = ++state.last_ticket, .older = state.newest};
    *(state.newest ? &state.newest->newer : &state.oldest) = ticket;
    state.newest = ticket;
    pthread_mutex_unlock(&state.lock);
}

void storage_return_ticket(struct storage_ticket *ticket) {
    pthread_mutex_lock(&state.lock);
    *(ticket->older ? &ticket->older->newer : &state.oldest) = ticket->newer;
    *(ticket->newer ? &ticket->newer->older : &state.newest) = ticket->older;
    if (!ticket->older)
        destroy_unreachable();
    pthread_mutex_unlock(&state.lock);
}

static void mark_shared(struct storage *storage) {
    storage->shared = true;
    storage->next_shared = state.shared;
    state.shared = storage;
}

static int write_label(const struct storage *storage) {
    ssize_t written =
        pwrite(storage->arena->descriptor, &storage->label, sizeof storage->label, storage->offset - PAGE_BYTES);
    return written == sizeof storage->label ? 0 : -ENOMEM;
}

static int share(struct storage *storage) {
    if (!storage->arena)
        return -EPERM; // as the real driver answers for a user pointer
    int result = 0;
    pthread_mutex_lock(&state.lock);
    if (!storage->shared) {
        result = lock_label(storage->arena->descriptor, storage->offset, F_RDLCK) ? write_label(storage) : -ENOLCK;
        if (result == 0)
            mark_shared(storage);
    }
    pthread_mutex_unlock(&state.lock);
    return result;
}

int storage_write_label(struct storage *storage) {
    int result = share(storage);
    return result ? result : write_label(storage);
}

void storage_read_label(struct storage *storage) {
    struct storage_label label;
    if (storage->shared && read_label(storage->arena, storage->offset, &label)) {
        storage->label.metadata_size = label.metadata_size;
        memcpy(storage->label.metadata, label.metadata, sizeof label.metadata);
    }
}

int storage_export_descriptor(struct storage *storage) {
    int result = share(storage);
    if (result)
        return result;
    int descriptor = reopen_arena(0, storage->arena->descriptor);
    if (descriptor < 0)
        return -EMFILE;
    if (lock_label(descriptor, storage->offset, F_RDLCK) && lseek(descriptor, storage->offset, SEEK_SET) >= 0)
        return descriptor;
    close(descriptor);
    return -ENOLCK;
}

int storage_export_handle(struct storage *storage, uint32_t handle[4]) {
    int result = share(storage);
    if (result)
        return result;
    handle[0] = getpid();
    handle[1] = storage->arena->descriptor;
    memcpy(&handle[2], &storage->offset, sizeof storage->offset);
    return 0;
}

// A storage that is released but not yet destroyed still holds this process's lock, so it is taken back.
static struct storage *find_shared(const struct arena *arena, uint64_t offset) {
    struct storage *storage = state.shared;
    while (storage && (storage->arena != arena || storage->offset != offset))
        storage = storage->next_shared;
    if (storage && storage->references++ == 0) {
        struct storage **link = &state.released;
        while (*link != storage)
            link = &(*link)->next_released;
        *link = storage->next_released;
    }
    return storage;
}

static struct storage *open_shared(struct arena *arena, uint64_t offset) {
    struct storage *storage = malloc(sizeof *storage);
    if (!storage)
        return NULL;
    *storage = (struct storage){.arena = arena, .offset = offset, .references = 1};
    if (lock_label(arena->descriptor, offset, F_RDLCK) && read_label(arena, offset, &storage->label) &&
        device_by_id(storage->label.gpu_id) && map_for_gpu(storage)) {
        arena->references++;
        mark_shared(storage);
        return storage;
    }
    lock_label(arena->descriptor, offset, F_UNLCK);
    free(storage);
    return NULL;
}

static int import(uint32_t pid, int descriptor, uint64_t offset, struct storage **result) {
    *result = NULL;
    pthread_mutex_lock(&state.lock);
    struct arena *arena = adopt_arena(reopen_arena(pid, descriptor));
    if (arena) {
        if (!(*result = find_shared(arena, offset)))
            *result = open_shared(arena, offset);
        release_arena(arena);
    }
    pthread_mutex_unlock(&state.lock);
    return *result ? 0 : -EINVAL;
}

int storage_import_descriptor(int descriptor, struct storage **result) {
    return import(0, descriptor, lseek(descriptor, 0, SEEK_CUR), result);
}

int storage_import_handle(const uint32_t handle[4], struct storage **result) {
    uint64_t offset;
    memcpy(&offset, &handle[2], sizeof offset);
    return handle[0] ? import(handle[0], handle[1], offset, result) : -EINVAL;
}
