#pragma once

#include "backends/gpu/device.h"

namespace opkiln::gpu {

// These two take a plan whose terms are its input.
//
// Runs it with vectors along `inner`, on any real type. Of equal maxima the first wins, which shows
// in the sign of a zero.
void ReduceColumns(const GpuDevice& device, const ReducePlan& plan, const Operands& io);
// For the kinds that give positions.
void FindExtremes(const GpuDevice& device, const ReducePlan& plan, const Operands& io);

}  // namespace opkiln::gpu
