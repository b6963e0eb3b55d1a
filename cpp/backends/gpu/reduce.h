#pragma once

#include "backends/gpu/device.h"

namespace opkiln::gpu {

// Runs the plan with vectors along `inner`. A mean divides its sum by `divisor`. Of equal maxima
// the first wins, which shows in the sign of a zero.
void ReduceColumns(const GpuDevice& device, const ReducePlan& plan, double divisor,
                   const Operands& io);

}  // namespace opkiln::gpu
