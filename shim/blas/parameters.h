// The parameter lists that rocBLAS's and hipBLAS's matrix products share, after the handle. `size` is the type of a
// dimension, which has 64 bits in the functions named _64.
#pragma once

// Each form lists its parameters once, as X(type, name). These give the declarations and the arguments.
#define DECLARED(type, name) , type name
#define PASSED(type, name) , name
#define OMITTED(type, name)

#define SHAPE(X, size) X(int, a_operation) X(int, b_operation) X(size, m) X(size, n) X(size, k) X(const void *, alpha)
#define MATRIX(X, TYPED, STRIDED, size, name)                                                                          \
    X(const void *, name) TYPED(int, name##_type) X(size, name##_leading) STRIDED(int64_t, name##_stride)
#define INPUTS(X, TYPED, STRIDED, size)                                                                                \
    SHAPE(X, size) MATRIX(X, TYPED, STRIDED, size, a) MATRIX(X, TYPED, STRIDED, size, b) X(const void *, beta)

// The three kinds of batch. A FORM takes X, then what lists a stride, then what lists the batch count.
#define SINGLE(FORM, X, size) FORM(X, OMITTED, OMITTED, size)
#define INDIRECT(FORM, X, size) FORM(X, OMITTED, X, size)
#define STRIDED(FORM, X, size) FORM(X, X, X, size)
