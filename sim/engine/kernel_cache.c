/* Keeps prepared kernels between dispatches, and drops those whose code changed or that were not used for long. */
#include "sim/engine/kernel.h"
#include "sim/settings.h"

#include <string.h>

enum { BUCKETS = 256, TRIM_PERIOD = 32 /* new kernels */, BYTE_LIMIT = 256 << 20 };

static struct {
    pthread_mutex_t lock;
    struct kernel *buckets[BUCKETS];
    uint64_t clock, created;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

enum host_simd host_simd_level(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
        return SIMD_AVX512;
    /* Every processor with these three has F16C too. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))
        return SIMD_AVX2;
#endif
    return SIMD_PORTABLE;
}

static enum host_simd allowed_simd_level(void) {
    return host_simd_level() < sim_settings()->simd ? host_simd_level() : sim_settings()->simd;
}

static void evict(struct kernel **link) {
    struct kernel *kernel = *link;
    *link = kernel->next_in_bucket;
    kernel->cached = false;
    if (kernel->users == 0)
        kernel_destroy(kernel);
}

static void trim(void) {
    for (;;) {
        struct kernel **oldest = NULL;
        size_t idle_bytes = 0;
        for (unsigned i = 0; i < BUCKETS; i++)
            for (struct kernel **link = &cache.buckets[i]; *link; link = &(*link)->next_in_bucket) {
                if ((*link)->users)
                    continue;
                idle_bytes += (*link)->arena.total;
                if (!oldest || (*link)->last_use < (*oldest)->last_use)
                    oldest = link;
            }
        if (!oldest || idle_bytes <= BYTE_LIMIT)
            return;
        evict(oldest);
    }
}

static bool still_serves(struct kernel *kernel, const struct dispatch *dispatch) {
    return memcmp(&kernel->descriptor, &dispatch->descriptor, sizeof kernel->descriptor) == 0 &&
           (kernel->code_generation == dispatch->code_generation || kernel_is_current(kernel));
}

struct kernel *kernel_acquire(const struct dispatch *dispatch) {
    pthread_mutex_lock(&cache.lock);
    struct kernel **bucket = &cache.buckets[(dispatch->kernel_object >> 6 ^ dispatch->kernel_object >> 14) % BUCKETS];
    struct kernel **link = bucket;
    while (*link && ((*link)->object != dispatch->kernel_object || (*link)->gpu != dispatch->gpu))
        link = &(*link)->next_in_bucket;
    struct kernel *kernel = *link;
    if (kernel && !still_serves(kernel, dispatch)) {
        evict(link);
        kernel = NULL;
    }
    if (!kernel) {
        if (++cache.created % TRIM_PERIOD == 0)
            trim();
        kernel = kernel_create(dispatch, sim_settings()->strict, allowed_simd_level());
        kernel->cached = true;
        kernel->next_in_bucket = *bucket;
        *bucket = kernel;
    }
    kernel->code_generation = dispatch->code_generation;
    kernel->last_use = ++cache.clock;
    kernel->users++;
    pthread_mutex_unlock(&cache.lock);
    return kernel;
}

void kernel_release(struct kernel *kernel) {
    pthread_mutex_lock(&cache.lock);
    if (--kernel->users == 0 && !kernel->cached)
        kernel_destroy(kernel);
    pthread_mutex_unlock(&cache.lock);
}

void kernel_cache_reset_after_fork(void) {
    memset(&cache, 0, sizeof cache);
    pthread_mutex_init(&cache.lock, NULL);
}
