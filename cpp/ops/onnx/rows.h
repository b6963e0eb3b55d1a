// Ops along some axes of an array, whatever the order of those in memory.
#pragma once

#include "ops/axis_order.h"
#include "ops/op.h"

namespace opkiln::onnx {

// An array as dense [outer, length, inner], where `length` spans some of its axes.
struct Rows {
  AxisOrder order;
  Tensor dense;  // In that order.
  int64_t sizes[3];
};

// It copies only if the axes do not lie together in memory.
Rows AsRows(Context& ctx, const Tensor& x, Dims axes);

// The axes from `first` on.
inline Dims AxesFrom(Arena& arena, int first, int rank) {
  return Dims(FirstAxes(arena, rank)).From(first);
}

}  // namespace opkiln::onnx
