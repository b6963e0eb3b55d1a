#pragma once

#include "backends/gpu/device.h"

namespace opkiln::gpu {

// Runs any copy, for a candidate of another kernel that needs one.
void CopyWords(const GpuDevice& device, const CopyPlan& plan, Pointer src, Pointer dst);

}  // namespace opkiln::gpu
