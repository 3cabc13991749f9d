// hipBLASLt gives back only two attributes of a layout, so the shim notes them all as they are set.
#include "shim/blas/layouts.h"

#include <hip/library_types.h>
#include <pthread.h>
#include <stdlib.h>

#include "shim/address_map.h"
#include "shim/blas/hipblas.h"

enum attribute { BATCH_COUNT, BATCH_STRIDE, TYPE, ORDER, ROWS, COLUMNS, LEADING, BATCH_MODE, OFFSET, ATTRIBUTES };
enum { ORDER_COLUMNS = 0, ORDER_ROWS = 1 };
enum { BATCH_STRIDED = 0, BATCH_POINTERS = 1 };

struct layout {
    int64_t attributes[ATTRIBUTES];
    bool has_unknown_attribute;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct address_map layouts; // to a struct layout

static bool replace(const void *layout, struct layout *noted) {
    pthread_mutex_lock(&lock);
    free(address_map_remove(&layouts, (uintptr_t)layout));
    bool done = !noted || address_map_put(&layouts, (uintptr_t)layout, noted);
    pthread_mutex_unlock(&lock);
    return done;
}

HOOK(hipblaslt, int, hipblasLtMatrixLayoutDestroy, (void *layout), (layout)) {
    replace(layout, NULL);
    return NEXT(hipblasLtMatrixLayoutDestroy)(layout);
}

HOOK(hipblaslt, int, hipblasLtMatrixLayoutCreate,
     (void **layout, int type, uint64_t rows, uint64_t columns, int64_t leading),
     (layout, type, rows, columns, leading)) {
    int status = NEXT(hipblasLtMatrixLayoutCreate)(layout, type, rows, columns, leading);
    if (status != HIPBLAS_SUCCESS || settings()->tf32 != TF32_SETTING_ON)
        return status;
    struct layout *noted = malloc(sizeof *noted);
    if (!noted || !replace(*layout, noted)) {
        free(noted);
        NEXT(hipblasLtMatrixLayoutDestroy)(*layout);
        *layout = NULL;
        return HIPBLAS_ALLOC_FAILED;
    }
    *noted = (struct layout){
        .attributes = {[BATCH_COUNT] = 1, [TYPE] = type, [ROWS] = rows, [COLUMNS] = columns, [LEADING] = leading}};
    return status;
}

HOOK(hipblaslt, int, hipblasLtMatrixLayoutSetAttribute, (void *layout, int attribute, const void *value, size_t size),
     (layout, attribute, value, size)) {
    int status = NEXT(hipblasLtMatrixLayoutSetAttribute)(layout, attribute, value, size);
    struct layout *noted = address_map_get(&layouts, (uintptr_t)layout);
    if (status != HIPBLAS_SUCCESS || !noted)
        return status;
    bool is_narrow = attribute == BATCH_COUNT || attribute == TYPE || attribute == ORDER || attribute == BATCH_MODE;
    if (attribute >= 0 && attribute < ATTRIBUTES)
        noted->attributes[attribute] = is_narrow ? *(const int32_t *)value : *(const int64_t *)value;
    else
        noted->has_unknown_attribute = true;
    return status;
}

// What keeps the shim from knowing which floats the library reads, or NULL. The library takes A's kind and count of
// batches for all.
static const char *obstacle_in(const struct layout *layout, const struct layout *of_a) {
    if (!layout)
        return "a grouped layout, or another that hipblasLtMatrixLayoutCreate did not make";
    const int64_t *attributes = layout->attributes;
    if (layout->has_unknown_attribute)
        return "an unknown layout attribute";
    if (attributes[ORDER] != ORDER_COLUMNS && attributes[ORDER] != ORDER_ROWS)
        return "a tiled order";
    if (attributes[BATCH_MODE] != BATCH_STRIDED && attributes[BATCH_MODE] != BATCH_POINTERS)
        return "an unknown batch mode";
    if (attributes[BATCH_MODE] != of_a->attributes[BATCH_MODE])
        return "different batch modes for A and B";
    if (attributes[BATCH_COUNT] != of_a->attributes[BATCH_COUNT])
        return "different batch counts for A and B";
    return attributes[OFFSET] && attributes[BATCH_MODE] != BATCH_POINTERS ? "an offset in a strided batch" : NULL;
}

static bool describe(const int64_t *attributes, struct matrices *matrices) {
    *matrices = (struct matrices){
        .data = matrices->data,
        .rows = attributes[attributes[ORDER] == ORDER_ROWS ? COLUMNS : ROWS],
        .columns = attributes[attributes[ORDER] == ORDER_ROWS ? ROWS : COLUMNS],
        .batches = attributes[BATCH_COUNT],
        .leading = attributes[LEADING],
        .stride = attributes[BATCH_STRIDE],
        .indirect = attributes[BATCH_MODE] == BATCH_POINTERS,
        .offset = attributes[OFFSET],
    };
    return attributes[TYPE] == HIP_R_32F && matrices_are_sound(matrices);
}

bool layouts_describe(const void *a_layout, const void *b_layout, struct rounding *rounding) {
    if (!a_layout || !b_layout)
        return false;
    const struct layout *a = address_map_get(&layouts, (uintptr_t)a_layout);
    const struct layout *b = address_map_get(&layouts, (uintptr_t)b_layout);
    const char *obstacle = obstacle_in(a, a);
    if (obstacle || (obstacle = obstacle_in(b, a))) {
        rounding_forgo(rounding->caller, obstacle);
        return false;
    }
    return describe(a->attributes, &rounding->inputs[0]) && describe(b->attributes, &rounding->inputs[1]);
}
