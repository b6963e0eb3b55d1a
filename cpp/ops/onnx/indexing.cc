// ONNX's gathers and scatters by arrays of indices, and Range.
#include <cmath>
#include <cstring>

#include "ops/array_ops.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/map.h"
#include "ops/onnx/settings.h"

namespace opkiln::onnx {
namespace {

constexpr DType kPosition = DTypeOf(ScalarType::kInt64);

// 0, step, 2 * step and so on.
Tensor Multiples(Context& ctx, Dims shape, int64_t step) {
  return ctx.Literal(kPosition, shape, [&](std::byte* items) {
    for (int64_t i = 0, count = shape.Product(); i < count; ++i)
      reinterpret_cast<int64_t*>(items)[i] = i * step;
  });
}

// Each index times `step`. Taking them from a table wraps the negative ones, and checks them all.
Tensor Positions(Context& ctx, const Tensor& indices, int64_t length, int64_t step) {
  return Take(ctx, Multiples(ctx, Dims(&length, 1), step), indices, 0, kPosition);
}

Dims Joined(Arena& arena, Dims first, Dims second) {
  const std::span<int64_t> sizes = arena.New<int64_t>(first.rank() + second.rank());
  std::ranges::copy(second, std::ranges::copy(first, sizes.begin()).out);
  return sizes;
}

// The last axis of `indices` holds tuples, which index the axes of `x` after the `batch_axes`.
struct Tuples {
  Tensor positions;  // Among those axes and the batch, flattened.
  int64_t rows;
  Dims row_shape;
};

Tuples TuplesOf(Context& ctx, const Tensor& x, const Tensor& indices, int64_t batch_axes) {
  Arena& arena = ctx.arena();
  Require<ValueError>(batch_axes >= 0 && batch_axes < indices.rank() && indices.shape.back() > 0 &&
                          indices.shape.back() <= x.rank() - batch_axes,
                      "indices of shape ", indices.shape, " with ", batch_axes,
                      " batch axes do not fit an input of shape ", x.shape);
  const auto first = static_cast<int>(batch_axes);
  const int last = first + static_cast<int>(indices.shape.back());
  Require<ValueError>(indices.shape.Slice(0, first) == x.shape.Slice(0, first), "indices of shape ",
                      indices.shape, " and an input of shape ", x.shape, " differ in their batch");
  const Dims shape = indices.shape.Slice(0, indices.rank() - 1);
  std::optional<Tensor> sum;
  if (first > 0) {
    const std::span<int64_t> batch = arena.Copy(shape.span());
    std::ranges::fill(batch.subspan(first), 1);
    sum = Multiples(ctx, batch, x.shape.Slice(first, last).Product());
  }
  for (int axis = first; axis < last; ++axis) {
    const Tensor column =
        indices.View(shape, indices.strides, (axis - first) * indices.strides[shape.rank()]);
    const Tensor terms[] = {
        Positions(ctx, column, x.shape[axis], x.shape.Slice(axis + 1, last).Product()),
        sum.value_or(kAbsent)};
    sum = sum ? Map(ctx, FindOp("add"), {terms, {}, kPosition}) : terms[0];
  }
  return {sum.value_or(kAbsent), x.shape.Slice(0, last).Product(), x.shape.From(last)};
}

Tensors LowerGatherND(Context& ctx, const Arguments& args) {
  const auto [batch_axes] = Unpack<int64_t>(args.attrs);
  const Tensor& x = args.inputs[0];
  const Tuples tuples = TuplesOf(ctx, x, args.inputs[1], batch_axes);
  const Tensor out =
      ctx.Output(x.dtype, Joined(ctx.arena(), tuples.positions.shape, tuples.row_shape));
  if (out.bytes() == 0) return Results(ctx, out);
  const Tensor inputs[] = {Dense(ctx, x, x.dtype), Dense(ctx, tuples.positions, kPosition)};
  const GatherPlan plan{.outer = 1,
                        .length = tuples.rows,
                        .run_bytes = tuples.row_shape.Product() * x.dtype.bytes,
                        .count = tuples.positions.size(),
                        .index_type = kPosition.scalar,
                        .checks_indices = false};
  ctx.Launch(plan, inputs, One(out));
  return Results(ctx, out);
}

// The part of `x` that `indices` reach, as they may be shorter along the other axes.
Tensor ReachedPart(Arena& arena, Tensor x, const Tensor& indices, int axis) {
  const Dims whole = x.shape;
  for (int i = 0; i < x.rank(); ++i) {
    Require<ValueError>(indices.rank() == x.rank() && (i == axis || indices.shape[i] <= whole[i]),
                        "indices of shape ", indices.shape, " do not fit an input of shape ",
                        whole);
    if (i != axis) x = Sliced(arena, x, i, {0, indices.shape[i]});
  }
  return x;
}

Tensors LowerGatherElements(Context& ctx, const Arguments& args) {
  const Tensor& indices = args.inputs[1];
  const int axis = NormalizeAxis(std::get<int64_t>(args.attrs[0]), args.inputs[0].rank());
  const Tensor x = ReachedPart(ctx.arena(), args.inputs[0], indices, axis);
  return Results(ctx, TakeAlongAxis(ctx, x, indices, axis, x.dtype));
}

// The type in which the kernel updates items of `dtype`.
DType ScatteredType(DType dtype, Combine combine) {
  if (combine == Combine::kReplace) return dtype;
  Require<TypeError>(Holds(kBoolAndReals, dtype.scalar), "the input has dtype ", dtype,
                     ", which can only be replaced");
  return Holds(kRankable | kFloats, dtype.scalar) ? AccumulatorOf(dtype) : kPosition;
}

// `target` is dense, and of the ScatteredType.
void ScatterInto(Context& ctx, ScatterPlan plan, const Tensor& updates, const Tensor& positions,
                 Tensor target) {
  if (updates.bytes() == 0) return;
  Tensor inputs[] = {Dense(ctx, updates, target.dtype), Dense(ctx, positions, kPosition)};
  if (plan.combine == Combine::kReplace) {
    const int32_t bytes = target.dtype.bytes;
    Require<TypeError>(bytes <= 8, "the input has dtype ", target.dtype, ", which is too wide");
    using enum ScalarType;
    constexpr ScalarType kWords[] = {kUInt8, kUInt16, kUInt32, kUInt64};
    target.dtype = inputs[0].dtype = DTypeOf(kWords[std::countr_zero<uint32_t>(bytes)]);
  }
  ctx.Launch(plan, inputs, One(target));
}

// (x, updates, indices)
Tensors LowerScatterND(Context& ctx, const Arguments& args) {
  const auto [combine] = Unpack<Combine>(args.attrs);
  const Tensor& x = args.inputs[0];
  const Tensor& updates = args.inputs[1];
  const Tuples tuples = TuplesOf(ctx, x, args.inputs[2], 0);
  const Dims wanted = Joined(ctx.arena(), tuples.positions.shape, tuples.row_shape);
  Require<ValueError>(updates.shape == wanted, "updates has shape ", updates.shape,
                      ", but the indices and the input call for ", wanted);
  const Tensor out = CopyOf(ctx, x, ScatteredType(x.dtype, combine));
  const ScatterPlan plan{.outer = 1,
                         .length = tuples.rows,
                         .inner = tuples.row_shape.Product(),
                         .count = tuples.positions.size(),
                         .has_own_indices = false,
                         .combine = combine};
  ScatterInto(ctx, plan, updates, tuples.positions, out);
  return Results(ctx, ViewOrCopy(ctx, out, x.dtype));
}

// (x, updates, indices)
Tensors LowerScatterElements(Context& ctx, const Arguments& args) {
  const auto [given_axis, combine] = Unpack<int64_t, Combine>(args.attrs);
  const Tensor& x = args.inputs[0];
  const Tensor& updates = args.inputs[1];
  const Tensor& indices = args.inputs[2];
  const int axis = NormalizeAxis(given_axis, x.rank());
  Require<ValueError>(updates.shape == indices.shape, "updates has shape ", updates.shape,
                      " and indices has shape ", indices.shape, "; they must be equal");
  const Tensor out = CopyOf(ctx, x, ScatteredType(args.dtype, combine));
  const Tensor part = ReachedPart(ctx.arena(), out, indices, axis);
  const Tensor target = IsDense(part) ? part : CopyOf(ctx, part, out.dtype);
  const ScatterPlan plan{.outer = part.shape.Slice(0, axis).Product(),
                         .length = x.shape[axis],
                         .inner = part.shape.From(axis + 1).Product(),
                         .count = indices.shape[axis],
                         .has_own_indices = true,
                         .combine = combine};
  ScatterInto(ctx, plan, updates, Positions(ctx, indices, x.shape[axis], 1), target);
  if (!IsDense(part)) CopyInto(ctx, target, part);
  return Results(ctx, out.dtype == args.dtype ? out : CopyOf(ctx, out, args.dtype));
}

template <typename T>
Tensors RangeOf(Context& ctx, Tensors inputs) {
  T given[3];
  for (size_t i = 0; i < 3; ++i) std::memcpy(given + i, OnlyItem(ctx, inputs[i]).data(), sizeof(T));
  const auto [start, limit, delta] = given;
  using Exact = std::conditional_t<std::is_integral_v<T>, __int128, double>;
  Exact count = -1;
  if constexpr (std::is_integral_v<T>) {
    if (delta != 0)
      count = std::max<Exact>((Exact{limit} - start + delta - (delta > 0 ? 1 : -1)) / delta, 0);
  } else {
    if (delta != 0) count = std::max<Exact>(std::ceil((Exact{limit} - start) / delta), 0);
  }
  Require<ValueError>(count >= 0 && count < Exact{1} * (int64_t{1} << 59), "the range from ", start,
                      " to ", limit, " in steps of ", delta, " has no end in reach");
  const int64_t shape[] = {static_cast<int64_t>(count)};
  return Results(ctx, ctx.Literal(inputs[0].dtype, shape, [&](std::byte* items) {
    for (int64_t i = 0; i < shape[0]; ++i)
      reinterpret_cast<T*>(items)[i] = static_cast<T>(given[0] + static_cast<Exact>(i) * given[2]);
  }));
}

// (start, limit, delta), of int64, float32 or float64.
Tensors LowerRange(Context& ctx, const Arguments& args) {
  if (args.dtype == kPosition) return RangeOf<int64_t>(ctx, args.inputs);
  return args.dtype.bytes == 8 ? RangeOf<double>(ctx, args.inputs)
                               : RangeOf<float>(ctx, args.inputs);
}

}  // namespace

std::span<const OpDef> IndexingOps() {
  using enum Kind;
  // The importer's traced ops call this one on stand-ins.
  static constexpr Param kScatter[] = {{"x", kArray},
                                       {"updates", kArray},
                                       {"indices", kIndices},
                                       {"axis", kAxis},
                                       {"reduction", kChoice, "none add mul max min"}};
  static constexpr OpDef kOps[] = {
      GraphOp("onnx.gather_nd", LowerGatherND),
      GraphOp("onnx.gather_elements", LowerGatherElements),
      GraphOp("onnx.scatter_nd", LowerScatterND),
      {"scatter_elements", kScatter, Promotion::kArithmetic, LowerScatterElements},
      GraphOp("onnx.range", LowerRange),
  };
  return kOps;
}

}  // namespace opkiln::onnx
