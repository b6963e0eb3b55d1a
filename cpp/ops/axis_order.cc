#include "ops/axis_order.h"

#include <algorithm>
#include <numeric>

#include "core/overlap.h"

namespace opkiln {
namespace {

bool HasFallingStrides(const Tensor& x) {
  int64_t previous = INT64_MAX;
  for (int i = 0; i < x.rank(); ++i) {
    if (x.shape[i] == 1) continue;
    if (std::abs(x.strides[i]) > previous) return false;
    previous = std::abs(x.strides[i]);
  }
  return true;
}

}  // namespace

Tensor Permuted(Arena& arena, const Tensor& x, Dims axes) {
  const AxisOrder order(arena, axes);
  return x.View(order.ToMemory(x.shape), order.ToMemory(Dims(x.strides, x.rank())).data());
}

Tensor WithRank(Arena& arena, const Tensor& x, int rank) {
  if (x.rank() >= rank) return x;
  const std::span<int64_t> shape = arena.New<int64_t>(rank);
  const std::span<int64_t> strides = arena.New<int64_t>(rank);
  for (int i = 0, own = x.rank() - rank; i < rank; ++i, ++own) {
    shape[i] = own < 0 ? 1 : x.shape[own];
    strides[i] = own < 0 ? 0 : x.strides[own];
  }
  return x.View(shape, strides.data());
}

std::optional<Dims> BroadcastShapes(Arena& arena, Dims a, Dims b) {
  if (b.rank() == 0 || a == b) return a;
  const Dims longer = a.rank() >= b.rank() ? a : b;
  const Dims shorter = a.rank() >= b.rank() ? b : a;
  const std::span<int64_t> shape = arena.Copy(longer.span());
  for (int i = 0; i < shorter.rank(); ++i) {
    int64_t& size = shape[longer.rank() - shorter.rank() + i];
    if (size != shorter[i] && size != 1 && shorter[i] != 1) return std::nullopt;
    if (size == 1) size = shorter[i];
  }
  return shape;
}

std::span<int64_t> NormalizeAxes(Arena& arena, Dims axes, int rank, const char* name) {
  const std::span<int64_t> normalized = arena.New<int64_t>(axes.rank());
  uint64_t seen = 0;
  for (int i = 0; i < axes.rank(); ++i) {
    normalized[i] = NormalizeAxis(axes[i], rank);
    Require<ValueError>((seen >> normalized[i] & 1) == 0, name, " is ", axes, ", with a repeat");
    seen |= uint64_t{1} << normalized[i];
  }
  return normalized;
}

std::span<int64_t> FirstAxes(Arena& arena, int count) {
  const std::span<int64_t> axes = arena.New<int64_t>(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Tensor Sliced(Arena& arena, const Tensor& x, int64_t axis, Slice slice) {
  const std::span<int64_t> shape = arena.Copy(x.shape.span());
  const std::span<int64_t> strides = arena.Copy(Dims(x.strides, x.rank()).span());
  shape[axis] = slice.count;
  if (slice.count > 1) strides[axis] *= slice.step;
  return x.View(shape, strides.data(), slice.count > 0 ? slice.start * x.strides[axis] : 0);
}

AxisOrder::AxisOrder(Arena& arena, Tensors tensors, int rank) : arena_(arena) {
  const Tensor* chosen = nullptr;
  int64_t most = 0;
  for (const Tensor& x : tensors) {
    if (x.rank() != rank || x.size() < most || RepeatsElements(x)) continue;
    if (x.size() > most) chosen = nullptr;
    most = x.size();
    if (chosen == nullptr && most > 0 && !HasFallingStrides(x)) chosen = &x;
  }
  if (chosen == nullptr) return;

  // Axes of size 1 could go anywhere, and stay where they are.
  const std::span<int64_t> axes = arena.New<int64_t>(rank);
  std::iota(axes.begin(), axes.end(), 0);
  for (int i = 0; i < rank; ++i) {
    for (int j = i + 1; j < rank && chosen->shape[i] != 1; ++j) {
      if (chosen->shape[j] != 1 &&
          std::abs(chosen->strides[axes[j]]) > std::abs(chosen->strides[axes[i]]))
        std::swap(axes[i], axes[j]);
    }
  }
  axes_ = axes;
}

int AxisOrder::PositionOf(int axis) const {
  return is_row_major() ? axis : static_cast<int>(std::ranges::find(axes_, axis) - axes_.begin());
}

Dims AxisOrder::ToMemory(Dims per_axis) const {
  if (is_row_major()) return per_axis;
  const std::span<int64_t> permuted = arena_.New<int64_t>(axes_.rank());
  for (int i = 0; i < axes_.rank(); ++i) permuted[i] = per_axis[static_cast<int>(axes_[i])];
  return permuted;
}

Tensor AxisOrder::ToMemory(const Tensor& x) const {
  return is_row_major() ? x : Permuted(arena_, WithRank(arena_, x, axes_.rank()), axes_);
}

Tensor AxisOrder::FromMemory(const Tensor& x) const {
  if (is_row_major()) return x;
  const std::span<int64_t> positions = arena_.New<int64_t>(axes_.rank());
  for (int i = 0; i < axes_.rank(); ++i) positions[axes_[i]] = i;
  return Permuted(arena_, x, positions);
}

}  // namespace opkiln
