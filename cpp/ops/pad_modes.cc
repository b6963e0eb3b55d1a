// Padding with copies of the array itself, and padding arrays to one shape.
#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"

namespace opkiln {
namespace {

// Fills `width` indices of an axis of `out` beyond `edge`, which is the first or the last of the
// `length` that are filled already. `outward` is -1 or 1.
void Extend(Context& ctx, PadMode mode, const Tensor& out, int axis, int64_t length, int64_t edge,
            int64_t width, int64_t outward) {
  // Positions count outward from the edge, which is 0.
  const auto copy = [&](int64_t from, int64_t step, int64_t to, int64_t count) {
    if (count == 0) return;
    if (outward < 0) {  // The target runs forward.
      from += (count - 1) * step;
      to += count - 1;
    }
    CopyInto(ctx, Sliced(ctx.arena(), out, axis, {edge + from * outward, count, step}),
             Sliced(ctx.arena(), out, axis, {edge + to * outward, count, 1}));
  };
  if (mode == PadMode::kEdge || length == 1) return copy(0, 0, 1, width);
  const int64_t skipped = mode == PadMode::kReflect ? 1 : 0;
  const int64_t period = mode == PadMode::kWrap ? length : 2 * (length - skipped);
  int64_t done = mode == PadMode::kWrap ? 0 : std::min(width, length - skipped);
  copy(-skipped, -1, 1, done);
  // Each copy of whole periods doubles what the next can take.
  while (done < width) {
    const int64_t shift = (length + done) / period * period;
    const int64_t count = std::min(shift, width - done);
    copy(done + 1 - shift, 1, done + 1, count);
    done += count;
  }
}

}  // namespace

Tensor PadWithItself(Context& ctx, const Tensor& x, Dims widths, PadMode mode, DType dtype) {
  const Dims shape = PaddedShape(ctx.arena(), x, widths);
  for (int axis = 0; axis < x.rank(); ++axis) {
    Require<ValueError>(x.shape[axis] > 0 || shape[axis] == 0, "x has shape ", x.shape,
                        "; only mode 'constant' can pad its empty axis ", axis);
  }
  const Tensor out = ctx.Output(dtype, shape);
  if (out.bytes() == 0) return out;
  const auto filled_from = [&](int first_axis) {
    Tensor part = out;
    for (int axis = 0; axis < first_axis; ++axis)
      part = Sliced(ctx.arena(), part, axis, {widths[2 * axis], x.shape[axis], 1});
    return part;
  };
  CopyInto(ctx, x, filled_from(x.rank()));
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Tensor part = filled_from(axis);
    const int64_t before = widths[2 * axis];
    const int64_t length = x.shape[axis];
    Extend(ctx, mode, part, axis, length, before, before, -1);
    Extend(ctx, mode, part, axis, length, before + length - 1, widths[2 * axis + 1], 1);
  }
  return out;
}

Tensor PadStack(Context& ctx, Tensors arrays, std::span<const std::byte> item, bool pads_left,
                DType dtype) {
  RequireArrays(arrays);
  Arena& arena = ctx.arena();
  const int rank = arrays[0].rank();
  const std::span<int64_t> shape = arena.New<int64_t>(rank + 1);
  std::ranges::fill(shape, 0);
  shape[0] = std::ssize(arrays);
  for (size_t i = 0; i < arrays.size(); ++i) {
    Require<ValueError>(arrays[i].rank() == rank, "arrays[", i, "] has shape ", arrays[i].shape,
                        " but arrays[0] has shape ", arrays[0].shape,
                        "; their ranks must be equal");
    for (int axis = 0; axis < rank; ++axis)
      shape[axis + 1] = std::max(shape[axis + 1], arrays[i].shape[axis]);
  }
  const Tensor out = Fill(ctx, shape, item, dtype);
  for (int64_t i = 0; i < std::ssize(arrays); ++i) {
    const Tensor& x = arrays[i];
    int64_t offset = i * out.strides[0];
    for (int axis = 0; pads_left && axis < rank; ++axis)
      offset += (shape[axis + 1] - x.shape[axis]) * out.strides[axis + 1];
    CopyInto(ctx, x, out.View(x.shape, out.strides + 1, offset));
  }
  return out;
}

}  // namespace opkiln
