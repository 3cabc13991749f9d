// Every function that the trace can show. The build turns these prototypes into its signature table.
#pragma once

#include <hip/hip_runtime_api.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ext_image.h>
#include <hsa/hsa_ven_amd_pc_sampling.h>

#include <hip/hip_deprecated.h>

// HIP declares these only for C++, or only to the compiler.
hipError_t hipExtModuleLaunchKernel(hipFunction_t f, uint32_t globalX, uint32_t globalY, uint32_t globalZ,
                                    uint32_t localX, uint32_t localY, uint32_t localZ, size_t sharedMemBytes,
                                    hipStream_t stream, void **kernelParams, void **extra, hipEvent_t startEvent,
                                    hipEvent_t stopEvent, uint32_t flags);
hipError_t hipHccModuleLaunchKernel(hipFunction_t f, uint32_t globalX, uint32_t globalY, uint32_t globalZ,
                                    uint32_t localX, uint32_t localY, uint32_t localZ, size_t sharedMemBytes,
                                    hipStream_t stream, void **kernelParams, void **extra, hipEvent_t startEvent,
                                    hipEvent_t stopEvent);
void **__hipRegisterFatBinary(const void *data);
void __hipUnregisterFatBinary(void **modules);
void __hipRegisterFunction(void **modules, const void *hostFunction, char *deviceFunction, const char *deviceName,
                           unsigned threadLimit, void *tid, void *bid, void *blockDim, void *gridDim, int *waveSize);
void __hipRegisterVar(void **modules, void *variable, char *hostName, const char *deviceName, int external, size_t size,
                      int constant, int global);
void __hipRegisterManagedVar(void *module, void **pointer, void *value, const char *name, size_t size, unsigned align);
void __hipRegisterSurface(void **modules, void *variable, char *hostName, char *deviceName, int type, int external);
void __hipRegisterTexture(void **modules, void *variable, char *hostName, char *deviceName, int type, int normalized,
                          int external);

// Programs built before ROCm 6 call these, whose names the headers now use for macros.
#undef hipGetDeviceProperties
#undef hipChooseDevice
hipError_t hipGetDeviceProperties(hipDeviceProp_tR0000 *prop, int device);
hipError_t hipChooseDevice(int *device, const hipDeviceProp_tR0000 *prop);

// The shim hooks these, so they are shown whatever the headers of the build. The prefix is dropped.
hipError_t newer_hipKernelGetAttribute(int *pi, hipFunction_attribute attrib, void *kernel, int dev);
hipError_t newer_hipKernelSetAttribute(hipFunction_attribute attrib, int value, void *kernel, int dev);
hipError_t newer_hipOccupancyMaxActiveClusters(int *numClusters, const void *f, const void *config);
hipError_t newer_hipOccupancyMaxPotentialClusterSize(int *clusterSize, const void *f, const void *config);
hipError_t newer_hipExecutionCtxSynchronize(void *ctx);
hsa_status_t newer_hsa_amd_queue_create(hsa_agent_t agent, void *descs, uint32_t num_descs);
