#include "tests/fuzz/fuzz.h"

enum { MOST_OBJECTS = 16, MOST_OBJECT_BYTES = 1 << 16 };

static struct {
    uint8_t bytes[MOST_OBJECT_BYTES];
    size_t size;
} objects[MOST_OBJECTS];
static unsigned object_count;

static void read_objects(void) {
    char *list = getenv("FUZZ_OBJECTS");
    assert(list);
    for (const char *path; (path = strsep(&list, ":")) && object_count < MOST_OBJECTS; object_count++) {
        FILE *file = fopen(path, "rb");
        assert(file);
        objects[object_count].size = fread(objects[object_count].bytes, 1, MOST_OBJECT_BYTES, file);
        fclose(file);
    }
}

struct span sound_object(unsigned choice) {
    if (!object_count)
        read_objects();
    size_t size = objects[choice % object_count].size;
    return (struct span){memcpy(malloc(size), objects[choice % object_count].bytes, size), size};
}

void check_refusal(const struct emu_refusal *refusal) {
    char text[EMU_REFUSAL_TEXT_BYTES];
    emu_refusal_text(refusal, text, sizeof text);
    assert(refusal->cause[0] && text[0]);
}

void check_rewrite(const struct emu_object *object, const struct emu_kernel *kernel, uint32_t resident) {
    struct emu_recipe recipe = {.atomics = true};
    struct emu_refusal refusal = {0};
    struct emu_result result;
    if (emu_object_target(object)) {
        struct emu_chip chip = {emu_object_target(object), 64 * 1024, 4, 1};
        struct emu_launch launch = {96 * 1024, .atomics_at_risk = true};
        emu_plan(object, kernel, &chip, &launch, &(struct emu_settings){true, resident, .spill_from = EMU_COLDEST},
                 &recipe, &refusal);
        emu_droppable_atomics(object, kernel);
    }
    if (!emu_rewrite(object, kernel, &recipe, NULL, &result, &refusal)) {
        check_refusal(&refusal);
        return;
    }
    void *placed = emu_place(&result, (uint64_t[EMU_SYMBOLS]){0});
    struct emu_object *rewritten = emu_object_open(placed, result.size, &refusal);
    assert(rewritten && !strcmp(emu_kernel_at(rewritten, 0)->name, kernel->name));
    emu_object_close(rewritten);
    free(placed);
    emu_result_free(&result);
}
