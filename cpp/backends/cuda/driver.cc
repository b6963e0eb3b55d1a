// All work goes to the legacy default stream of a device's primary context. PyTorch and CuPy use
// those too unless told otherwise, so shared arrays are in order with no events.
#include "backends/cuda/driver.h"

#include <memory>
#include <unordered_map>
#include <vector>

#include "backends/cuda/programs.h"
#include "backends/gpu/guarded.h"
#include "backends/gpu/params.h"
#include "backends/gpu/source.h"
#include "core/dims.h"
#include "kernel_fingerprint.h"

namespace opkiln::cuda {
namespace {

using gpu::Status;

constexpr int32_t kDLPackCuda = 2;
constexpr int64_t kMaxGridBlocks = INT32_MAX;

struct Gpu {
  CUdevice id;
  int capability;
  CUcontext context = nullptr;
  std::unordered_map<std::string, CUfunction> kernels = {};  // By gpu::SourceKey.
};

struct State {
  gpu::ProgramCache cache{""};
  std::vector<Gpu> gpus;
  std::vector<gpu::DeviceFacts> facts;
};

// Never destroyed: other threads may be in the driver while the process exits.
State& Shared() {
  static auto* const state = new State;
  return *state;
}

template <typename Body>
Status Guarded(Body body) noexcept {
  return gpu::Guarded<CudaError>(body,
                                 [](CUresult code) { return code == CUDA_ERROR_OUT_OF_MEMORY; });
}

// Calls body(gpu) in that device's context, and leaves the thread with the one that it had.
template <typename Body>
Status Within(void* device, Body body) noexcept {
  return Guarded([&] {
    Gpu& gpu = *static_cast<Gpu*>(device);
    Check(Cu().cuCtxPushCurrent_v2(gpu.context), "cuCtxPushCurrent");
    CUcontext popped = nullptr;
    const std::unique_ptr<CUcontext, decltype(DriverApi::cuCtxPopCurrent_v2)> pop(
        &popped, Cu().cuCtxPopCurrent_v2);
    body(gpu);
  });
}

CUdeviceptr AddressOf(void* handle) { return reinterpret_cast<uintptr_t>(handle); }

void AddGpu(int ordinal) {
  CUdevice id = 0;
  Check(Cu().cuDeviceGet(&id, ordinal), "cuDeviceGet");
  const auto attribute = [&](int which) {
    int value = 0;
    Check(Cu().cuDeviceGetAttribute(&value, which, id), "cuDeviceGetAttribute");
    return value;
  };
  size_t bytes = 0;
  Check(Cu().cuDeviceTotalMem_v2(&bytes, id), "cuDeviceTotalMem");
  gpu::DeviceFacts facts{.name = {},
                         .kind = gpu::DeviceKind::kGpu,
                         .has_float16 = true,
                         .has_float64 = true,
                         .compute_units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                         .max_group_size = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                         .dlpack_id = ordinal,
                         .local_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
                         .memory_bytes = static_cast<int64_t>(bytes),
                         .max_buffer_bytes = static_cast<int64_t>(bytes),
                         .dlpack_type = kDLPackCuda,
                         .is_integrated = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0};
  Check(Cu().cuDeviceGetName(facts.name, sizeof(facts.name) - 1, id), "cuDeviceGetName");
  Shared().gpus.push_back({id, 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                   attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)});
  Shared().facts.push_back(facts);
}

Status List(const gpu::DeviceFacts** facts, int32_t* count) {
  return Guarded([&] {
    Check(Cu().cuInit(0), "cuInit");
    int found = 0;
    Check(Cu().cuDeviceGetCount(&found), "cuDeviceGetCount");
    if (found == 0) throw CudaError("cuDeviceGetCount", CUDA_ERROR_NO_DEVICE);
    Nvrtc();
    for (int ordinal = 0; ordinal < found; ++ordinal) AddGpu(ordinal);
    *facts = Shared().facts.data();
    *count = found;
  });
}

Status Open(int32_t index, void** device) {
  return Guarded([&] {
    Gpu& gpu = Shared().gpus[index];
    Check(Cu().cuDevicePrimaryCtxRetain(&gpu.context, gpu.id), "cuDevicePrimaryCtxRetain");
    *device = &gpu;
  });
}

Status Allocate(void* device, int64_t bytes, void** handle) {
  return Within(device, [&](Gpu&) {
    CUdeviceptr address = 0;
    Check(Cu().cuMemAlloc_v2(&address, bytes), "cuMemAlloc");
    *handle = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  });
}

void Release(void* device, void* handle) {
  Within(device, [&](Gpu&) { Cu().cuMemFree_v2(AddressOf(handle)); });
}

Status Upload(void* device, const void* src, void* handle, int64_t bytes) {
  return Within(device, [&](Gpu&) {
    Check(Cu().cuMemcpyHtoD_v2(AddressOf(handle), src, bytes), "cuMemcpyHtoD");
  });
}

Status Download(void* device, void* handle, void* dst, int64_t bytes) {
  return Within(device, [&](Gpu&) {
    Check(Cu().cuMemcpyDtoH_v2(dst, AddressOf(handle), bytes), "cuMemcpyDtoH");
  });
}

Status Launch(void* device, const gpu::KernelLaunch* launch) {
  return Within(device, [&](Gpu& gpu) {
    CUfunction& kernel = gpu.kernels[gpu::SourceKey(*launch)];
    if (kernel == nullptr) kernel = BuildKernel(gpu.capability, Shared().cache, *launch);
    CUdeviceptr slots[gpu::kMaxPieces + 2] = {};
    for (int i = 0; i < launch->slot_count; ++i)
      slots[i] = AddressOf(launch->slots[i].handle) + launch->slots[i].offset;
    const int64_t blocks =
        launch->counts_groups ? launch->count : CeilDiv(launch->count, launch->group_size);
    for (int64_t first = 0; first < blocks; first += kMaxGridBlocks) {
      void* arguments[] = {const_cast<void*>(launch->params), slots, &first};
      const auto count = static_cast<unsigned>(std::min(blocks - first, kMaxGridBlocks));
      Check(Cu().cuLaunchKernel(kernel, count, 1, 1, launch->group_size, 1, 1, 0, nullptr,
                                arguments, nullptr),
            "cuLaunchKernel");
    }
  });
}

Status Finish(void* device) {
  return Within(device,
                [](Gpu&) { Check(Cu().cuStreamSynchronize(nullptr), "cuStreamSynchronize"); });
}

Status FinishAll(void* device) {
  return Within(device, [](Gpu&) { Check(Cu().cuCtxSynchronize(), "cuCtxSynchronize"); });
}

}  // namespace

const gpu::Driver& GetDriver(const std::string& cache_folder) {
  static constexpr gpu::Driver kDriver{.fingerprint = kKernelFingerprint,
                                       .last_error = gpu::LastError,
                                       .list = List,
                                       .open = Open,
                                       .allocate = Allocate,
                                       .release = Release,
                                       .upload = Upload,
                                       .download = Download,
                                       .launch = Launch,
                                       .finish = Finish,
                                       .finish_all = FinishAll};
  Shared().cache = gpu::ProgramCache(cache_folder);
  return kDriver;
}

}  // namespace opkiln::cuda
