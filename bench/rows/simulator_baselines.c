/* The sums of three corpus kernels as plain scalar C, on floats. */
#include <math.h>
#include <string.h>

void matmul(const float *a, const float *b, float *c, int rows, int columns, int depth) {
    memset(c, 0, sizeof *c * rows * columns);
    for (int row = 0; row < rows; row++)
        for (int k = 0; k < depth; k++)
            for (int column = 0; column < columns; column++)
                c[row * columns + column] += a[row * depth + k] * b[k * columns + column];
}

/* Causal, in base 2. */
void attn_fwd(const float *q, const float *k, const float *v, float *out, int rows, int depth) {
    memset(out, 0, sizeof *out * rows * depth);
    for (int row = 0; row < rows; row++) {
        float total = 0;
        for (int key = 0; key <= row; key++) {
            float score = 0;
            for (int i = 0; i < depth; i++)
                score += q[row * depth + i] * k[key * depth + i];
            float weight = exp2f(score / sqrtf((float)depth));
            total += weight;
            for (int i = 0; i < depth; i++)
                out[row * depth + i] += weight * v[key * depth + i];
        }
        for (int i = 0; i < depth; i++)
            out[row * depth + i] /= total;
    }
}

static void merge_step(float *values, int count, int run, int distance) {
    for (int low = 0; low < count; low++) {
        if (low & distance)
            continue;
        float a = values[low], b = values[low + distance], less = a < b ? a : b, more = a < b ? b : a;
        values[low + (low & run ? distance : 0)] = less;
        values[low + (low & run ? 0 : distance)] = more;
    }
}

/* The bitonic network that Triton uses. */
void sort(const float *inputs, float *out, int rows, int count) {
    memcpy(out, inputs, sizeof *out * rows * count);
    for (int row = 0; row < rows; row++)
        for (int run = 2; run <= count; run *= 2)
            for (int distance = run / 2; distance; distance /= 2)
                merge_step(out + row * count, count, run, distance);
}
