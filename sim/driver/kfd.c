// The device files and the table of KFD's ioctls. A device file is an empty memfd, known again by its inode.
#include "sim/driver/kfd.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/address_space.h"
#include "sim/driver/buffers.h"
#include "sim/driver/doorbell.h"
#include "sim/driver/events.h"
#include "sim/driver/gem.h"
#include "sim/driver/managed.h"
#include "sim/driver/mappings.h"
#include "sim/driver/queues.h"
#include "sim/driver/sync_objects.h"
#include "sim/log.h"

#define RENDER_NODE "/dev/dri/renderD"

struct device_file {
    int descriptor;
    dev_t filesystem;
    _Atomic ino_t inode; // 0 until the first open
};

static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static struct device_file files[1 + MAX_GPUS]; // KFD, then the render nodes
static atomic_bool any_opened;

// As with the real driver, a child inherits no queue, event or memory, and may start the runtime afresh.
static void reset_after_fork(void) {
    pthread_mutex_init(&files_lock, NULL);
    engine_reset_after_fork();
    doorbell_reset_after_fork();
    queues_reset_after_fork();
    events_reset_after_fork();
    sync_objects_reset_after_fork();
    gem_reset_after_fork();
    buffers_reset_after_fork();
    mappings_reset_after_fork();
    managed_reset_after_fork();
    storage_reset_after_fork();
}

int device_file_at(const char *path) {
    if (!path || strncmp(path, "/dev/", 5) != 0)
        return DEVICE_FILE_NONE;
    if (strcmp(path, "/dev/kfd") == 0)
        return DEVICE_FILE_KFD;
    if (strncmp(path, RENDER_NODE, strlen(RENDER_NODE)) != 0)
        return DEVICE_FILE_NONE;
    char *end;
    unsigned long index = strtoul(path + strlen(RENDER_NODE), &end, 10) - FIRST_RENDER_MINOR;
    return !*end && index < MAX_GPUS ? (int)index : DEVICE_FILE_NONE;
}

int device_file_behind(int descriptor) {
    struct stat status;
    if (descriptor < 0 || !atomic_load(&any_opened) || fstat(descriptor, &status) != 0 || status.st_ino == 0)
        return DEVICE_FILE_NONE;
    for (int i = 0; i <= MAX_GPUS; i++)
        if (files[i].inode == status.st_ino && files[i].filesystem == status.st_dev)
            return i - 1;
    return DEVICE_FILE_NONE;
}

static int create(struct device_file *file) {
    struct stat status;
    file->descriptor = memfd_create("rocsim-device", MFD_CLOEXEC);
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return -errno;
    file->filesystem = status.st_dev;
    file->inode = status.st_ino;
    if (!atomic_exchange(&any_opened, true))
        pthread_atfork(NULL, NULL, reset_after_fork);
    return 0;
}

int device_file_descriptor(int file) {
    if (machine()->count == 0 || file < DEVICE_FILE_KFD || file >= (int)machine()->count)
        return -ENOENT;
    struct device_file *entry = &files[file + 1];
    pthread_mutex_lock(&files_lock);
    // A forked child may have closed every descriptor that it inherited.
    int result = entry->inode && device_file_behind(entry->descriptor) == file ? 0 : create(entry);
    if (result == 0)
        result = entry->descriptor;
    pthread_mutex_unlock(&files_lock);
    return result;
}

