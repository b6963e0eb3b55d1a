#include "runtime/devices.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "backends/opencl/driver.h"
#include "kernel_fingerprint.h"

namespace opkiln {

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

bool Devices::StartLoading(DriverState& state) const {
  if (std::exchange(state.loaded, true)) return false;
  if (forked_with_driver_)
    state.why_none = "this process was forked from one that used devices; start it with 'spawn'";
  return !forked_with_driver_;
}

void Devices::List(DriverState& state, const gpu::Driver& driver, const char* prefix,
                   const char* remedy) const {
  const gpu::DeviceFacts* facts = nullptr;
  int32_t count = 0;
  if (driver.list(&facts, &count) != gpu::Status::kOk)
    state.why_none = Join(prefix, driver.last_error(), remedy);
  for (int32_t i = 0; i < count; ++i) {
    gpu::Accelerator& device =
        state.devices.emplace_back(Join(state.name, ":", i), driver, i, facts[i]);
    if (cache_limit_) device.set_cache_limit(*cache_limit_);
  }
}

void Devices::LoadSycl(const std::string& plugin_path) {
  if (!StartLoading(sycl)) return;
  constexpr const char* kRebuild =
      "; in opkiln's source, run OPKILN_ICPX=/path/to/icpx pip install \".[sycl]\"";
  if (access(plugin_path.c_str(), F_OK) != 0) {
    sycl.why_none = Join("the plugin is not built", kRebuild);
    return;
  }
  void* plugin = dlopen(plugin_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    const std::string error = dlerror();
    sycl.why_none =
        error.starts_with(plugin_path)
            ? Join("the plugin does not load (", error, ")", kRebuild)
            : Join("the runtime is not installed (", error, "); install opkiln's sycl extra");
    return;
  }
  const auto entry = reinterpret_cast<const gpu::Driver* (*)()>(dlsym(plugin, gpu::kPluginEntry));
  const char* fingerprint = entry != nullptr ? entry()->fingerprint : "unknown";
  if (entry == nullptr || std::strcmp(fingerprint, kKernelFingerprint) != 0) {
    sycl.why_none = Join("the plugin is from another version (", fingerprint, ", not ",
                         kKernelFingerprint, ")", kRebuild);
    return;
  }
  List(sycl, *entry(), "no device (",
       "); install your GPU's driver, or opkiln's sycl extra for the CPU, and check "
       "ONEAPI_DEVICE_SELECTOR");
}

void Devices::LoadOpenCl(const std::string& cache_folder) {
  if (StartLoading(opencl)) List(opencl, opencl::GetDriver(cache_folder), "", "");
}

void Devices::set_cache_limit(int64_t bytes) {
  cache_limit_ = bytes;
  ForEach([&](gpu::Accelerator& device) { device.set_cache_limit(bytes); });
}

}  // namespace opkiln
