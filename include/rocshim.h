/* Lets a program or a test ask whether rocshim is active and what it has done.
 *
 * Link with -lrocshim, or link nothing and look the functions up, which also works where the shim is not preloaded:
 *
 *     if (ROCSHIM_FIND(rocshim_counter))
 *         spilled = ROCSHIM_FIND(rocshim_counter)("spilled_launches");
 *
 * Every function may be called from any thread. Later releases add counters and properties, and remove none.
 */
#ifndef ROCSHIM_H
#define ROCSHIM_H

#include <dlfcn.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The function, or NULL without the shim. A null handle is RTLD_DEFAULT. */
#define ROCSHIM_FIND(function) (__extension__(__typeof__(function) *) dlsym((void *)0, #function))

#define ROCSHIM_API __attribute__((visibility("default")))

/* Such as "0.1.0". */
ROCSHIM_API const char *rocshim_version(void);

/* 1 while the HSA runtime is up and the shim sees its launches; otherwise 0. It does not start the runtime. */
ROCSHIM_API int rocshim_active(void);

/* Whether an emulation has taken hold, for HIP's current device: 1 if so, 0 if not, and -1 while the HSA runtime has
 * not been started. `setting` is "ROCSHIM_LDS", "ROCSHIM_GPUS", "ROCSHIM_ATOMICS", "ROCSHIM_TF32", "ROCSHIM_MOSAIC" or
 * "ROCSHIM_PTX"; "" asks only whether the shim runs on a GPU that it supports. `why_not` may be NULL; it gets NULL for
 * 1, and otherwise a text that lasts. It does not start the runtime. Once that is up, it may launch an empty kernel. */
ROCSHIM_API int rocshim_live(const char *setting, const char **why_not);

/* A counter of this process, or UINT64_MAX for an unknown name. Counters never fall.
 *
 *   spilled_launches       launches that ran with part of their LDS in global memory
 *   spilled_bytes          the bytes per workgroup that were kept there, summed over those launches
 *   atomics_launches       launches that ran with emulated atomics
 *   tf32_launches          launches that ran with emulated xf32 instructions, and BLAS calls with emulated TF32
 *   sibling_launches       launches that ran code built for a sibling chip
 *   hostcall_launches      launches of kernels with printf or assert that HIP would refuse, for lack of PCIe atomics
 *   ptx_statements         inline PTX statements that were translated while Triton or Pallas compiled a kernel
 *   tf32_products          products that Triton or JAX compiled with emulated TF32 or tf32x3
 *   halved_warps           kernels that asked for 32 warps of 64 lanes, and got 16
 *   refused_launches       launches that did not run, or that ran and were found to have lost an atomic
 *   rewritten_kernels      rewrites; a kernel is rewritten once for each LDS size and set of emulations,
 *                          or more often if it calls through pointers or takes over 32 sizes
 *   large_lds_compiles     compilations by hipRTC or OpenCL that took a higher limit for static LDS
 *   pool_bytes             device memory allocated for spills, freed pools included
 *   virtual_gpu_launches   launches on a virtual GPU, HIP's own copy and fill kernels included
 *   smi_calls              calls of amdsmi and rocm-smi about a virtual GPU
 *   mosaic_kernels         Pallas Mosaic GPU kernels that were loaded, once for each device that ran them
 *   mosaic_launches        launches of those
 *   collectives            nccl* operations that the shim carried out itself
 */
ROCSHIM_API uint64_t rocshim_counter(const char *name);

/* For the Python companion: adds one to "ptx_statements", "tf32_products" or "halved_warps". */
ROCSHIM_API void rocshim_count(const char *name);

/* The name of counter `index`, from 0; NULL past the last. */
ROCSHIM_API const char *rocshim_counter_name(unsigned index);

/* A setting as the shim understood it, such as "on" or "98304" for "ROCSHIM_LDS"; "auto" where the GPU decides, and ""
 * for an unset path. NULL for an unknown name. Settings are read once, at this call or the first use of ROCm. */
ROCSHIM_API const char *rocshim_setting(const char *name);

/* How many GPUs there are where ROCSHIM_GPUS_FROM=visible adds some to the cards of ROCR_VISIBLE_DEVICES; otherwise 0.
 * It does not start the runtime, and fixes no setting. */
ROCSHIM_API unsigned rocshim_gpus_on_visible_cards(void);

/* The "real_lds" property below, or 0. */
ROCSHIM_API uint32_t rocshim_real_lds(int device);

/* Reads a property of a HIP device. It starts HIP if that is loaded. Returns 0, or -1 for an unknown name or device.
 *
 *   real_lds     bytes of LDS that the chip gives one workgroup
 *   lds          bytes of LDS that programs see
 *   is_virtual   1 for a GPU that the shim added
 *   real_gpu     the index of the real GPU that runs its work
 *   real_bus_id  that GPU's PCI address: domain << 16 | bus << 8 | device << 3 | function
 *   index        its index before any *_VISIBLE_DEVICES setting applies
 */
ROCSHIM_API int rocshim_device_property(int device, const char *name, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif
