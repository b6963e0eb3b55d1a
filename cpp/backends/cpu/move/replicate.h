#pragma once

#include "backends/cpu/device.h"

namespace opkiln::cpu {

// A copy that repeats its source, such as a tile or a broadcast. It builds each block of the
// output once, in L1, and stores it to all the places that hold the same bytes.
Refusal CheckReplicate(const CopyPlan& plan);
void Replicate(const CpuDevice& device, const CopyPlan& plan, const std::byte* src, std::byte* dst);

}  // namespace opkiln::cpu
