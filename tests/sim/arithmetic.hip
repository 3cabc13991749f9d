// Expressions that compile for the GPU and for the CPU, which must agree bit for bit. NaNs count as one value.
#ifndef __HIP_DEVICE_COMPILE__
#include <stdint.h>
#define __device__
#endif

using u8 = uint8_t;
using i8 = int8_t;
using u16 = uint16_t;
using i16 = int16_t;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;
using f16 = _Float16;
using f32 = float;
using f64 = double;
template <class T, int N> using vector = T __attribute__((ext_vector_type(N)));
using u8x4 = vector<u8, 4>;
using i8x4 = vector<i8, 4>;
using u16x2 = vector<u16, 2>;
using i16x2 = vector<i16, 2>;
using f16x2 = vector<f16, 2>;
using f32x2 = vector<f32, 2>;

// Which of the four sets of inputs suits a type. Each input holds as many values as fit in 64 bits.
template <class T> constexpr int pool = 0;
template <> constexpr int pool<f16> = 1;
template <> constexpr int pool<f16x2> = 1;
template <> constexpr int pool<f32> = 2;
template <> constexpr int pool<f32x2> = 2;
template <> constexpr int pool<f64> = 3;

template <class T> __device__ T input(const u64 *inputs, u32 count, u32 index, int operand) {
    T value;
    __builtin_memcpy(&value, &inputs[(pool<T> * 3 + operand) * count + index], sizeof value);
    return value;
}

template <class T> __device__ u64 bits(T value) {
    u64 result = 0;
    if constexpr (__is_same(T, f16x2) || __is_same(T, f32x2))
        return bits(value.x) ^ bits(value.y) << 32;
    else if constexpr (pool<T>)
        if (value != value)
            return 0x7fffffff;
    __builtin_memcpy(&result, &value, sizeof value);
    return result;
}

template <class T> __device__ T min(T a, T b) { return __builtin_elementwise_min(a, b); }
template <class T> __device__ T max(T a, T b) { return __builtin_elementwise_max(a, b); }
template <class T> __device__ T number(T a) { return a != a ? T(1) : a; }
// clang 22 merges two maximumnums into v_max3, which in IEEE mode does not pass over a signalling NaN.
template <class T> __device__ T quiet(T a) { return a + T(1); }
template <class T> __device__ T positive_zero(T a) { return a + T(0); }
template <class To, class From> __device__ To converted(From a, f64 low, f64 high) {
    return a > low && a < high ? To(a) : 0;
}

#define E(name, ...) __builtin_elementwise_##name(__VA_ARGS__)

#ifdef __HIP_DEVICE_COMPILE__
#define EITHER(gpu, cpu) (gpu)
#else
#define EITHER(gpu, cpu) (cpu)
#endif

// clang-format off
#define INTEGER_CASES(X, T) \
    X(T, T(a + b)) X(T, T(a - b + c)) X(T, T(a * b)) X(T, T(a * b + c)) X(T, T((a & b) | c)) X(T, T(a ^ b ^ c)) \
    X(T, T(~(a ^ b))) X(T, T((a & b) | (~a & c))) X(T, T((a ^ b) + c)) X(T, min(a, b)) X(T, max(max(a, b), c)) \
    X(T, max(min(a, b), min(max(a, b), c))) X(T, min(max(a, b), c)) X(T, E(add_sat, a, b)) X(T, E(sub_sat, a, b)) \
    X(T, T(a << (b & T(sizeof(T) > 4 ? 63 : 7)))) X(T, T(a >> (b & T(sizeof(T) > 4 ? 63 : 7)))) X(T, T(a < b ? b : c))
#define SCALAR_CASES(X, T) INTEGER_CASES(X, T) \
    X(T, b && b != T(-1) ? a / b : 0) X(T, b && b != T(-1) ? a % b : 0) X(T, a / 7) X(T, E(bitreverse, a)) \
    X(T, (a < b) + 2 * (a <= c) + 4 * (b == c) + 8 * (a != c) + 16 * (b >= a)) X(T, __builtin_mul_overflow(a, b, &c)) \
    X(T, __builtin_add_overflow(a, b, &c)) X(T, __builtin_sub_overflow(a, b, &c)) X(T, f32(a)) X(T, f64(a))
#define FLOAT_CASES(X, T) \
    X(T, T(a + b)) X(T, T(-a - E(abs, b))) X(T, T(a * -b)) X(T, T(a / b)) X(T, T(T(1) / a)) X(T, T(a * T(2) + T(0.3))) \
    X(T, E(sqrt, a)) X(T, E(floor, a)) X(T, E(ceil, -a)) X(T, E(trunc, a)) X(T, E(roundeven, a)) X(T, E(round, a)) \
    X(T, E(copysign, a, b)) X(T, E(minimum, a, b)) X(T, E(maximum, E(maximum, a, b), c)) \
    X(T, positive_zero(E(minimumnum, a, b))) X(T, positive_zero(E(maximumnum, E(maximumnum, quiet(a), quiet(b)), quiet(c)))) \
    X(T, positive_zero(E(minimumnum, E(maximumnum, T(a + b), T(0)), T(1)))) X(T, T(a < b ? -b : c))
