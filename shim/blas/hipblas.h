// The constants that hipBLAS and hipBLASLt share.
#pragma once

enum { HIPBLAS_SUCCESS = 0, HIPBLAS_ALLOC_FAILED = 2, HIPBLAS_NOT_SUPPORTED = 7, HIPBLAS_INVALID_ENUM = 10 };
enum { COMPUTE_32F = 2, COMPUTE_32F_FAST_TF32 = 6 };
