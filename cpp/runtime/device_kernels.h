// How a plan gets run on a device.
#pragma once

#include <string>

#include "backends/gpu/accelerator.h"

namespace opkiln {

class DeviceKernels {
 public:
  static DeviceKernels& Get();

  // A TypeError if the device cannot compute with one of the plan's dtypes, or if it is a CastPlan.
  // It selects nothing and reads only dtypes. Each of the next three starts with it.
  void RequireSupport(const gpu::Accelerator& device, const Plan& plan, const Operands& io) const;

  // Queues the plan's kernels.
  void Run(gpu::Accelerator& device, const Plan& plan, const Operands& io) const;
  // The candidate that Run would choose, such as "map.flat".
  std::string Name(const gpu::Accelerator& device, const Plan& plan, const Operands& io) const;
  // That candidate, its launches, and why each earlier candidate refused.
  std::string Explain(const gpu::Accelerator& device, const Plan& plan, const Operands& io) const;

  gpu::GpuTable table;
  gpu::GpuDevice::Pretence pretence;

 private:
  DeviceKernels();
  template <typename Refused>
  const gpu::GpuTable::Candidate& Choose(const gpu::GpuDevice& on, const Plan& plan,
                                         const Operands& io, Refused refused) const;
};

}  // namespace opkiln