int device_file_open(int file) {
    int descriptor = device_file_descriptor(file);
    if (descriptor >= 0 && (descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    return descriptor;
}

void *device_file_map(int file, void *address, size_t length, int protection, int flags, off_t offset) {
    if (file != DEVICE_FILE_KFD)
        return buffer_map_to_cpu(offset, address, length, protection, flags);
    // Doorbells and the page of cache-flush registers. Nothing needs the values that are stored there.
    void *mapped = mmap(address, length, protection, (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped != MAP_FAILED)
        doorbell_mapped(offset, mapped, length);
    return mapped;
}

// 1.14 has event ages, and ROCr offers virtual memory from 1.15 on.
static int get_version(void *arguments) {
    *(struct kfd_version *)arguments = (struct kfd_version){1, 15};
    return 0;
}

static int get_apertures(void *arguments) {
    struct kfd_get_apertures *request = arguments;
    unsigned room = request->count, count = machine()->count;
    for (unsigned i = 0; i < room && i < count; i++)
        request->apertures[i] = (struct kfd_apertures){
            .lds_base = LDS_APERTURE_BASE,
            .lds_limit = LDS_APERTURE_BASE + UINT32_MAX,
            .scratch_base = SCRATCH_APERTURE_BASE,
            .scratch_limit = SCRATCH_APERTURE_BASE + UINT32_MAX,
            .gpuvm_base = 0x10000,
            .gpuvm_limit = (UINT64_C(1) << 47) - 1,
            .gpu_id = machine()->devices[i].id,
        };
    request->count = room && room < count ? room : count;
    return 0;
}

static int get_clock_counters(void *arguments) {
    struct kfd_clock_counters *clocks = arguments;
    clocks->cpu = clocks->system = host_clock_ns();
    clocks->gpu = gpu_clock_at(clocks->cpu); // one reading: a pause between two would skew every event's time
    clocks->system_frequency = 1000000000;
    return 0;
}

// A negative mode asks for the current one. No simulated GPU can retry a page fault.
static int set_xnack_mode(void *arguments) {
    int32_t *mode = arguments;
    if (*mode > 0)
        return -EPERM;
    *mode = 0;
    return 0;
}

// Without this claim ROCr would try to dump a GPU core itself after a fault, through the debugger's ioctls.
static int enable_runtime(void *arguments) {
    ((struct kfd_runtime_enable *)arguments)->capabilities = KFD_RUNTIME_CORE_DUMPS;
    return 0;
}

static int accept_unused(void *arguments) {
    (void)arguments;
    return 0;
}

static int unsupported(void *arguments) {
    (void)arguments;
    return -EINVAL;
}

static int (*const handlers[1 << _IOC_NRBITS])(void *) = {
    [KFD_GET_VERSION] = get_version,
    [KFD_GET_PROCESS_APERTURES_NEW] = get_apertures,
    [KFD_GET_CLOCK_COUNTERS] = get_clock_counters,
    [KFD_SET_XNACK_MODE] = set_xnack_mode,
    [KFD_RUNTIME_ENABLE] = enable_runtime,
    [KFD_ALLOC_MEMORY_OF_GPU] = kfd_allocate_memory,
    [KFD_FREE_MEMORY_OF_GPU] = kfd_free_memory,
    [KFD_MAP_MEMORY_TO_GPU] = kfd_map_memory,
    [KFD_UNMAP_MEMORY_FROM_GPU] = kfd_unmap_memory,
    [KFD_GET_DMABUF_INFO] = kfd_get_dmabuf_info,
    [KFD_IMPORT_DMABUF] = kfd_import_dmabuf,
    [KFD_EXPORT_DMABUF] = kfd_export_dmabuf,
    [KFD_IPC_IMPORT] = kfd_ipc_import,
    [KFD_IPC_EXPORT] = kfd_ipc_export,
    [KFD_AVAILABLE_MEMORY] = kfd_available_memory,
    [KFD_CREATE_EVENT] = kfd_create_event,
    [KFD_DESTROY_EVENT] = kfd_destroy_event,
    [KFD_SET_EVENT] = kfd_set_event,
    [KFD_RESET_EVENT] = kfd_reset_event,
    [KFD_WAIT_EVENTS] = kfd_wait_events,
    [KFD_CREATE_QUEUE] = kfd_create_queue,
    [KFD_DESTROY_QUEUE] = kfd_destroy_queue,
    [KFD_UPDATE_QUEUE] = kfd_update_queue,
    [KFD_ALLOC_QUEUE_GWS] = kfd_allocate_queue_gws,
    [KFD_ACQUIRE_VM] = accept_unused,
    [KFD_SET_MEMORY_POLICY] = accept_unused,
    [KFD_SET_SCRATCH_BACKING_VA] = accept_unused,
    [KFD_SET_TRAP_HANDLER] = accept_unused,
    [KFD_SET_CU_MASK] = kfd_set_cu_mask,
    [KFD_GET_TILE_CONFIG] = accept_unused,
    [KFD_SVM] = kfd_svm,
    [KFD_SMI_EVENTS] = unsupported,
};

int kfd_ioctl(unsigned long request, void *arguments) {
    int (*handler)(void *) = handlers[_IOC_NR(request)];
    if (_IOC_TYPE(request) != KFD_IOCTL_TYPE)
        return -ENOTTY;
    if (!handler) {
        sim_log("KFD ioctl %#lx is not simulated", _IOC_NR(request));
        return -EINVAL;
    }
    return arguments ? handler(arguments) : -EFAULT;
}
