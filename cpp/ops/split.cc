#include <algorithm>

#include "ops/array_ops.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// An empty axis divides into any number of sections, and each piece is a Python object.
constexpr int64_t kMaxSections = int64_t{1} << 24;

// Piece i is the indices [bound(i), bound(i + 1)) of `axis`, or empty if those descend.
template <typename Bound>
Tensors SplitByBounds(Context& ctx, const Tensor& x, int axis, size_t count, DType dtype,
                      Bound bound) {
  const std::span<Tensor> outputs = ctx.arena().New<Tensor>(count);
  const std::span<Piece> pieces = ctx.arena().New<Piece>(count);
  const std::span<int64_t> shape = ctx.arena().Copy(x.shape.span());
  const std::optional<int64_t> row_stride =
      x.bytes() > 0 && x.dtype == dtype ? RowStride(x, axis) : std::nullopt;
  const int64_t index_bytes = x.shape.From(axis + 1).Product() * dtype.bytes;

  SplitPlan plan{};
  for (size_t i = 0; i < count; ++i) {
    const int64_t start = bound(i);
    shape[axis] = std::max<int64_t>(bound(i + 1) - start, 0);
    outputs[i] = ctx.Output(dtype, shape);
    if (row_stride) {
      pieces[i] = {start * index_bytes, shape[axis] * index_bytes, shape[axis] * index_bytes};
      plan.row_bytes += pieces[i].bytes;
    } else {
      CopyInto(ctx, x.View(outputs[i].shape, x.strides, start * x.strides[axis]), outputs[i]);
    }
  }
  if (!row_stride) return outputs;
  plan.row_count = x.shape.Slice(0, axis).Product();
  plan.row_stride = *row_stride;
  plan.pieces = pieces;
  ctx.Launch(plan, One(x), outputs);
  return outputs;
}

}  // namespace

Tensors SplitEvenly(Context& ctx, const Tensor& x, int64_t sections, int64_t axis, DType dtype) {
  const int dim = NormalizeAxis(axis, x.rank());
  Require<ValueError>(sections > 0 && sections <= kMaxSections, "indices_or_sections is ", sections,
                      "; a number of sections must be from 1 to ", kMaxSections);
  Require<ValueError>(x.shape[dim] % sections == 0, "axis ", dim, " of x, of shape ", x.shape,
                      ", does not divide into ", sections, " equal sections");
  const int64_t length = x.shape[dim] / sections;
  return SplitByBounds(ctx, x, dim, sections, dtype,
                       [=](size_t i) { return static_cast<int64_t>(i) * length; });
}

Tensors SplitAt(Context& ctx, const Tensor& x, std::span<const int64_t> indices, int64_t axis,
                DType dtype) {
  const int dim = NormalizeAxis(axis, x.rank());
  const int64_t length = x.shape[dim];
  return SplitByBounds(ctx, x, dim, indices.size() + 1, dtype, [=](size_t i) -> int64_t {
    if (i == 0) return 0;
    if (i > indices.size()) return length;
    const int64_t index = indices[i - 1];  // As the bound of a Python slice.
    return std::clamp<int64_t>(index < 0 ? index + length : index, 0, length);
  });
}

}  // namespace opkiln
