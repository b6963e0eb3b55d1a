// The devices beside the host, as the process sees them. Call these from one thread at a time.
#pragma once

#include <deque>
#include <string>

#include "backends/gpu/accelerator.h"

namespace opkiln {

struct DriverState {
  explicit DriverState(const char* name) : name(name) {}

  const char* name;
  bool loaded = false;
  std::deque<gpu::Accelerator> devices;
  std::string why_none;  // With the remedy.
};

// Never destroyed: arrays may outlive the interpreter.
class Devices {
 public:
  static Devices& Get();

  // Each lists its driver's devices, once. Having none is no error.
  void LoadSycl(const std::string& plugin_path);
  void LoadOpenCl(const std::string& cache_folder);

  DriverState sycl{"sycl"};
  DriverState opencl{"opencl"};

  template <typename Visit>
  void ForEach(Visit visit) {
    for (DriverState* driver : {&sycl, &opencl}) {
      for (gpu::Accelerator& device : driver->devices) visit(device);
    }
  }

  // For the devices that there are, and those that come.
  void set_cache_limit(int64_t bytes);

 private:
  Devices();
  bool StartLoading(DriverState& state) const;
  void List(DriverState& state, const gpu::Driver& driver, const char* prefix,
            const char* remedy) const;

  std::optional<int64_t> cache_limit_;
  bool forked_with_driver_ = false;
};

}  // namespace opkiln
