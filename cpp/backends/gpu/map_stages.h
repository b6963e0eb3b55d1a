// Cuts a map's code into stages, each of which one kernel can run.
//
// A kernel holds all its values in one type, its element, so that SYCL needs a kernel for each type
// and not for each pair. It holds a bool as 0 or 1 and a half type as a float, and converts as it
// loads and stores. So `where(x < 0, a, b)`, `uint8 * float32` and `float16 + float32` each take
// one stage. Code that computes on two types, as `where(int64 == 0, float32, float32)` does, takes
// two, and passes the first one's result through memory.
#pragma once

#include <vector>

#include "backends/gpu/params.h"
#include "kernels/map.h"

namespace opkiln::gpu {

struct MapStage {
  ScalarType element;
  int output;  // The number, in the plan, of the value that it writes.
  // The values that it reads from memory: the plan's inputs, the outputs of earlier stages, and any
  // constants that the element cannot hold.
  int inputs[kMaxMapInputs];
  Ulong constants[kMaxMapConstants];
  MapCode code;
};

// In the order in which they must run. The last one writes the plan's output.
std::vector<MapStage> StagesOf(const MapPlan& plan);

}  // namespace opkiln::gpu
