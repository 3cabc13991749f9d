/* One kernel's table of blocks. */
#include "sim/engine/kernel.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_BUCKET_COUNT = 16 };

static uint32_t initial_mode(const struct isa_target *target, const struct isa_kernel_setup *setup) {
    uint32_t mode = setup->float_mode | (setup->fp16_overflow ? MODE_FP16_OVERFLOW : 0);
    if (target->generation < ISA_GFX12)
        mode |= (setup->dx10_clamp ? MODE_DX10_CLAMP : 0) | (setup->ieee_mode ? MODE_IEEE : 0);
    return mode;
}

/* ROCr's copy kernels are hand-written, and their register counts mean something else on each generation. */
static void make_room_for_runtime_kernel(const struct isa_target *target, struct isa_kernel_setup *setup) {
    enum { RUNTIME_VGPRS = 64 };
    setup->sgprs = target->sgprs;
    if (setup->vgprs < RUNTIME_VGPRS)
        setup->vgprs = RUNTIME_VGPRS;
}

struct kernel *kernel_create(const struct dispatch *dispatch, bool strict, enum host_simd simd) {
    struct kernel *kernel = allocate_or_abort(sizeof *kernel);
    const struct isa_target *target = isa_target_named(dispatch->gpu->name);
    struct isa_descriptor descriptor;
    memcpy(&descriptor, &dispatch->descriptor, sizeof descriptor);
    isa_descriptor_read(target, &descriptor, &kernel->setup);
    if (dispatch->internal)
        make_room_for_runtime_kernel(target, &kernel->setup);
    kernel->gpu = dispatch->gpu;
    kernel->object = dispatch->kernel_object;
    kernel->descriptor = dispatch->descriptor;
    kernel->code_generation = dispatch->code_generation;
    kernel->context = (struct prepare_context){
        .target = target,
        .gpu = dispatch->gpu,
        .lanes = kernel->setup.wave_size,
        .first_agpr = kernel->setup.vgprs,
        .mode = initial_mode(target, &kernel->setup),
        .strict = strict,
        .wgp_mode = kernel->setup.wgp_mode,
        .simd = simd,
        .arena = &kernel->arena,
    };
    pthread_mutex_init(&kernel->lock, NULL);
    kernel->hazards = (struct hazard_memo){.lock = &kernel->lock, .arena = &kernel->arena};
    kernel->bucket_count = FIRST_BUCKET_COUNT;
    kernel->buckets = allocate_or_abort(FIRST_BUCKET_COUNT * sizeof(struct block *));
    return kernel;
}

void kernel_destroy(struct kernel *kernel) {
    pthread_mutex_destroy(&kernel->lock);
    arena_free(&kernel->arena);
    free(kernel->buckets);
    free(kernel);
}

const uint8_t *kernel_code(struct kernel *kernel, uint64_t address, size_t *available) {
    struct memory_region *code = &kernel->code;
    if (!memory_region_holds(code, address, 1) && !address_space_find(kernel->gpu->index, address, code)) {
        *code = (struct memory_region){0};
        return NULL;
    }
    *available = code->base + code->size - address;
    return code->host + (address - code->base);
}

static struct block **bucket_of(const struct kernel *kernel, uint64_t key) {
    return &kernel->buckets[(key * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (kernel->bucket_count - 1)];
}

static void insert(struct kernel *kernel, struct block *block) {
    struct block **bucket = bucket_of(kernel, block->key);
    block->next_in_bucket = *bucket;
    *bucket = block;
}

static void grow(struct kernel *kernel) {
    struct block **old = kernel->buckets;
    size_t old_count = kernel->bucket_count;
    kernel->bucket_count *= 4;
    kernel->buckets = allocate_or_abort(kernel->bucket_count * sizeof(struct block *));
    for (size_t i = 0; i < old_count; i++)
        for (struct block *block = old[i], *next; block; block = next) {
            next = block->next_in_bucket;
            insert(kernel, block);
        }
    free(old);
}

struct block *kernel_block(struct kernel *kernel, uint64_t key) {
    pthread_mutex_lock(&kernel->lock);
    struct block *block = *bucket_of(kernel, key);
    while (block && block->key != key)
        block = block->next_in_bucket;
    if (!block) {
        block = block_build(kernel, key);
        if (++kernel->block_count > kernel->bucket_count)
            grow(kernel);
        insert(kernel, block);
    }
    pthread_mutex_unlock(&kernel->lock);
    return block;
}

static bool block_is_current(struct kernel *kernel, const struct block *block) {
    uint64_t address = block->key & ~(uint64_t)VARIANT_MASK;
    size_t size = block->end - address, available;
    const uint8_t *code = kernel_code(kernel, address, &available);
    return code && block->bytes && size <= available && memcmp(code, block->bytes, size) == 0;
}

bool kernel_is_current(struct kernel *kernel) {
    bool current = true;
    pthread_mutex_lock(&kernel->lock);
    kernel->code = (struct memory_region){0};
    for (size_t i = 0; current && i < kernel->bucket_count; i++)
        for (const struct block *block = kernel->buckets[i]; current && block; block = block->next_in_bucket)
            current = block_is_current(kernel, block);
    pthread_mutex_unlock(&kernel->lock);
    return current;
}
