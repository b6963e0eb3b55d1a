#include "backends/cuda/programs.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "backends/gpu/source.h"

namespace opkiln::cuda {
namespace {

// A GPU that is newer than NVRTC gets PTX, which its driver compiles.
std::string ArchitectureFor(int capability) {
  int count = 0;
  Nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  Nvrtc().nvrtcGetSupportedArchs(known.data());
  const auto after = std::ranges::upper_bound(known, capability);
  Require<DeviceError>(after != known.begin(), "this NVRTC has dropped GPUs of compute capability ",
                       capability / 10, ".", capability % 10, "; install opkiln's cuda extra");
  return Join(after[-1] == capability ? "sm_" : "compute_", after[-1]);
}

std::string Compiled(const std::string& source, const std::string& architecture,
                     gpu::KernelId kernel) {
  const NvrtcApi& nvrtc = Nvrtc();
  nvrtcProgram program = nullptr;
  nvrtcResult status =
      nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  Require<DeviceError>(status == NVRTC_SUCCESS, "nvrtcCreateProgram returned ", status);
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.nvrtcDestroyProgram)> holder(
      &program, nvrtc.nvrtcDestroyProgram);
  const auto text = [&](auto size_of, auto read) {
    size_t size = 0;
    size_of(program, &size);
    std::string bytes(size, '\0');
    if (size > 0) read(program, bytes.data());
    return bytes;
  };
  const std::string target = "-arch=" + architecture;
  const char* const options[] = {"-std=c++17", "-default-device", "-fmad=false", "-w",
                                 target.c_str()};
  status = nvrtc.nvrtcCompileProgram(program, std::size(options), options);
  if (status != NVRTC_SUCCESS) {
    Fail<DeviceError>("nvrtcCompileProgram returned ", status, " for the kernel ",
                      gpu::NameOf(kernel), " on ", architecture, "\n",
                      text(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).c_str());
  }
  return architecture.starts_with("sm_") ? text(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
                                         : text(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
}

}  // namespace

std::string SourceFor(const gpu::KernelLaunch& launch) {
  return gpu::SourceOf(launch, "backends/cuda/prelude.inc");
}

CUfunction BuildKernel(int capability, const gpu::ProgramCache& cache,
                       const gpu::KernelLaunch& launch) {
  int major = 0;
  int minor = 0;
  Nvrtc().nvrtcVersion(&major, &minor);
  const std::string architecture = ArchitectureFor(capability);
  const std::string source = SourceFor(launch);
  const std::string key = Join("NVRTC ", major, ".", minor, "\n", architecture, "\n", source);
  std::string image = cache.Load(key);
  CUmodule module = nullptr;
  if (image.empty() || Cu().cuModuleLoadData(&module, image.data()) != CUDA_SUCCESS) {
    image = Compiled(source, architecture, launch.kernel);
    Check(Cu().cuModuleLoadData(&module, image.data()), "cuModuleLoadData");
    cache.Store(key, image);
  }
  CUfunction function = nullptr;
  Check(Cu().cuModuleGetFunction(&function, module, "run"), "cuModuleGetFunction");
  return function;
}

}  // namespace opkiln::cuda
