#include "backends/opencl/driver.h"

#include <bit>
#include <unordered_map>

#include "backends/gpu/guarded.h"
#include "backends/gpu/params.h"
#include "backends/gpu/source.h"
#include "backends/opencl/programs.h"
#include "core/dims.h"
#include "kernel_fingerprint.h"

namespace opkiln::opencl {
namespace {

using gpu::Status;

constexpr int kMaxSlots = gpu::kMaxPieces + 2;
// Some drivers start nothing until they are flushed, and on those a flush is a system call.
constexpr int64_t kItemsPerFlush = int64_t{1} << 16;
constexpr size_t kMaxLaunchItems = size_t{1} << 31;  // ROCm refuses twice as many.

struct BuiltKernel {
  cl_kernel kernel = nullptr;
  size_t max_group_size = 0;
  uint64_t null_slots = 0;  // Arguments persist, so these need not be set to null again.
};

struct OpenDevice {
  const FoundDevice& found;
  cl_context context;
  cl_command_queue queue;
  std::unordered_map<std::string, BuiltKernel> kernels;  // By gpu::SourceKey.
  int64_t unflushed_items = 0;
};

struct State {
  gpu::ProgramCache cache{""};
  std::vector<FoundDevice> devices;
  std::vector<gpu::DeviceFacts> facts;
};

// Never destroyed: other threads may be in the driver while the process exits.
State& Shared() {
  static auto* const state = new State;
  return *state;
}

template <typename Body>
Status Guarded(Body body) noexcept {
  return gpu::Guarded<CallError>(body, [](cl_int code) {
    return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
           code == CL_INVALID_BUFFER_SIZE;
  });
}

OpenDevice& Opened(void* device) { return *static_cast<OpenDevice*>(device); }

Status List(const gpu::DeviceFacts** facts, int32_t* count) {
  return Guarded([&] {
    State& state = Shared();
    state.devices = FindDevices();
    for (const FoundDevice& device : state.devices) state.facts.push_back(device.facts);
    *facts = state.facts.data();
    *count = static_cast<int32_t>(state.facts.size());
  });
}

Status Open(int32_t index, void** device) {
  return Guarded([&] {
    const FoundDevice& found = Shared().devices[index];
    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, reinterpret_cast<intptr_t>(found.platform),
                                   0};
    cl_int code = CL_SUCCESS;
    cl_context context = Cl().clCreateContext(properties, 1, &found.id, nullptr, nullptr, &code);
    Check(code, "clCreateContext");
    cl_command_queue queue = Cl().clCreateCommandQueue(context, found.id, 0, &code);
    if (code != CL_SUCCESS) Cl().clReleaseContext(context);
    Check(code, "clCreateCommandQueue");
    *device = new OpenDevice{found, context, queue, {}};
  });
}

Status Allocate(void* device, int64_t bytes, void** handle) {
  return Guarded([&] {
    cl_int code = CL_SUCCESS;
    // PoCL would otherwise allocate at the first use, and abort if it cannot.
    const bool is_host = Opened(device).found.facts.kind == gpu::DeviceKind::kCpu;
    *handle = Cl().clCreateBuffer(Opened(device).context,
                                  CL_MEM_READ_WRITE | (is_host ? CL_MEM_ALLOC_HOST_PTR : 0), bytes,
                                  nullptr, &code);
    Check(code == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : code, "clCreateBuffer");
  });
}

void Release(void*, void* handle) { Cl().clReleaseMemObject(static_cast<cl_mem>(handle)); }

Status Upload(void* device, const void* src, void* handle, int64_t bytes) {
  return Guarded([&] {
    Check(Cl().clEnqueueWriteBuffer(Opened(device).queue, static_cast<cl_mem>(handle), CL_TRUE, 0,
                                    bytes, src, 0, nullptr, nullptr),
          "clEnqueueWriteBuffer");
  });
}

Status Download(void* device, void* handle, void* dst, int64_t bytes) {
  return Guarded([&] {
    Check(Cl().clEnqueueReadBuffer(Opened(device).queue, static_cast<cl_mem>(handle), CL_TRUE, 0,
                                   bytes, dst, 0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  });
}

BuiltKernel& KernelFor(OpenDevice& device, const gpu::KernelLaunch& launch) {
  BuiltKernel& built = device.kernels[gpu::SourceKey(launch)];
  if (built.kernel == nullptr) {
    built.kernel = BuildKernel(device.context, device.found, Shared().cache, launch);
  }
  if (built.max_group_size == 0) {
    Check(Cl().clGetKernelWorkGroupInfo(built.kernel, device.found.id, CL_KERNEL_WORK_GROUP_SIZE,
                                        sizeof(size_t), &built.max_group_size, nullptr),
          "clGetKernelWorkGroupInfo");
  }
  return built;
}

void SetArguments(BuiltKernel& built, const gpu::KernelLaunch& launch) {
  const auto set = [&](int index, size_t bytes, const void* value) {
    Check(Cl().clSetKernelArg(built.kernel, index, bytes, value), "clSetKernelArg");
  };
  int64_t offsets[kMaxSlots];
  for (int i = 0; i < launch.slot_count; ++i) {
    const gpu::BufferArgument& slot = launch.slots[i];
    const uint64_t bit = uint64_t{1} << i;
    offsets[i] = slot.offset;
    if (slot.handle == nullptr && (built.null_slots & bit) != 0) continue;
    built.null_slots &= ~bit;
    set(2 + i, sizeof(void*), static_cast<const void*>(&slot.handle));
    if (slot.handle == nullptr) built.null_slots |= bit;
  }
  set(0, launch.params_bytes, launch.params);
  set(1, launch.slot_count * sizeof(int64_t), offsets);
}

Status Launch(void* handle, const gpu::KernelLaunch* launch) {
  return Guarded([&] {
    OpenDevice& device = Opened(handle);
    BuiltKernel& built = KernelFor(device, *launch);
    SetArguments(built, *launch);
    // Left to choose the group size, PoCL would compile for each new shape.
    const size_t group = std::min<size_t>(
        launch->group_size, std::bit_floor(std::max<size_t>(built.max_group_size, 1)));
    const size_t items = launch->counts_groups
                             ? launch->count * group
                             : RoundUp(launch->count, static_cast<int64_t>(group));
    for (size_t first = 0; first < items; first += kMaxLaunchItems) {
      const size_t count = std::min(items - first, kMaxLaunchItems);
      const cl_int code =
          Cl().clEnqueueNDRangeKernel(device.queue, built.kernel, 1, first > 0 ? &first : nullptr,
                                      &count, &group, 0, nullptr, nullptr);
      // Not as a CallError, which may be tried again, once a part is queued.
      if (first > 0 && code != CL_SUCCESS)
        throw std::runtime_error(CallError("clEnqueueNDRangeKernel", code).what());
      Check(code, "clEnqueueNDRangeKernel");
    }
    device.unflushed_items += static_cast<int64_t>(items);
    if (device.unflushed_items < kItemsPerFlush) return;
    device.unflushed_items = 0;
    // Not as a CallError: a launch that runs out of memory is tried again, and this one is queued.
    const cl_int code = Cl().clFlush(device.queue);
    if (code != CL_SUCCESS) throw std::runtime_error(CallError("clFlush", code).what());
  });
}

Status Finish(void* device) {
  return Guarded([&] { Check(Cl().clFinish(Opened(device).queue), "clFinish"); });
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
                                       .finish = Finish};
  Shared().cache = gpu::ProgramCache(cache_folder);
  return kDriver;
}

}  // namespace opkiln::opencl
