// The GPU's candidates, by the file that registers them. They are plain functions: the element type
// is chosen in the driver, where the templates over it are.
#pragma once

#include "backends/gpu/device.h"

namespace opkiln::gpu {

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
