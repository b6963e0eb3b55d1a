// How a plan gets run on a device.
#pragma once

#include <string>

#include "backends/gpu/accelerator.h"

namespace opkiln {

class DeviceKernels {
 public:
  static DeviceKernels& Get();

  // Queues the plan's kernels. A TypeError if the device has none for it.
  void Run(gpu::Accelerator& device, const Plan& plan, const Operands& io) const;
  // The candidate that Run would choose, its launches, and why each earlier candidate refused.
  std::string Explain(const gpu::Accelerator& device, const Plan& plan, const Operands& io) const;

  gpu::GpuTable table;
  gpu::GpuDevice::Pretence pretence;

 private:
  DeviceKernels();
  template <typename Refused>
  const gpu::GpuTable::Candidate& Dispatch(const gpu::Accelerator& device, gpu::Queue& queue,
                                           const Plan& plan, const Operands& io,
                                           Refused refused) const;
};

}  // namespace opkiln
