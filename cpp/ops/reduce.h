// Reductions over any axes, of an array or of elementwise code.
#pragma once

#include "ops/map.h"

namespace opkiln {

// Values that are computed as they are reduced. Reducing them uses up the code.
struct Terms {
  MapCode& code;
  MapValue value;
  Dims shape;
};

// Without `axes`, all of them. The result has no axis twice, and none that is negative.
Dims ReducedAxes(Arena& arena, std::optional<Dims> axes, int rank);
Dims ReducedShape(Arena& arena, Dims shape, Dims axes, bool keeps_axes);
// How many terms each result has.
int64_t ReducedCount(Dims shape, Dims axes);

// The type that the kernel takes for terms of `type`.
ScalarType TermType(Reduction kind, ScalarType type);

// `out` is dense, and has an item of the kernel's type for each result. Without terms, that is the
// reduction's identity. The bits do not depend on how the inputs lie in memory.
void ReduceInto(Terms terms, Dims axes, Reduction kind, double divisor, const Tensor& out);

// The same as an op's result, of `dtype` and `shape`.
Tensor Reduce(Terms terms, Dims axes, Reduction kind, double divisor, DType dtype, Dims shape);

}  // namespace opkiln