#define SCALAR_FLOAT_CASES(X, T) FLOAT_CASES(X, T) \
    X(T, (a < b) + 2 * !(a <= c) + 4 * (b == c) + 8 * __builtin_islessgreater(a, c) + 16 * __builtin_isunordered(a, b)) \
    X(T, __builtin_isfpclass(a, 0x2a5) + 2 * __builtin_isfpclass(b, 0x1ca)) X(T, f32(a)) X(T, f64(a)) \
    X(T, converted<i32>(a, -2e9, 2e9)) X(T, converted<u32>(a, 0, 4e9)) X(T, converted<i64>(a, -9e18, 9e18)) \
    X(T, converted<u64>(a, 0, 1.8e19)) X(T, converted<i16>(a, -32000, 32000)) X(T, converted<u16>(a, 0, 65000))

#define CASES(X) \
    SCALAR_CASES(X, u32) SCALAR_CASES(X, i32) SCALAR_CASES(X, u64) SCALAR_CASES(X, i64) SCALAR_CASES(X, u16) \
    SCALAR_CASES(X, i16) INTEGER_CASES(X, u16x2) INTEGER_CASES(X, i16x2) INTEGER_CASES(X, u8x4) INTEGER_CASES(X, i8x4) \
    SCALAR_FLOAT_CASES(X, f16) SCALAR_FLOAT_CASES(X, f32) SCALAR_FLOAT_CASES(X, f64) FLOAT_CASES(X, f16x2) \
    FLOAT_CASES(X, f32x2) \
    X(u32, __builtin_popcount(a) + b) X(u32, __builtin_clzg(a, 32)) X(u32, __builtin_ctzg(a, 32)) \
    X(i32, __builtin_clrsb(a)) X(u32, __builtin_bswap32(a)) X(u32, E(fshr, a, b, c)) X(u32, (a << 3) + b) \
    X(u32, (a + b) << (c & 31)) X(u32, a >> 5 & 0x7ff) X(i32, i32(u32(a) << 7) >> 20) X(u32, u64(a) * b + (u64(c) << 31)) \
    X(i32, i64(a) * b - c) X(u32, u64(a >> 8) * (b >> 8)) X(i32, i64(a >> 8) * (b >> 8)) X(u32, (a >> 8) * (b >> 8) + c) \
    X(u32, max(a, b) - min(a, b) + c) X(u32, u32(u16(a)) * u16(b) + c) X(i32, i16(a) * i16(b >> 16) + c) \
    X(u32, f32(a >> 8 & 255) + f32(b >> 16 & 255) * f32(c >> 24)) X(u64, (a << 3) + b) X(u16, f16(a)) X(i16, f16(a)) \
    X(u8x4, a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w) X(i8x4, a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w) \
    X(u8x4, (u8x4{a.w, b.x, 0, a.y})) X(u16x2, u16x2(a.yx + b.xx)) X(i16x2, (i16x2{i16(a.y * b.x), c.x})) \
    X(f32, E(fma, a, -b, c)) X(f64, E(fma, -a, b, c)) X(f32x2, E(fma, a.yx, -b, c.xx)) X(f32, __builtin_fmaf(a, 3.3f, b)) \
    X(f16, EITHER(E(fma, a, b, c), f16(f64(a) * b + c))) X(f32x2, (f32x2{a.y, b.x})) \
    X(f16x2, EITHER(E(fma, a.yx, -b, c), (f16x2{f16(f64(a.y) * -b.x + c.x), f16(f64(a.x) * -b.y + c.y)}))) \
    X(f16x2, E(fma, f32(a.y), -f32(b.x), f32(c.y))) X(f16x2, (f16x2{f16(E(fma, f32(a.y), f32(b.x), 0.3f)), c.y})) \
    X(f16x2, (f16x2{c.x, f16(E(fma, f32(a.x), 1.7f, E(abs, f32(b.y))))})) X(f16x2, f16x2(a.yy * -b.yx)) \
    X(f32, f16(a)) X(f64, f16(a)) X(f32x2, __builtin_convertvector(a, f16x2)) \
    X(f32, __builtin_ldexpf(a, i8(bits(number(b))) * 3)) X(f64, __builtin_ldexp(a, i8(bits(number(b))) * 17)) \
    X(f32, EITHER(__builtin_bit_cast(u16, __bf16(number(a))), (bits(number(a)) + 0x7fff + (bits(number(a)) >> 16 & 1)) >> 16)) \
    X(f32, __builtin_frexpf(a, &exponent)) X(f64, (__builtin_frexp(a, &exponent), __builtin_isfinite(a) ? exponent : 0))
// clang-format on

#define EVALUATE(T, ...)                                                                                               \
    {                                                                                                                  \
        [[maybe_unused]] T a = input<T>(inputs, count, index, 0), b = input<T>(inputs, count, index, 1),               \
                           c = input<T>(inputs, count, index, 2);                                                      \
        *results = bits(__VA_ARGS__);                                                                                  \
        results += count;                                                                                              \
        asm volatile("" ::: "memory");                                                                                 \
    }

__device__ static void evaluate(const u64 *inputs, u64 *results, u32 count, u32 index) {
    int exponent;
    results += index;
    CASES(EVALUATE)
}

#ifdef __HIP_DEVICE_COMPILE__
KERNEL __launch_bounds__(64) arithmetic(const u64 *inputs, u64 *results, u32 count) {
    evaluate(inputs, results, count, blockIdx.x * 64 + threadIdx.x);
}
#else
extern "C" void arithmetic(const u64 *inputs, u64 *results, u32 count) {
    for (u32 index = 0; index < count; index++)
        evaluate(inputs, results, count, index);
}

#define NAME(T, ...) #T ": " #__VA_ARGS__ "\n"
extern "C" const char *const names = CASES(NAME);
#endif
