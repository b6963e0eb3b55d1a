// The few calls of libcuda and NVRTC that the driver makes. They are declared here and found with
// dlopen, so the build needs no CUDA toolkit. A test holds them to the real headers.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace opkiln::cuda {

// NOLINTBEGIN(readability-identifier-naming)

using CUresult = int;
using CUdevice = int;
using CUdeviceptr = unsigned long long;  // NOLINT(google-runtime-int)
using CUcontext = struct CudaContext*;
using CUmodule = struct Module*;
using CUfunction = struct Function*;
using CUstream = struct Stream*;
using nvrtcResult = int;
using nvrtcProgram = struct NvrtcProgram*;

inline constexpr int CUDA_SUCCESS = 0;
inline constexpr int CUDA_ERROR_OUT_OF_MEMORY = 2;
inline constexpr int CUDA_ERROR_NOT_INITIALIZED = 3;
inline constexpr int CUDA_ERROR_STUB_LIBRARY = 34;
inline constexpr int CUDA_ERROR_DEVICE_UNAVAILABLE = 46;
inline constexpr int CUDA_ERROR_NO_DEVICE = 100;
inline constexpr int CUDA_ERROR_ECC_UNCORRECTABLE = 214;
inline constexpr int CUDA_ERROR_ILLEGAL_ADDRESS = 700;
inline constexpr int CUDA_ERROR_LAUNCH_TIMEOUT = 702;
inline constexpr int CUDA_ERROR_MISALIGNED_ADDRESS = 716;
inline constexpr int CUDA_ERROR_LAUNCH_FAILED = 719;
inline constexpr int CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803;
inline constexpr int CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE = 804;
inline constexpr int CUDA_ERROR_UNKNOWN = 999;
inline constexpr int CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1;
inline constexpr int CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8;
inline constexpr int CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16;
inline constexpr int CU_DEVICE_ATTRIBUTE_INTEGRATED = 18;
inline constexpr int CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75;
inline constexpr int CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76;
inline constexpr int NVRTC_SUCCESS = 0;

// X(name, parameters...). Each returns a status.
#define OPKILN_CUDA_CALLS(X)                                                                \
  X(cuInit, unsigned)                                                                       \
  X(cuDriverGetVersion, int*)                                                               \
  X(cuGetErrorName, CUresult, const char**)                                                 \
  X(cuDeviceGetCount, int*)                                                                 \
  X(cuDeviceGet, CUdevice*, int)                                                            \
  X(cuDeviceGetName, char*, int, CUdevice)                                                  \
  X(cuDeviceGetAttribute, int*, int, CUdevice)                                              \
  X(cuDeviceTotalMem_v2, size_t*, CUdevice)                                                 \
  X(cuDevicePrimaryCtxRetain, CUcontext*, CUdevice)                                         \
  X(cuCtxPushCurrent_v2, CUcontext)                                                         \
  X(cuCtxPopCurrent_v2, CUcontext*)                                                         \
  X(cuCtxSynchronize)                                                                       \
  X(cuMemAlloc_v2, CUdeviceptr*, size_t)                                                    \
  X(cuMemFree_v2, CUdeviceptr)                                                              \
  X(cuMemcpyHtoD_v2, CUdeviceptr, const void*, size_t)                                      \
  X(cuMemcpyDtoH_v2, void*, CUdeviceptr, size_t)                                            \
  X(cuModuleLoadData, CUmodule*, const void*)                                               \
  X(cuModuleGetFunction, CUfunction*, CUmodule, const char*)                                \
  X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, CUstream, void**, void**)                                                     \
  X(cuStreamSynchronize, CUstream)

#define OPKILN_NVRTC_CALLS(X)                                                             \
  X(nvrtcVersion, int*, int*)                                                             \
  X(nvrtcGetNumSupportedArchs, int*)                                                      \
  X(nvrtcGetSupportedArchs, int*)                                                         \
  X(nvrtcCreateProgram, nvrtcProgram*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                   \
  X(nvrtcDestroyProgram, nvrtcProgram*)                                                   \
  X(nvrtcCompileProgram, nvrtcProgram, int, const char* const*)                           \
  X(nvrtcGetProgramLogSize, nvrtcProgram, size_t*)                                        \
  X(nvrtcGetProgramLog, nvrtcProgram, char*)                                              \
  X(nvrtcGetCUBINSize, nvrtcProgram, size_t*)                                             \
  X(nvrtcGetCUBIN, nvrtcProgram, char*)                                                   \
  X(nvrtcGetPTXSize, nvrtcProgram, size_t*)                                               \
  X(nvrtcGetPTX, nvrtcProgram, char*)

#define OPKILN_DECLARE(name, ...) int (*name)(__VA_ARGS__);
struct DriverApi {
  OPKILN_CUDA_CALLS(OPKILN_DECLARE)
};
struct NvrtcApi {
  OPKILN_NVRTC_CALLS(OPKILN_DECLARE)
};
#undef OPKILN_DECLARE

// NOLINTEND(readability-identifier-naming)

// These open their libraries on first use, and raise a DeviceError with the remedy if they cannot.
const DriverApi& Cu();
const NvrtcApi& Nvrtc();

struct CudaError : std::runtime_error {
  CudaError(const char* call, CUresult code);
  CUresult code;
};

inline void Check(CUresult code, const char* call) {
  if (code != CUDA_SUCCESS) throw CudaError(call, code);
}

}  // namespace opkiln::cuda
