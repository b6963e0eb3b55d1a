#include "runtime/devices.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "backends/cuda/driver.h"
#include "backends/opencl/driver.h"
#include "kernel_fingerprint.h"

namespace opkiln {
namespace {

const gpu::Driver* FindSycl(const std::string& plugin_path, std::string& why_none) {
  constexpr const char* kRebuild =
      "; in opkiln's source, run OPKILN_ICPX=/path/to/icpx pip install \".[sycl]\"";
  if (access(plugin_path.c_str(), F_OK) != 0) {
    why_none = Join("the plugin is not built", kRebuild);
    return nullptr;
  }
  void* plugin = dlopen(plugin_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    const std::string error = dlerror();
    why_none =
        error.starts_with(plugin_path)
            ? Join("the plugin does not load (", error, ")", kRebuild)
            : Join("the runtime is not installed (", error, "); install opkiln's sycl extra");
    return nullptr;
  }
  const auto entry = reinterpret_cast<const gpu::Driver* (*)()>(dlsym(plugin, gpu::kPluginEntry));
  const char* fingerprint = entry != nullptr ? entry()->fingerprint : "unknown";
  if (entry == nullptr || std::strcmp(fingerprint, kKernelFingerprint) != 0) {
    why_none = Join("the plugin is from another version (", fingerprint, ", not ",
                    kKernelFingerprint, ")", kRebuild);
    return nullptr;
  }
  return entry();
}

const gpu::Driver* FindOpenCl(const std::string& cache_folder, std::string&) {
  return &opencl::GetDriver(cache_folder);
}

const gpu::Driver* FindCuda(const std::string& cache_folder, std::string&) {
  return &cuda::GetDriver(cache_folder);
}

struct DriverKind {
  std::string_view name;
  // The driver, or null and the reason.
  const gpu::Driver* (*find)(const std::string& path, std::string& why_none);
  // These go around the driver's own reason for listing no devices.
  const char* before_error = "";
  const char* after_error = "";
};

// python/opkiln/_drivers.py has the same list, with each one's path.
constexpr DriverKind kDriverKinds[] = {
    {.name = "sycl",
     .find = FindSycl,
     .before_error = "no device (",
     .after_error = "); install your GPU's driver, or opkiln's sycl extra for the CPU, and check "
                    "ONEAPI_DEVICE_SELECTOR"},
    {.name = "opencl", .find = FindOpenCl},
    {.name = "cuda", .find = FindCuda},
};

}  // namespace

Devices& Devices::Get() {
  static auto* const devices = new Devices;
  return *devices;
}

// Listing a driver's devices may already have started its threads. SYCL runs on OpenCL's drivers,
// so a child can use neither once the parent has listed either.
Devices::Devices() {
  pthread_atfork(nullptr, nullptr, [] {
    Get().ForEach([](gpu::Accelerator& device) {
      device.AbandonAfterFork();
      Get().forked_with_driver_ = true;
    });
  });
}

const DriverState& Devices::Load(std::string_view name, const std::string& path) {
  const auto known = std::ranges::find(loaded_, name, &DriverState::name);
  if (known != loaded_.end()) return *known;
  const auto* kind = std::ranges::find(kDriverKinds, name, &DriverKind::name);
  Require<ValueError>(kind != std::end(kDriverKinds), "there is no driver named ", name);

  DriverState& state = loaded_.emplace_back();
  state.name = name;
  if (forked_with_driver_) {
    state.why_none = "this process was forked from one that used devices; start it with 'spawn'";
    return state;
  }
  const gpu::Driver* driver = kind->find(path, state.why_none);
  if (driver == nullptr) return state;
  const gpu::DeviceFacts* facts = nullptr;
  int32_t count = 0;
  if (driver->list(&facts, &count) != gpu::Status::kOk)
    state.why_none = Join(kind->before_error, driver->last_error(), kind->after_error);
  for (int32_t i = 0; i < count; ++i) {
    gpu::Accelerator& device = state.devices.emplace_back(Join(name, ":", i), *driver, i, facts[i]);
    if (cache_limit_) device.set_cache_limit(*cache_limit_);
  }
  return state;
}

void Devices::set_cache_limit(int64_t bytes) {
  cache_limit_ = bytes;
  ForEach([&](gpu::Accelerator& device) { device.set_cache_limit(bytes); });
}

}  // namespace opkiln
