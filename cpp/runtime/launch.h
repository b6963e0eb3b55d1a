// A plan on the host or on a device. A null device is the host.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "backends/gpu/accelerator.h"

namespace opkiln {

// Runs it on the host, or queues it on the device.
void RunPlan(gpu::Accelerator* device, const Plan& plan, const Operands& io);

// The kernel that RunPlan would choose, and below it why each earlier candidate refused.
std::string ExplainPlan(const gpu::Accelerator* device, const Plan& plan, const Operands& io);

// About how many elementary operations it takes: elements touched, or products summed.
double WorkOf(const Plan& plan, const Operands& io);

// Memory for a tensor's `buffer`.
std::shared_ptr<void> AllocateOn(gpu::Accelerator* device, int64_t bytes);

// Lets the user interrupt a long series of launches, at a cost that short ones do not notice.
class InterruptCheck {
 public:
  // It waits for the device now and then, or the work would all be queued before anyone could ask.
  explicit InterruptCheck(gpu::Accelerator* device = nullptr) : device_(device) {}

  void After(double work) {
    work_ += work;
    if (work_ >= kWorkPerLook) Look();
  }

 private:
  static constexpr double kWorkPerLook = 1 << 22;

  void Look();

  gpu::Accelerator* device_;
  double work_ = 0;
  double queued_work_ = 0;
  std::chrono::steady_clock::time_point last_check_;
};

}  // namespace opkiln
