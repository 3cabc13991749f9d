// Kernels for a module. With -DLINKED they are linked into a library, and with -DPROGRAM too into a program.
#ifdef LINKED
#define __host__ __attribute__((host))
struct dim3 {
    unsigned x, y, z;
};
extern "C" {
int __hipPushCallConfiguration(dim3 grid, dim3 block, unsigned long lds = 0, void *stream = nullptr);
int hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **values, unsigned long lds, void *stream);
int hipMallocManaged(int **memory, unsigned long size, unsigned flags);
int hipDeviceSynchronize();
int hipGetLastError();
int hipGetDevicePropertiesR0600(void *properties, int device);
void *memmem(const void *bytes, unsigned long size, const void *part, unsigned long part_size);
int strcmp(const char *one, const char *other);
int printf(const char *format, ...);
}
#endif

__device__ int factor = 5;

// It tells which entry of a bundle ran, by adding 1000 unless that was built for a sibling.
KERNEL mirror(int *values) {
    __shared__ int tile[256];
    tile[threadIdx.x] = factor * values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = tile[255 - threadIdx.x];
#if !defined(__gfx1030__) && !defined(__gfx1100__) && !defined(__gfx942__)
    values[threadIdx.x] += 1000;
#endif
}

// A gfx1100 holds 32 waves of it, and a chip with the smaller register file 20.
KERNEL hungry(int *values) {
#ifdef __HIP_DEVICE_COMPILE__
    asm volatile("" ::: "v179");
#endif
    values[threadIdx.x] *= 7;
}

KERNEL far_mirror(int *values, int far) {
    extern __shared__ int cells[];
    cells[far + threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = cells[far + 255 - threadIdx.x];
}

// The software GPU has no images, so a test must not reach the sample.
KERNEL may_sample(int *values, int samples) {
    int value = 3 * values[threadIdx.x];
#ifdef __gfx1100__
    if (samples)
        asm volatile("image_sample %0, v[0:1], s[0:7], s[8:11] dmask:1 dim:SQ_RSRC_IMG_2D" : "=v"(value));
#endif
    values[threadIdx.x] = value;
}

// Each lane's four results are the sum of eight products of `value` with itself.
KERNEL __launch_bounds__(64) squares(float *values) {
#ifdef __gfx942__
    typedef float pair __attribute__((ext_vector_type(2)));
    typedef float quad __attribute__((ext_vector_type(4)));
    pair value = values[0];
    values[1 + threadIdx.x] = __builtin_amdgcn_mfma_f32_16x16x8_xf32(value, value, quad(0), 0, 0, 0)[3];
#endif
}

#ifdef LINKED
extern "C" int launch_mirror(int *values) {
    mirror<<<dim3{1, 1, 1}, dim3{256, 1, 1}>>>(values);
    return hipGetLastError();
}

extern "C" int launch_squares(float *values) {
    squares<<<dim3{1, 1, 1}, dim3{64, 1, 1}>>>(values);
    return hipGetLastError();
}

extern "C" const char *device_name() {
    alignas(8) static char properties[4096];
    hipGetDevicePropertiesR0600(properties, 0);
    return (const char *)memmem(properties + 256, sizeof properties - 256, "gfx1", 4);
}
#endif

// As in rocPRIM: an instance for each chip, of which only that of the build's target has a body.
#ifdef TUNED
namespace rocprim {
template <int chip> __global__ void twice(int *values) {
#if defined(__gfx1100__)
    values[threadIdx.x] *= chip == 1100 ? 2 : 1;
#elif defined(__gfx1102__)
    values[threadIdx.x] *= chip == 1102 ? 2 : 1;
#endif
}

inline bool is_gfx1100() {
    static int arch_cache;
    if (!arch_cache)
        arch_cache = strcmp(device_name(), "gfx1100") ? 1102 : 1100;
    return arch_cache == 1100;
}
} // namespace rocprim

extern "C" __attribute__((visibility("default"))) int launch_tuned(int *values) {
    if (rocprim::is_gfx1100())
        rocprim::twice<1100><<<dim3{1, 1, 1}, dim3{256, 1, 1}>>>(values);
    else
        rocprim::twice<1102><<<dim3{1, 1, 1}, dim3{256, 1, 1}>>>(values);
    return hipGetLastError();
}
#endif

#ifdef PROGRAM
int main() {
    int *values;
    if (hipMallocManaged(&values, 256 * sizeof *values, 1))
        return 1;
    for (int i = 0; i < 256; i++)
        values[i] = i * i;
    if (launch_mirror(values) || hipDeviceSynchronize())
        return 2;
    for (int i = 0; i < 256; i++)
        printf("%d\n", values[i]);
}
#endif
