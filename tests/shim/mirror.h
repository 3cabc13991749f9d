// What the host programs among the tests share.
#pragma once

#include <stdio.h>
#include <stdlib.h>

enum { MIRROR_SAMPLES = 1024 };

#define CHECK(condition)                                                                                               \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: failed: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == 0)

// Compares what `mirror` wrote with the CPU's result.
static inline void check_mirrored(const unsigned *out, unsigned blocks, unsigned seed) {
    for (unsigned block = 0; block < blocks; block++)
        for (unsigned sample = 0; sample < MIRROR_SAMPLES; sample++)
            CHECK(out[block * MIRROR_SAMPLES + sample] == (MIRROR_SAMPLES - 1 - sample + seed) * 2654435761u + block);
}

// The file's bytes follow `offset` zeros.
static inline char *read_file(const char *path, size_t offset, size_t *size) {
    FILE *file = fopen(path, "rb");
    CHECK(file && !fseek(file, 0, SEEK_END));
    *size = ftell(file);
    char *bytes = (char *)calloc(1, offset + *size);
    CHECK(bytes && !fseek(file, 0, SEEK_SET) && fread(bytes + offset, 1, *size, file) == *size);
    fclose(file);
    return bytes;
}
