#include <algorithm>
#include <cstring>

#include "ops/array_ops.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"

namespace opkiln {
namespace {

// A margin's part of a row is filled once and then copied, if it is at most so long.
constexpr int64_t kMaxMarginRowBytes = 4096;

void FillWith(Context& ctx, const Margin& margin, const Tensor& dense) {
  ctx.Launch(FillPlan{.item = {margin.item, static_cast<size_t>(dense.dtype.bytes)},
                      .count = dense.size()},
             {}, One(dense));
}

// A tensor of `shape` that holds the margin's item. Only its axes from `axis` on take memory.
Tensor Repeated(Context& ctx, const Margin& margin, Dims shape, int axis, DType dtype) {
  const Tensor row = ctx.Scratch(dtype, shape.From(axis));
  FillWith(ctx, margin, row);
  const std::span<int64_t> strides = ctx.arena().New<int64_t>(shape.rank());
  for (int i = 0; i < shape.rank(); ++i) strides[i] = i < axis ? 0 : row.strides[i - axis];
  return row.View(shape, strides.data());
}

// Where one axis has thin margins, a join writes each row of the result in one pass.
bool TryJoin(Context& ctx, const Tensor& x, std::span<const Margin> margins, const Tensor& out) {
  int axis = 0;
  while (axis < x.rank() && x.shape[axis] == out.shape[axis]) ++axis;
  if (axis == x.rank() || x.shape.From(axis + 1) != out.shape.From(axis + 1)) return false;
  if ((out.shape[axis] - x.shape[axis]) * out.strides[axis] > kMaxMarginRowBytes) return false;

  ArenaList<Tensor> pieces;
  for (int side = 0; side < 2; ++side) {
    const Margin& margin = margins[2 * axis + side];
    const std::span<int64_t> shape = ctx.arena().Copy(x.shape.span());
    shape[axis] = margin.width;
    if (margin.width > 0) pieces.Append(ctx.arena(), Repeated(ctx, margin, shape, axis, out.dtype));
    if (side == 0) pieces.Append(ctx.arena(), x);
  }
  JoinInto(ctx, pieces.items(), axis, out);
  return true;
}

// Fills the margins of `axis`, if `rest` still has them, and returns what lies between.
Tensor CutMargins(Context& ctx, const Tensor& x, std::span<const Margin> margins, int axis,
                  const Tensor& rest) {
  if (rest.shape[axis] == x.shape[axis]) return rest;
  const auto slice = [&](int64_t start, int64_t length) {
    const std::span<int64_t> sizes = ctx.arena().Copy(rest.shape.span());
    sizes[axis] = length;
    return rest.View(sizes, rest.strides, start * rest.strides[axis]);
  };
  const int64_t before = margins[2 * static_cast<size_t>(axis)].width;
  for (int side = 0; side < 2; ++side) {
    const Margin& margin = margins[2 * axis + side];
    const Tensor slab = slice(side == 0 ? 0 : before + x.shape[axis], margin.width);
    if (slab.size() == 0) continue;
    if (IsDense(slab)) {
      FillWith(ctx, margin, slab);
      continue;
    }
    int row_axis = FirstDenseAxis(slab);
    while (slab.shape.From(row_axis).Product() * rest.dtype.bytes > kMaxMarginRowBytes &&
           row_axis < slab.rank()) {
      ++row_axis;
    }
    CopyInto(ctx, Repeated(ctx, margin, slab.shape, row_axis, rest.dtype), slab);
  }
  return slice(before, x.shape[axis]);
}

bool HoldOneItem(std::span<const Margin> margins, DType dtype) {
  return std::ranges::all_of(margins, [&](const Margin& margin) {
    return std::memcmp(margin.item, margins[0].item, dtype.bytes) == 0;
  });
}

}  // namespace

Dims PaddedShape(Arena& arena, const Tensor& x, Dims widths) {
  const std::span<int64_t> shape = arena.Copy(x.shape.span());
  for (int i = 0; i < widths.rank(); ++i) {
    const int64_t width = widths[i];
    Require<ValueError>(width >= 0, "pad_width has ", width, " for axis ", i / 2,
                        "; it cannot be negative");
    Require<ValueError>(!__builtin_add_overflow(shape[i / 2], width, &shape[i / 2]), "x of shape ",
                        x.shape, " padded by ", width, " on axis ", i / 2, " is too large");
  }
  return shape;
}

Tensor Pad(Context& ctx, const Tensor& x, std::span<const Margin> margins, DType dtype) {
  const std::span<int64_t> widths = ctx.arena().New<int64_t>(margins.size());
  std::ranges::transform(margins, widths.begin(), &Margin::width);
  const Tensor out = ctx.Output(dtype, PaddedShape(ctx.arena(), x, widths));
  if (out.bytes() == 0 || TryJoin(ctx, x, margins, out)) return out;

  // Later axes take the corners, unless nobody could tell. Then the top and bottom of an image can
  // go first, which leaves a join.
  Tensor rest = out;
  if (HoldOneItem(margins, dtype)) {
    for (int axis = 0; axis < x.rank() && (axis == 0 || x.shape[axis - 1] == 1); ++axis)
      rest = CutMargins(ctx, x, margins, axis, rest);
    if (rest.size() == 0 || TryJoin(ctx, x, margins, rest)) return out;
  }
  for (int axis = x.rank() - 1; axis >= 0; --axis) rest = CutMargins(ctx, x, margins, axis, rest);
  CopyInto(ctx, x, rest);
  return out;
}

}  // namespace opkiln
