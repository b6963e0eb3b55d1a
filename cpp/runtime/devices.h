// The devices beside the host, as the process sees them. Call these from one thread at a time.
#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "backends/gpu/accelerator.h"

namespace opkiln {

struct DriverState {
  std::string name;
  std::deque<gpu::Accelerator> devices;
  std::string why_none;  // With the remedy.
};

// Never destroyed: arrays may outlive the interpreter.
class Devices {
 public:
  static Devices& Get();

  // Lists the devices of the driver with this name, once. Having none is no error. `path` is the
  // driver's plugin, or else the folder in which it keeps compiled programs.
  const DriverState& Load(std::string_view name, const std::string& path);

  template <typename Visit>
  void ForEach(Visit visit) {
    for (DriverState& driver : loaded_) {
      for (gpu::Accelerator& device : driver.devices) visit(device);
    }
  }

  // For the devices that there are, and those that come.
  void set_cache_limit(int64_t bytes);

 private:
  Devices();

  std::deque<DriverState> loaded_;
  std::optional<int64_t> cache_limit_;
  bool forked_with_driver_ = false;
};

}  // namespace opkiln
