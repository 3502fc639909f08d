// The part of the CUDA driver's API that Triton calls. A launch goes to `on_launch`.

#include <stdint.h>

#include "cuda.h"

#define SUCCEEDS(effect) { effect; return CUDA_SUCCESS; }

int shared_limit;
void (*on_launch)(CUfunction, const unsigned *dimensions, unsigned shared_bytes, void **arguments);
static uintptr_t modules;

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                          void **extra) {
  if (config->gridDimX > INT32_MAX || config->gridDimY > 65535 || config->gridDimZ > 65535)
    return CUDA_ERROR_INVALID_VALUE;
  const unsigned dimensions[] = {config->gridDimX, config->gridDimY, config->gridDimZ,
                                 config->blockDimX};
  on_launch(function, dimensions, config->sharedMemBytes, arguments);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice device) {
  switch (name) {
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: SUCCEEDS(*value = shared_limit)
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: SUCCEEDS(*value = 32)
    default: SUCCEEDS(*value = 0)
  }
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute name, CUdeviceptr pointer) {
  if (name == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) SUCCEEDS(*(CUdeviceptr *)value = pointer)
  if (name == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) SUCCEEDS(*(unsigned *)value = CU_MEMORYTYPE_DEVICE)
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *names, void **values,
                                CUdeviceptr pointer) {
  CUresult status = CUDA_SUCCESS;
  for (unsigned i = 0; i < count && !status; i++)
    status = cuPointerGetAttribute(values[i], names[i], pointer);
  return status;
}

CUresult cuGetErrorString(CUresult status, const char **text)
    SUCCEEDS(*text = status == CUDA_ERROR_INVALID_VALUE ? "invalid argument" : "not supported")
CUresult cuDriverGetVersion(int *version) SUCCEEDS(*version = CUDA_VERSION)
CUresult cuDeviceGet(CUdevice *device, int ordinal) SUCCEEDS(*device = 0)
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice d) SUCCEEDS(*context = (CUcontext)1)
CUresult cuCtxGetCurrent(CUcontext *context) SUCCEEDS(*context = (CUcontext)1)
CUresult cuCtxSetCurrent(CUcontext context) SUCCEEDS()
CUresult cuCtxGetDevice(CUdevice *device) SUCCEEDS(*device = 0)
CUresult cuCtxGetLimit(size_t *value, CUlimit name) SUCCEEDS(*value = 0)
CUresult cuCtxSetLimit(CUlimit name, size_t value) SUCCEEDS()
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) SUCCEEDS(*status = 0)
CUresult cuModuleLoadData(CUmodule *module, const void *cubin) SUCCEEDS(*module = (void *)++modules)
CUresult cuModuleUnload(CUmodule module) SUCCEEDS()
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
    SUCCEEDS(*function = (CUfunction)module)
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute name, CUfunction function)
    SUCCEEDS(*value = name == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0)
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute name, int value) SUCCEEDS()
CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) SUCCEEDS()
