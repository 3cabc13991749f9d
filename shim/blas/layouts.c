// hipBLASLt gives back only two attributes of a layout, so the shim notes them all as they are set.
#include "shim/blas/layouts.h"

#include <hip/library_types.h>
#include <pthread.h>
#include <stdlib.h>

#include "shim/address_map.h"
#include "shim/blas/hipblas.h"

enum attribute { BATCH_COUNT, BATCH_STRIDE, TYPE, ORDER, ROWS, COLUMNS, LEADING, ATTRIBUTES };
enum { ORDER_COLUMNS = 0, ORDER_ROWS = 1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct address_map layouts; // to an int64_t for each attribute

static bool replace(const void *layout, int64_t *attributes) {
    pthread_mutex_lock(&lock);
    free(address_map_remove(&layouts, (uintptr_t)layout));
    bool done = !attributes || address_map_put(&layouts, (uintptr_t)layout, attributes);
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
    int64_t *attributes = calloc(ATTRIBUTES, sizeof *attributes);
    if (!attributes || !replace(*layout, attributes)) {
        free(attributes);
        NEXT(hipblasLtMatrixLayoutDestroy)(*layout);
        *layout = NULL;
        return HIPBLAS_ALLOC_FAILED;
    }
    attributes[BATCH_COUNT] = 1;
    attributes[TYPE] = type;
    attributes[ROWS] = rows;
    attributes[COLUMNS] = columns;
    attributes[LEADING] = leading;
    return status;
}

HOOK(hipblaslt, int, hipblasLtMatrixLayoutSetAttribute, (void *layout, int attribute, const void *value, size_t size),
     (layout, attribute, value, size)) {
    int status = NEXT(hipblasLtMatrixLayoutSetAttribute)(layout, attribute, value, size);
    int64_t *attributes = address_map_get(&layouts, (uintptr_t)layout);
    bool is_narrow = attribute == BATCH_COUNT || attribute == TYPE || attribute == ORDER;
    if (status == HIPBLAS_SUCCESS && attributes && attribute >= 0 && attribute < ATTRIBUTES)
        attributes[attribute] = is_narrow ? *(const int32_t *)value : *(const int64_t *)value;
    return status;
}

bool layout_describe(const void *layout, const void *data, struct matrices *matrices) {
    const int64_t *attributes = address_map_get(&layouts, (uintptr_t)layout);
    if (!attributes || attributes[TYPE] != HIP_R_32F ||
        (attributes[ORDER] != ORDER_COLUMNS && attributes[ORDER] != ORDER_ROWS))
        return false;
    *matrices = (struct matrices){
        .data = data,
        .rows = attributes[attributes[ORDER] == ORDER_ROWS ? COLUMNS : ROWS],
        .columns = attributes[attributes[ORDER] == ORDER_ROWS ? ROWS : COLUMNS],
        .batches = attributes[BATCH_COUNT],
        .leading = attributes[LEADING],
        .stride = attributes[BATCH_STRIDE],
    };
    return matrices_are_sound(matrices);
}
