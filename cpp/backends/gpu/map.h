#pragma once

#include "backends/gpu/device.h"

namespace opkiln::gpu {

// Runs a map into a temporary.
Tensor MapToTemporary(const GpuDevice& device, const MapPlan& plan, Tensors inputs);

}  // namespace opkiln::gpu
