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

// Groups of indirect batches, with an array on the host in place of each size. Its FORM takes X alone.
#define GROUPED(FORM, X, size) FORM(X, size)
#define GROUPS_SHAPE(X, size)                                                                                          \
    X(const int *, a_operation)                                                                                        \
    X(const int *, b_operation) X(const size *, m) X(const size *, n) X(const size *, k) X(const float *, alpha)
#define GROUPS_MATRIX(X, TYPED, size, name)                                                                            \
    X(const void *const *, name) TYPED(int, name##_type) X(const size *, name##_leading)
#define GROUPS_OPERANDS(X, TYPED, size)                                                                                \
    GROUPS_SHAPE(X, size)                                                                                              \
    GROUPS_MATRIX(X, TYPED, size, a)                                                                                   \
    GROUPS_MATRIX(X, TYPED, size, b) X(const float *, beta) GROUPS_MATRIX(X, TYPED, size, c)
#define GROUPS_COUNTS(X, size) X(size, groups) X(const size *, batches)
#define GROUPS_EX(X, size)                                                                                             \
    GROUPS_OPERANDS(X, X, size)                                                                                        \
    GROUPS_MATRIX(X, X, size, d) GROUPS_COUNTS(X, size) X(int, compute_type) X(int, algorithm)
#define GROUPS_EX_WITH_FLAGS(X, size) GROUPS_EX(X, size) X(uint32_t, flags)
