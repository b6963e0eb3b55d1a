#pragma once

#include "backends/cpu/device.h"

namespace opkiln::cpu {

// The direct kernel in float32, which Winograd's method falls back on.
void RunDirectConv(const CpuDevice& device, const ConvPlan& plan, const Operands& io);

}  // namespace opkiln::cpu
