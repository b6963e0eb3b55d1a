#include "backends/cuda/api.h"

#include <dlfcn.h>

#include <string_view>

#include "core/errors.h"

namespace opkiln::cuda {
namespace {

constexpr int kOldestDriver = 12000;
constexpr const char* kUpgrade = "; install NVIDIA's driver 525 or later";
constexpr const char* kExtra = "; install opkiln's cuda extra";

template <typename Function>
void Find(void* library, Function*& function, const char* name, const char* remedy) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  Require<DeviceError>(function != nullptr, "the library lacks ", name, remedy);
}

DriverApi OpenDriver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    Fail<DeviceError>("no NVIDIA driver (", dlerror(), ")", kUpgrade,
                      ", or start the container with --gpus");
  }
  DriverApi api{};
#define FIND(name, ...) Find(library, api.name, #name, kUpgrade);
  OPKILN_CUDA_CALLS(FIND)
#undef FIND
  int version = 0;
  api.cuDriverGetVersion(&version);
  Require<DeviceError>(version >= kOldestDriver, "the driver is for CUDA ", version / 1000, ".",
                       version % 1000 / 10, kUpgrade);
  return api;
}

// A driver runs what any NVRTC of its own major release, or an earlier one, compiles.
NvrtcApi OpenNvrtc() {
  int version = 0;
  Cu().cuDriverGetVersion(&version);
  void* library = nullptr;
  for (int major = kOldestDriver / 1000; library == nullptr && major <= version / 1000; ++major)
    library = dlopen(Join("libnvrtc.so.", major).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fail<DeviceError>("no NVRTC (", dlerror(), ")", kExtra);
  NvrtcApi api{};
#define FIND(name, ...) Find(library, api.name, #name, kExtra);
  OPKILN_NVRTC_CALLS(FIND)
#undef FIND
  return api;
}

const char* Remedy(std::string_view call, CUresult code) {
  if (call == "cuInit" && code == CUDA_ERROR_UNKNOWN)
    return "; load the nvidia_uvm kernel module again, or restart the machine";
  switch (code) {
    case CUDA_ERROR_NOT_INITIALIZED:
      return "; if this process was forked from one that used CUDA, start it with 'spawn'";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return "; another process may hold the GPU, so check its compute mode in nvidia-smi";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "; take CUDA's compat folder off the library path, or upgrade NVIDIA's driver";
    case CUDA_ERROR_NO_DEVICE:
      return "; check CUDA_VISIBLE_DEVICES, and that nvidia-smi shows a GPU";
    case CUDA_ERROR_STUB_LIBRARY:
      return "; take the toolkit's stubs folder out of LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "; the driver's library and its kernel module differ, so restart the machine";
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_UNKNOWN:
      return "; the device is lost to this process, so start another";
    default:
      return "";
  }
}

std::string Described(const char* call, CUresult code) {
  const char* name = nullptr;
  Cu().cuGetErrorName(code, &name);
  return Join(call, " returned ", name != nullptr ? name : "an error", " (", code, ")",
              Remedy(call, code));
}

}  // namespace

const DriverApi& Cu() {
  static const DriverApi api = OpenDriver();
  return api;
}

const NvrtcApi& Nvrtc() {
  static const NvrtcApi api = OpenNvrtc();
  return api;
}

CudaError::CudaError(const char* call, CUresult code)
    : std::runtime_error(Described(call, code)), code(code) {}

}  // namespace opkiln::cuda
