// From plans to the kernels' arguments.
#pragma once

#include "backends/gpu/params.h"
#include "core/fold.h"
#include "core/scalar.h"

namespace opkiln::gpu {

Divider DividerOf(int64_t divisor);

// Strides are divided by `unit`. There are at most kMaxLoops.
LoopNest NestOf(Loops loops, int64_t unit);

inline constexpr Loop kOneStep{1, {0, 0}};
inline Steps StepsOf(const Loop& loop, int64_t unit) {
  return {loop.size, loop.stride[0] / unit, loop.stride[1] / unit};
}

// The furthest that the loops take either operand, in either direction.
int64_t Reach(Loops loops);

// Calls launch(inner, odometer) for each step of the outer loops that a LoopNest has no room for.
template <typename Launch>
void ForEachNest(Loops loops, Launch launch) {
  const Loops outer = loops.first(loops.size() - std::min<size_t>(loops.size(), kMaxLoops));
  Odometer at(outer, 0);
  for (int64_t left = IterationCount(outer); left > 0; --left, at.Next())
    launch(loops.subspan(outer.size()), at);
}

// A value as the bits of the type that kernels for `dtype` compute in.
Ulong BitsOf(double value, DType dtype);
Ulong BitsOf(Scalar value, DType dtype);

// The type whose sums and products wrap to the same bits, without overflow being undefined.
DType Wrapping(DType dtype);

constexpr int64_t AccumulatorBytes(DType dtype) {
  return IsFloat(dtype) ? std::max(dtype.bytes, 4) : dtype.bytes;
}

}  // namespace opkiln::gpu
