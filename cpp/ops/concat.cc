#include "ops/array_ops.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// Checks that shape `index` can be joined to the first along `axis`, and adds it to `length`.
[[gnu::always_inline]] inline void Extend(const char* list, Dims first, Dims shape, size_t index,
                                          int axis, int64_t& length) {
  bool fits = shape.rank() == first.rank();
  for (int i = 0; fits && shape.data() != first.data() && i < first.rank(); ++i)
    fits = i == axis || shape[i] == first[i];
  Require<ValueError>(fits, list, "[", index, "] has shape ", shape, " but ", list,
                      "[0] has shape ", first, "; they may differ only on axis ", axis);
  Require<ValueError>(!__builtin_add_overflow(length, shape[axis], &length),
                      "the result is too large: axis ", axis, " overflows at ", list, "[", index,
                      "], of shape ", shape);
}

// Copies `x` to the part of each row of `out` that starts at `offset`.
[[gnu::noinline]] void CopyApart(Context& ctx, const Tensor& x, int axis, const Tensor& out,
                                 int64_t offset) {
  const std::span<int64_t> strides = ctx.arena().New<int64_t>(x.rank());
  std::copy_n(out.strides, axis, strides.begin());
  std::copy_n(DenseStrides(ctx.arena(), x.shape.From(axis), out.dtype.bytes), x.rank() - axis,
              strides.begin() + axis);
  CopyInto(ctx, x, out.View(x.shape, strides.data(), offset));
}

}  // namespace

// The Concat kernel takes the arrays that are evenly spaced rows; the rest get a copy each.
void JoinInto(Context& ctx, Tensors arrays, int axis, const Tensor& out) {
  if (out.bytes() == 0) return;
  const int64_t item_bytes = out.dtype.bytes;
  const std::span<Piece> pieces = ctx.arena().New<Piece>(arrays.size());
  int64_t offset = 0;
  int64_t copied_bytes = 0;  // Of each row, by other launches.
  int64_t bytes = 0;
  int64_t row_stride = 0;
  bool is_rows = false;
  for (size_t i = 0; i < arrays.size(); ++i, offset += bytes) {
    const Tensor& x = arrays[i];
    if (i == 0 || !SharesLayout(x, arrays[i - 1])) {
      bytes = x.shape.From(axis).Product() * item_bytes;
      const std::optional<int64_t> stride =
          bytes > 0 && x.dtype == out.dtype ? RowStride(x, axis) : std::nullopt;
      is_rows = stride.has_value();
      row_stride = stride.value_or(0);
    }
    pieces[i] = {offset, is_rows ? bytes : 0, row_stride};
    if (!is_rows && bytes > 0) [[unlikely]] {
      CopyApart(ctx, x, axis, out, offset);
      copied_bytes += bytes;
    }
  }
  const ConcatPlan plan{{.row_count = out.shape.Slice(0, axis).Product(),
                         .row_bytes = offset - copied_bytes,
                         .row_stride = offset,
                         .pieces = pieces}};
  if (plan.row_bytes > 0) ctx.Launch(plan, arrays, One(out));
}

Tensor Concat(Context& ctx, Tensors arrays, std::optional<int64_t> axis, DType dtype) {
  RequireArrays(arrays);
  if (!axis) {
    int64_t length[] = {0};
    for (const Tensor& x : arrays) {
      Require<ValueError>(!__builtin_add_overflow(length[0], x.size(), length),
                          "the result is too large: its size overflows at shape ", x.shape);
    }
    const Tensor out = ctx.Output(dtype, length);
    JoinInto(ctx, arrays, 0, out);
    return out;
  }

  const Dims first = arrays[0].shape;
  Require<ValueError>(first.rank() > 0, "arrays[0] has shape (); join scalars with stack");
  const int dim = NormalizeAxis(*axis, first.rank());
  int64_t length = 0;
  for (size_t i = 0; i < arrays.size(); ++i) {
    Extend("arrays", first, arrays[i].shape, i, dim, length);
  }
  const std::span<int64_t> shape = ctx.arena().Copy(first.span());
  shape[dim] = length;

  const Tensor out = ctx.Output(dtype, shape);
  JoinInto(ctx, arrays, dim, out);
  return out;
}

Tensor Stack(Context& ctx, Tensors arrays, int64_t axis, DType dtype) {
  RequireArrays(arrays);
  const Dims first = arrays[0].shape;
  for (size_t i = 1; i < arrays.size(); ++i) {
    Require<ValueError>(arrays[i].shape == first, "arrays[", i, "] has shape ", arrays[i].shape,
                        " but arrays[0] has shape ", first);
  }
  const int dim = NormalizeAxis(axis, first.rank() + 1);
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(first.rank() + 1);
  for (int i = 0; i < first.rank(); ++i) shape[i < dim ? i : i + 1] = first[i];
  shape[dim] = std::ssize(arrays);

  const Tensor out = ctx.Output(dtype, shape);
  JoinInto(ctx, arrays, dim, out);
  return out;
}

std::span<int64_t> ConcatOffsets(Arena& arena, std::span<const Dims> shapes, int64_t& axis) {
  Require<ValueError>(!shapes.empty(), "shapes is empty; it needs at least one shape");
  Require<ValueError>(shapes[0].rank() > 0, "shapes[0] is (); scalars cannot be joined");
  const int dim = NormalizeAxis(axis, shapes[0].rank());
  const std::span<int64_t> offsets = arena.New<int64_t>(shapes.size());
  int64_t length = 0;
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (const int64_t size : shapes[i]) {
      Require<ValueError>(size >= 0, "shapes[", i, "] is ", shapes[i],
                          ", with a negative dimension");
    }
    offsets[i] = length;
    Extend("shapes", shapes[0], shapes[i], i, dim, length);
  }
  axis = dim;
  return offsets;
}

}  // namespace opkiln
