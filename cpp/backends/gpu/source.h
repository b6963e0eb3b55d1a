// The text of a kernel, for a driver that compiles at run time.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "backends/gpu/driver.h"

namespace opkiln::gpu {

// Such as "map<float32 x 4>".
std::string NameOf(KernelId kernel);

// The whole source: some macros, the file `prelude`, and then the parameters, common.inc and the
// body, with their includes in place. Shapes and the values of constants are never part of it.
//
//   STORED, ACC, RING       the element in memory, in arithmetic, and in arithmetic that wraps
//   WIDTH, INDEX, VARIANT   as in the KernelId
//   IS_INTEGER, IS_HALF, IS_BFLOAT, IS_FLOAT or IS_DOUBLE
//   MAP_INPUTS, MAP_CODE    for a map, its inputs and its steps
std::string SourceOf(const KernelLaunch& launch, std::string_view prelude);

// Calls visit(launch) for every kernel that can be built. Only what its source needs is set. Each
// form of a map adds two arrays, and each other function has a map of int32, float32 and float64.
void ForEachKernel(const std::function<void(const KernelLaunch&)>& visit);

// Launches with equal keys have equal sources. A key is much quicker to make.
std::string SourceKey(const KernelLaunch& launch);

}  // namespace opkiln::gpu
