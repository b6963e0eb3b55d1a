#include <algorithm>
#include <vector>

#include "core/fold.h"
#include "core/overlap.h"
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"

namespace opkiln {
namespace {

// The axes of `x` fall into groups that hold the same elements before and after the reshape: from
// (2, 6, 5) to (2, 2, 15), they are {0} and {1, 2}. The groups keep the order of their innermost
// axes, and the axes within each become row-major. So a channel shuffle of an NHWC image stays
// NHWC.
Dims OrderForReshape(Arena& arena, const Tensor& x, Dims shape) {
  const std::span<int64_t> axes = arena.New<int64_t>(x.rank());
  std::vector<int64_t> group_stride(x.rank());
  int64_t before = 1;
  int64_t after = 1;
  int64_t narrowest = INT64_MAX;
  for (int axis = 0, first = 0, next = 0; axis < x.rank(); ++axis) {
    axes[axis] = axis;
    before *= x.shape[axis];
    while (after < before) after *= shape[next++];
    if (x.shape[axis] > 1) narrowest = std::min(narrowest, std::abs(x.strides[axis]));
    if (after != before) continue;
    for (; first <= axis; ++first) group_stride[first] = narrowest;
    narrowest = INT64_MAX;
  }
  if (!RepeatsElements(x))
    std::ranges::sort(axes, {}, [&](int64_t axis) { return std::pair(-group_stride[axis], axis); });
  return axes;
}

}  // namespace

Dims ResolveShape(Arena& arena, const Tensor& x, Dims shape) {
  const std::span<int64_t> sizes = arena.Copy(shape.span());
  int64_t* unknown = nullptr;
  for (int64_t& size : sizes) {
    if (size >= 0) continue;
    Require<ValueError>(size == -1 && unknown == nullptr, "shape is ", shape,
                        "; its only negative dimension may be one -1");
    *(unknown = &size) = 1;
  }
  CheckedBytes(sizes, x.dtype.bytes);
  const int64_t known = Dims(sizes).Product();
  Require<ValueError>(unknown == nullptr ? known == x.size() : known > 0 && x.size() % known == 0,
                      "x has shape ", x.shape, ", whose ", x.size(), " elements do not make shape ",
                      shape);
  if (unknown != nullptr) *unknown = x.size() / known;
  return sizes;
}

// There is a view if each new axis lies within one of the folded loops of `x`.
std::optional<Tensor> ReshapedView(Arena& arena, const Tensor& x, Dims shape) {
  if (IsDense(x)) return x.View(shape, DenseStrides(arena, shape, x.dtype.bytes));
  const Loops loops = Fold(arena, x.shape, x.strides, x.strides);
  const std::span<int64_t> strides = arena.New<int64_t>(shape.rank());
  size_t next = loops.size();
  Loop rest{1, {x.dtype.bytes, 0}};
  for (int i = shape.rank() - 1; i >= 0; --i) {
    if (rest.size == 1 && next > 0) rest = loops[--next];
    if (rest.size % shape[i] != 0) return std::nullopt;
    strides[i] = rest.stride[0];
    rest.size /= shape[i];
    rest.stride[0] *= shape[i];
  }
  return x.View(shape, strides.data());
}

Tensor Reshaped(Context& ctx, const Tensor& x, Dims shape) {
  Arena& arena = ctx.arena();
  shape = arena.Copy(shape.span());
  if (const std::optional<Tensor> view = ReshapedView(arena, x, shape)) return *view;
  const AxisOrder order(arena, OrderForReshape(arena, x, shape));
  return Reshaped(ctx, order.FromMemory(Dense(ctx, order.ToMemory(x), x.dtype)), shape);
}

Tensor ReshapedCopy(Context& ctx, const Tensor& x, Dims shape, DType dtype) {
  const Tensor out = ctx.Output(dtype, shape);
  CopyInto(ctx, x, out.View(x.shape, DenseStrides(ctx.arena(), x.shape, dtype.bytes)));
  return out;
}

}  // namespace opkiln
