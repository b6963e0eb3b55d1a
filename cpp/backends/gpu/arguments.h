// From plans to the kernels' arguments.
#pragma once

#include <array>

#include "backends/gpu/device.h"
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

// Calls launch(first, count) for stretches of a dense array. All but the last are whole vectors,
// and each is short enough for 32-bit indices.
template <typename Launch>
void ForEachStretch(int64_t count, DType dtype, Launch launch) {
  for (int64_t first = 0; first < count;) {
    int64_t n = std::min(count - first, GpuDevice::kMaxShortReach);
    if (n * dtype.bytes > kMinSplitBytes) n -= n % 64;
    launch(first, n);
    first += n;
  }
}

// A value as the bits of the type that kernels for `dtype` compute in.
Ulong BitsOf(double value, DType dtype);
Ulong BitsOf(Scalar value, DType dtype);

// The type whose sums and products wrap to the same bits, without overflow being undefined.
DType Wrapping(DType dtype);

// Whether a stride, in any unit, fits the 32 bits that a list of kMaxPieces has for each.
constexpr bool FitsPieceStride(int64_t stride) {
  return stride >= INT32_MIN && stride <= INT32_MAX;
}

EpilogueParams EpilogueOf(const Epilogue& epilogue);
// The slots of a product's bodies: the two factors, the bias, the residual and the output.
std::array<Pointer, 5> ProductSlots(const Epilogue& epilogue, const Operands& io);

constexpr int64_t AccumulatorBytes(DType dtype) {
  return IsFloat(dtype) ? std::max(dtype.bytes, 4) : dtype.bytes;
}

}  // namespace opkiln::gpu
