// The SYCL driver: USM memory and one in-order queue per device.
#include <bit>
#include <string>
#include <vector>

#include "backends/sycl/launchers.h"
#include "kernel_fingerprint.h"

namespace opkiln::gpu {
namespace {

struct State {
  std::vector<sycl::device> devices;
  std::vector<DeviceFacts> facts;
  Launchers launchers;
};

// Never destroyed: the SYCL runtime may be gone by then.
State& Shared() {
  static auto* const state = new State;
  return *state;
}

struct OpenDevice {
  sycl::queue queue;
  std::unordered_map<uint32_t, size_t> max_group_sizes;
};

OpenDevice& Opened(void* device) { return *static_cast<OpenDevice*>(device); }

thread_local std::string last_error;

template <typename Action>
Status Guarded(Action action) noexcept {
  try {
    action();
    return Status::kOk;
  } catch (const sycl::exception& error) {
    last_error = error.what();
    return error.code() == sycl::errc::memory_allocation ? Status::kOutOfMemory : Status::kFailed;
  } catch (const std::exception& error) {
    last_error = error.what();
  } catch (...) {
    last_error = "an unknown exception";
  }
  return Status::kFailed;
}

DeviceFacts FactsOf(const sycl::device& device, int32_t position) {
  namespace info = sycl::info::device;
  DeviceFacts facts{
      .name = {},
      .kind = device.is_gpu()   ? DeviceKind::kGpu
              : device.is_cpu() ? DeviceKind::kCpu
                                : DeviceKind::kAccelerator,
      .has_float16 = device.has(sycl::aspect::fp16),
      .has_float64 = device.has(sycl::aspect::fp64),
      .compute_units = static_cast<int32_t>(device.get_info<info::max_compute_units>()),
      .max_group_size = static_cast<int32_t>(device.get_info<info::max_work_group_size>()),
      .dlpack_id = position,
      .local_bytes = static_cast<int64_t>(device.get_info<info::local_mem_size>()),
      .memory_bytes = static_cast<int64_t>(device.get_info<info::global_mem_size>()),
      .max_buffer_bytes = static_cast<int64_t>(device.get_info<info::max_mem_alloc_size>())};
  device.get_info<info::name>().copy(facts.name, sizeof(facts.name) - 1);
  return facts;
}

Status List(const DeviceFacts** facts, int32_t* count) {
  return Guarded([&] {
    State& state = Shared();
    // DLPack names a device by its position in this list.
    const std::vector<sycl::device> all = sycl::device::get_devices();
    for (size_t i = 0; i < all.size(); ++i) {
      if (!all[i].has(sycl::aspect::usm_device_allocations)) continue;
      state.facts.push_back(FactsOf(all[i], static_cast<int32_t>(i)));
      state.devices.push_back(all[i]);
    }
    if (state.devices.empty())
      throw std::runtime_error("the runtime lists none with unified shared memory");
    AddLaunchers<0>(state.launchers);
    AddLaunchers<1>(state.launchers);
    *facts = state.facts.data();
    *count = static_cast<int32_t>(state.facts.size());
  });
}

// The queue is in the platform's default context, whose memory DLPack shares.
Status Open(int32_t index, void** device) {
  return Guarded([&] {
    const auto rethrow = [](const sycl::exception_list& errors) {
      if (errors.size() > 0) std::rethrow_exception(*errors.begin());
    };
    *device = new OpenDevice{
        sycl::queue(Shared().devices[index], rethrow, sycl::property::queue::in_order()), {}};
  });
}

Status Allocate(void* device, int64_t bytes, void** handle) {
  return Guarded([&] {
    *handle = sycl::aligned_alloc_device(64, bytes, Opened(device).queue);
    if (*handle == nullptr)
      throw sycl::exception(sycl::errc::memory_allocation, "aligned_alloc_device gave none");
  });
}

void Release(void* device, void* handle) {
  Guarded([&] { sycl::free(handle, Opened(device).queue); });
}

Status Transfer(void* device, const void* src, void* dst, int64_t bytes) {
  return Guarded([&] { Opened(device).queue.memcpy(dst, src, bytes).wait_and_throw(); });
}

Status Launch(void* handle, const KernelLaunch* launch) {
  return Guarded([&] {
    OpenDevice& device = Opened(handle);
    const Launcher& launcher = Shared().launchers.at(launch->kernel.Key());
    size_t& most = device.max_group_sizes[launch->kernel.Key()];
    if (most == 0) most = std::bit_floor(launcher.max_group_size(device.queue));
    const size_t group = std::min<size_t>(launch->group_size, most);
    const size_t groups =
        launch->counts_groups ? launch->count : (launch->count + group - 1) / group;
    launcher.submit(device.queue, *launch, {groups * group, group});
  });
}

Status Finish(void* device) {
  return Guarded([&] { Opened(device).queue.wait_and_throw(); });
}

constexpr Driver kDriver{
    .fingerprint = kKernelFingerprint,
    .last_error = [] { return last_error.c_str(); },
    .list = List,
    .open = Open,
    .allocate = Allocate,
    .release = Release,
    .upload = Transfer,
    .download = [](void* device, void* handle, void* dst,
                   int64_t bytes) { return Transfer(device, handle, dst, bytes); },
    .launch = Launch,
    .finish = Finish};

}  // namespace
}  // namespace opkiln::gpu

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) const opkiln::gpu::Driver* opkiln_driver() {
  return &opkiln::gpu::kDriver;
}
