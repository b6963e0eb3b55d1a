// Layout is strides. An NCHW image that is stored as NHWC is a view whose axes lie in memory in the
// order (0, 2, 3, 1). An op keeps that layout by permuting its inputs into memory order, making a
// dense result there, and returning a view of it.
#pragma once

#include "core/tensor.h"

namespace opkiln {

// Axis i of the result is axis axes[i] of `x`.
Tensor Permuted(Arena& arena, const Tensor& x, Dims axes);

// `x` with leading axes of size 1, up to `rank`.
Tensor WithRank(Arena& arena, const Tensor& x, int rank);

// The shape that `a` and `b` broadcast to, if there is one.
std::optional<Dims> BroadcastShapes(Arena& arena, Dims a, Dims b);

// Distinct axes as non-negative numbers.
std::span<int64_t> NormalizeAxes(Arena& arena, Dims axes, int rank, const char* name = "axes");

// 0, 1, ..., count - 1.
std::span<int64_t> FirstAxes(Arena& arena, int count);

inline bool Contains(Dims axes, int64_t axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

// `count` indices of an axis, from `start` on and `step` apart.
struct Slice {
  int64_t start;
  int64_t count;
  int64_t step = 1;
};
Tensor Sliced(Arena& arena, const Tensor& x, int64_t axis, Slice slice);

class AxisOrder {
 public:
  // Row-major order.
  explicit AxisOrder(Arena& arena) : arena_(arena) {}
  // `axes` are listed from the outermost in memory.
  AxisOrder(Arena& arena, Dims axes) : arena_(arena), axes_(axes) {}
  // The order of the largest tensor of this rank that repeats no element. In a tie, one that is not
  // row-major wins, since some op has chosen it.
  AxisOrder(Arena& arena, Tensors tensors, int rank);

  int AxisAt(int position) const {
    return is_row_major() ? position : static_cast<int>(axes_[position]);
  }
  int PositionOf(int axis) const;

  // These take the order's rank.
  Dims ToMemory(Dims per_axis) const;
  Tensor ToMemory(const Tensor& x) const;
  Tensor FromMemory(const Tensor& x) const;

 private:
  bool is_row_major() const { return axes_.rank() == 0; }

  Arena& arena_;
  Dims axes_{nullptr, 0};
};

}  // namespace opkiln
