// The GPU's own operations, each computed twice: by LLVM's constant folder, and by the instruction.
template <class T> __device__ T opaque(T value) {
    asm volatile("" : "+v"(value));
    return value;
}

template <class T> __device__ uint64_t bits(T value) {
    uint64_t result = 0;
    if constexpr (__is_floating_point(T))
        if (value != value)
            return ~result;
    __builtin_memcpy(&result, &value, sizeof value);
    return result;
}

constexpr float floats[] = {0.0f, -0.0f,  1.0f, -2.75f, 0.3f, 65519.0f, -1e-7f, 3e38f, 1e-40f, __builtin_inff(),
                            7.5f, -0.25f, 1e6f};
constexpr double doubles[] = {1.0, -3e9, 1e17, 2.5e100, 1e300, -1e-310, 0.75, 4e25, 1e290, -1e-20, 7e200, 0.0, 1.7e308};
constexpr uint32_t words[] = {0, 1,          0x80ff7f01, 0x0b0a0908, 0x0d0c0703, 17, 0xdeadbeef,
                              5, 0x04000206, 31,         0xffffffff, 8,          12};
constexpr int COUNT = 13;

// A record is the source line, whether the compiler folded the call, its answer, and the instruction's.
#define CHECK(table, call)                                                                                             \
    _Pragma("unroll") for (int i = 0; i < COUNT; i++) {                                                                \
        auto function = [](auto a, auto b, auto c, uint32_t n) { return bits(__builtin_amdgcn_##call); };              \
        auto a = table[i], b = table[(5 * i + 3) % COUNT], c = table[(3 * i + 7) % COUNT];                             \
        uint64_t folded = function(a, b, c, i);                                                                        \
        *records++ = __LINE__, *records++ = __builtin_constant_p(folded), *records++ = folded;                         \
        *records++ = function(opaque(a), opaque(b), opaque(c), opaque(i));                                             \
    }

KERNEL folded(uint64_t *records) {
    CHECK(words, perm(a, b, c))
    CHECK(words, ubfe(a, b & 31, c & 31))
    CHECK(words, sbfe(a, b & 31, c & 31))
    CHECK(words, alignbit(a, b, c))
    CHECK(words, cvt_off_f32_i4(a))
    CHECK(floats, cubeid(a, b, c))
    CHECK(floats, cubesc(a, b, c))
    CHECK(floats, cubetc(a, b, c))
    CHECK(floats, cubema(a, b, c))
    CHECK(floats, fmed3f(a, b, c))
    CHECK(floats, fractf(a))
    CHECK(floats, frexp_mantf(a))
    CHECK(floats, frexp_expf(a))
    CHECK(floats, cvt_pkrtz(a, b))
    CHECK(floats, classf(a, 0x135 << n % 3))
    CHECK(floats, sinf(n * 0.25f + 0.25f * (n % 2 == 0)))
    CHECK(floats, cosf(n * 0.25f))
    CHECK(doubles, fract(a))
    CHECK(doubles, frexp_mant(a))
    CHECK(doubles, frexp_exp(a))
    CHECK(doubles, trig_preop(a, n % 3))
}
