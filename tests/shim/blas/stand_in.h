// The argument of the stand-in libraries' kernel.
#pragma once

struct operand {
    void *data;
    long leading, stride, offset;
    int indirect, transposed;
};

struct product {
    struct operand a, b, c, d;
    int m, n, k;
    float alpha, beta;
};
