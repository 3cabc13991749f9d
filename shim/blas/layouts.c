// hipBLASLt gives back only two attributes of a layout, so the shim notes them all as they are set.
#include "shim/blas/layouts.h"

#include <hip/library_types.h>
#include <stdlib.h>

#include "shim/blas/hipblas.h"
#include "shim/blas/marks.h"

enum attribute { BATCH_COUNT, BATCH_STRIDE, TYPE, ORDER, ROWS, COLUMNS, LEADING, BATCH_MODE, OFFSET, ATTRIBUTES };
enum { ORDER_COLUMNS = 0 };
enum { BATCH_STRIDED = 0, BATCH_POINTERS = 1 };

struct layout {
    int64_t attributes[ATTRIBUTES];
    bool has_unknown_attribute;
};

static struct marks layouts; // each with a struct layout

static bool replace(const void *layout, struct layout *noted) {
    struct layout *old = note_on(&layouts, layout);
    bool done = set_note(&layouts, layout, noted);
    free(old);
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
    if (status != HIPBLAS_SUCCESS || !tf32_rounds())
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
    struct layout *noted = note_on(&layouts, layout);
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
// batches for all. Its releases ignore the row order, and later code does not.
static const char *obstacle_in(const struct layout *layout, const struct layout *of_a) {
    if (!layout)
        return "a grouped layout, or another that hipblasLtMatrixLayoutCreate did not make";
    const int64_t *attributes = layout->attributes;
    if (layout->has_unknown_attribute)
        return "an unknown layout attribute";
    if (attributes[ORDER] != ORDER_COLUMNS)
        return "an order other than by columns";
    if (attributes[BATCH_MODE] != BATCH_STRIDED && attributes[BATCH_MODE] != BATCH_POINTERS)
        return "an unknown batch mode";
    if (attributes[BATCH_MODE] != of_a->attributes[BATCH_MODE])
        return "different batch modes";
    if (attributes[BATCH_COUNT] != of_a->attributes[BATCH_COUNT])
        return "different batch counts";
    return attributes[OFFSET] && attributes[BATCH_MODE] != BATCH_POINTERS ? "an offset in a strided batch" : NULL;
}

// As the library reads it: op(input) has `height` rows and `width` columns, whatever its layout says.
static void describe(const int64_t *attributes, bool transposed, int64_t height, int64_t width,
                     struct matrices *input) {
    *input = (struct matrices){
        .data = input->data,
        .rows = transposed ? width : height,
        .columns = transposed ? height : width,
        .batches = attributes[BATCH_COUNT],
        .leading = attributes[LEADING],
        .stride = attributes[BATCH_STRIDE],
        .indirect = attributes[BATCH_MODE] == BATCH_POINTERS,
        .offset = attributes[OFFSET],
    };
}

// The library takes m and n from D's layout, and k from A's.
bool layouts_describe(void *const given[OPERANDS], const bool transposed[2], struct rounding *rounding) {
    const int64_t *noted[OPERANDS];
    for (unsigned operand = 0; operand < OPERANDS; operand++) {
        if (!given[operand])
            return false;
        const struct layout *layout = note_on(&layouts, given[operand]);
        const char *obstacle = obstacle_in(layout, note_on(&layouts, given[OPERAND_A]));
        if (obstacle) {
            rounding_forgo(rounding->caller, obstacle);
            return false;
        }
        noted[operand] = layout->attributes;
    }
    const int64_t *a = noted[OPERAND_A], *b = noted[OPERAND_B], *d = noted[OPERAND_D];
    int64_t k = a[transposed[OPERAND_A] ? ROWS : COLUMNS];
    struct matrices *inputs = rounding->inputs;
    describe(a, transposed[OPERAND_A], d[ROWS], k, &inputs[0]);
    describe(b, transposed[OPERAND_B], k, d[COLUMNS], &inputs[1]);
    if (a[TYPE] != HIP_R_32F || b[TYPE] != HIP_R_32F)
        return false;
    if (inputs[0].leading < inputs[0].rows || inputs[1].leading < inputs[1].rows)
        rounding_forgo(rounding->caller, "columns that overlap");
    return matrices_are_sound(&inputs[0]) && matrices_are_sound(&inputs[1]);
}
