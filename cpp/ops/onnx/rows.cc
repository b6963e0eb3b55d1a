// ONNX's softmax and reductions.
#include "ops/onnx/rows.h"

#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/network_ops.h"
#include "ops/onnx/settings.h"
#include "ops/reduce.h"

namespace opkiln::onnx {

Rows AsRows(Context& ctx, const Tensor& x, Dims axes) {
  const AxisOrder current(ctx.arena(), One(x), x.rank());
  const std::span<int64_t> parts = ctx.arena().New<int64_t>(x.rank());  // By position in memory.
  bool is_past_outer = false;
  for (int i = 0; i < x.rank(); ++i) {
    const bool is_spanned = Contains(axes, current.AxisAt(i));
    is_past_outer |= is_spanned && x.shape[current.AxisAt(i)] != 1;
    parts[i] = is_spanned ? 1 : is_past_outer ? 2 : 0;
  }
  const std::span<int64_t> order = ctx.arena().New<int64_t>(x.rank());
  Rows rows{AxisOrder(ctx.arena(), order), x, {1, 1, 1}};
  for (int part = 0, next = 0; part < 3; ++part) {
    for (int i = 0; i < x.rank(); ++i) {
      if (parts[i] != part) continue;
      order[next++] = current.AxisAt(i);
      rows.sizes[part] *= x.shape[current.AxisAt(i)];
    }
  }
  rows.dense = Dense(ctx, rows.order.ToMemory(x), x.dtype);
  return rows;
}

namespace {

// Before opset 13, it normalises `axis` and all later axes together.
template <auto kSoftmax>
Tensors LowerSoftmax(Context& ctx, const Arguments& args) {
  const auto [given_axis, spans_later_axes] = Unpack<int64_t, bool>(args.attrs);
  const Tensor& x = args.inputs[0];
  const int axis = NormalizeAxis(given_axis, x.rank());
  const Dims axes = AxesFrom(ctx.arena(), axis, spans_later_axes ? x.rank() : axis + 1);
  const Rows rows = AsRows(ctx, x, axes);
  const Tensor y = kSoftmax(ctx, Reshaped(ctx, rows.dense, rows.sizes), 1, x.dtype);
  return Results(ctx, rows.order.FromMemory(Reshaped(ctx, y, rows.dense.shape)));
}

// The reduced axes stay, with a size of 1. It reads `x` in the order in which that lies in memory.
Tensor Reduced(Context& ctx, Reduction kind, bool is_mean, const Tensor& x, Dims axes) {
  if (is_mean) RequireFloat(x.dtype, "the input");
  if (x.dtype.scalar != ScalarType::kBool) RequireReal(x.dtype, "the input");
  const int64_t count = ReducedCount(x.shape, axes);
  Require<ValueError>(count > 0 || !GivesPositions(kind), "the input has shape ", x.shape,
                      ", so axes ", axes, " hold no items");
  const AxisOrder order(ctx.arena(), One(x), x.rank());
  const Tensor stored = order.ToMemory(x);
  const std::span<int64_t> positions = ctx.arena().Copy(axes.span());
  for (int64_t& axis : positions) axis = order.PositionOf(static_cast<int>(axis));
  MapCode code(ctx);
  return order.FromMemory(Reduce({code, code.Input(stored, x.dtype), stored.shape}, positions, kind,
                                 is_mean ? static_cast<double>(count) : 1,
                                 GivesPositions(kind) ? DTypeOf(ScalarType::kInt64) : x.dtype,
                                 ReducedShape(ctx.arena(), stored.shape, positions, true)));
}

// (x, axes). Without axes, it reduces those from `first_axis` on, or none if that is None.
template <Reduction kKind, bool kIsMean = false>
Tensors LowerReduce(Context& ctx, const Arguments& args) {
  const auto [keeps_axes, first_axis] = Unpack<bool, std::optional<int64_t>>(args.attrs);
  const Tensor& x = args.inputs[0];
  Dims axes =
      NormalizeAxes(ctx.arena(), Integers(ctx, args, 1).value_or(Dims(nullptr, 0)), x.rank());
  if (axes.rank() == 0 && first_axis && *first_axis < x.rank())
    axes = AxesFrom(ctx.arena(), NormalizeAxis(*first_axis, x.rank()), x.rank());
  if (axes.rank() == 0) return args.inputs.first(1);
  const Tensor y = Reduced(ctx, kKind, kIsMean, x, axes);
  return Results(ctx, Reshaped(ctx, y, ReducedShape(ctx.arena(), x.shape, axes, keeps_axes)));
}

}  // namespace

std::span<const OpDef> RowOps() {
  using enum Reduction;
  static constexpr OpDef kOps[] = {
      GraphOp("onnx.softmax", LowerSoftmax<Softmax>),
      GraphOp("onnx.log_softmax", LowerSoftmax<LogSoftmax>),
      GraphOp("onnx.sum", LowerReduce<kSum>),
      GraphOp("onnx.mean", LowerReduce<kSum, true>),
      GraphOp("onnx.prod", LowerReduce<kProduct>),
      GraphOp("onnx.max", LowerReduce<kMax>),
      GraphOp("onnx.min", LowerReduce<kMin>),
      GraphOp("onnx.argmax", LowerReduce<kArgMax>),
      GraphOp("onnx.argmin", LowerReduce<kArgMin>),
  };
  return kOps;
}

}  // namespace opkiln::onnx
