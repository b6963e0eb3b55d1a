// The GPU's functors, by the file that registers them.
#pragma once

#include "backends/gpu/device.h"

namespace opkiln::gpu {

template <typename P>
Refusal AcceptAll(const GpuDevice&, const P&) {
  return kAccept;
}

// A functor from a selector and a launcher. The element type is chosen in the driver, where the
// templates over it are, so these are plain functions.
template <typename P, void (*kRun)(const GpuDevice&, const P&, const Operands&),
          Refusal (*kCheck)(const GpuDevice&, const P&) = AcceptAll<P>>
struct Candidate {
  template <typename Device, typename T>
  struct Functor {
    using Plan = P;
    static Refusal Check(const Device& device, const Plan& plan) { return kCheck(device, plan); }
    void operator()(const Device& device, const Plan& plan, const Operands& io) const {
      kRun(device, plan, io);
    }
  };
};

void RegisterMovement(GpuTable& table);
void RegisterElementwise(GpuTable& table);
void RegisterSoftmax(GpuTable& table);
void RegisterWindows(GpuTable& table);

inline void RegisterKernels(GpuTable& table) {
  RegisterMovement(table);
  RegisterElementwise(table);
  RegisterSoftmax(table);
  RegisterWindows(table);
}

}  // namespace opkiln::gpu
