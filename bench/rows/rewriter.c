// Spills the first kernel of a code object, and prints the seconds and bytes that it took, and the kernel's length.
//
// usage: rewriter FILE LDS_BYTES
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "emu.h"

// getrusage() would count the memory of the process that started this one.
static unsigned long peak_bytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256] = "";
    while (status && fgets(line, sizeof line, status) && strncmp(line, "VmHWM:", strlen("VmHWM:")) != 0)
        continue;
    return strtoul(line + strlen("VmHWM:"), NULL, 10) << 10;
}

int main(int count, char **arguments) {
    int file = count == 3 ? open(arguments[1], O_RDONLY) : -1;
    size_t size = lseek(file, 0, SEEK_END);
    const void *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (image == MAP_FAILED)
        return 2;
    clock_t start = clock();
    struct emu_refusal refusal = {.cause = "it needs no spill"};
    struct emu_recipe recipe = {0};
    struct emu_result result;
    struct emu_object *object = emu_object_open(image, size, &refusal);
    const struct emu_kernel *kernel = object ? emu_kernel_at(object, 0) : NULL;
    struct emu_chip chip = {object ? emu_object_target(object) : NULL, 64 << 10, 96, 1};
    struct emu_launch launch = {.lds_size = strtoul(arguments[2], NULL, 10)};
    struct emu_settings settings = {.may_spill = true, .resident = UINT32_MAX, .spill_from = EMU_COLDEST};
    if (!kernel || !emu_plan(object, kernel, &chip, &launch, &settings, &recipe, &refusal) || !recipe.spill.lds_size ||
        !emu_rewrite(object, kernel, &recipe, NULL, &result, &refusal)) {
        fprintf(stderr, "%s\n", refusal.cause);
        return 1;
    }
    printf("%f %lu %u\n", (double)(clock() - start) / CLOCKS_PER_SEC, peak_bytes(), result.instructions_before);
    return 0;
}
