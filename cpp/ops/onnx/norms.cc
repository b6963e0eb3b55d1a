// ONNX's normalisations.
#include <algorithm>

#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/network_ops.h"
#include "ops/onnx/rows.h"
#include "ops/onnx/settings.h"
#include "ops/reduce.h"

namespace opkiln::onnx {
namespace {

// (x, scale, shift, mean) gives (x - mean) * scale + shift. The last three lie along the channels.
// Subtracting first keeps an `x` near a large mean accurate.
Tensors LowerBatchNorm(Context& ctx, const Arguments& args) {
  const Tensor& x = args.inputs[0];
  RequireFloat(x.dtype, "the input");
  const int axes = std::clamp(args.inputs[1].rank(), 0, std::max(x.rank() - 1, 0));
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(std::max(x.rank() - 1, 1));
  std::ranges::fill(shape, 1);
  if (axes > 0) std::ranges::copy(x.shape.Slice(1, 1 + axes), shape.begin());
  const Dims channels = Dims(shape).Slice(0, std::max(axes, 1));

  MapCode code(ctx);
  const auto statistic = [&](size_t input) {
    const Tensor& given = args.inputs[input];
    Require<ValueError>(given.shape == channels && x.rank() > 0, "statistics of shape ",
                        given.shape, " do not fit an input of shape ", x.shape);
    const Tensor aligned = Reshaped(ctx, Dense(ctx, given, AccumulatorOf(x.dtype)), shape);
    return code.Input(Results(ctx, aligned)[0], aligned.dtype);
  };
  const ScalarType type = AccumulatorOf(x.dtype).scalar;
  MapValue y = code.Input(x, x.dtype);
  y = code.Apply(Fn::kSubtract, type, y, statistic(3));
  y = code.Apply(Fn::kMultiply, type, y, statistic(1));
  y = code.Apply(Fn::kAdd, type, y, statistic(2));
  return Results(ctx, code.Launch(code.Cast(y, x.dtype.scalar), x.shape));
}

// A weight or a bias as one row, if it is the same for all of them.
std::optional<Tensor> AsOneRow(Context& ctx, const Tensor& given, const Tensor& x, Dims axes,
                               const Rows& rows) {
  if (IsAbsent(given)) return given;
  std::optional<Tensor> whole = BroadcastTo(ctx.arena(), given, x.shape);
  if (!whole || given.rank() > x.rank()) return std::nullopt;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (Contains(axes, axis) || x.shape[axis] == 1) continue;
    if (whole->strides[axis] != 0) return std::nullopt;
    whole = Sliced(ctx.arena(), *whole, axis, {0, 1});
  }
  return Reshaped(ctx, Dense(ctx, rows.order.ToMemory(*whole), x.dtype), Dims(rows.sizes + 1, 1));
}

// The mean of `x` along the axes, or of its squared distances from `centre`. The axes stay.
Tensor MomentOf(Context& ctx, const Tensor& x, Dims axes, const Tensor* centre) {
  const AxisOrder order(ctx.arena(), One(x), x.rank());
  const DType wide = AccumulatorOf(x.dtype);
  const Tensor stored = order.ToMemory(x);
  const std::span<int64_t> positions = ctx.arena().Copy(axes.span());
  for (int64_t& axis : positions) axis = order.PositionOf(static_cast<int>(axis));
  MapCode code(ctx);
  MapValue term = code.Cast(code.Input(stored, x.dtype), wide.scalar);
  if (centre != nullptr && !IsAbsent(*centre)) {
    const Tensor& aligned = Results(ctx, order.ToMemory(*centre))[0];
    term = code.Apply(Fn::kSubtract, wide.scalar, term, code.Input(aligned, wide));
  }
  if (centre != nullptr) term = code.Apply(Fn::kMultiply, wide.scalar, term, term);
  return order.FromMemory(Reduce({code, term, stored.shape}, positions, Reduction::kSum,
                                 static_cast<double>(ReducedCount(x.shape, axes)), wide,
                                 ReducedShape(ctx.arena(), stored.shape, positions, true)));
}

// Finishes `y` with the weight and the bias, which broadcast against it.
Tensor ScaledAndShifted(MapCode& code, MapValue y, Tensors operands) {
  const DType dtype = operands[0].dtype;
  Dims shape = operands[0].shape;
  for (size_t i = 1; i < 3; ++i) {
    const Tensor& other = operands[i];
    if (IsAbsent(other)) continue;
    const std::optional<Dims> common = BroadcastShapes(code.ctx().arena(), shape, other.shape);
    Require<ValueError>(common.has_value(), i == 1 ? "a scale" : "a bias", " of shape ",
                        other.shape, " does not fit an input of shape ", shape);
    shape = common.value_or(shape);
    y = code.Apply(i == 1 ? Fn::kMultiply : Fn::kAdd, AccumulatorOf(dtype).scalar, y,
                   code.Input(other, dtype));
  }
  return code.Launch(code.Cast(y, dtype.scalar), shape);
}

// The operands are x, a weight and a bias. The last two may be absent.
Tensor Normalized(Context& ctx, Normalization kind, Tensors operands, Dims axes, double epsilon) {
  const Tensor& x = operands[0];
  RequireFloat(x.dtype, "the input");
  const AxisOrder order(ctx.arena(), One(x), x.rank());
  bool is_innermost = x.size() > 0 && epsilon >= 0;
  for (int i = x.rank() - 1, left = axes.rank(); left > 0; --i) {
    const bool is_spanned = Contains(axes, order.AxisAt(i));
    is_innermost = is_innermost && (is_spanned || x.shape[order.AxisAt(i)] == 1);
    left -= is_spanned ? 1 : 0;
  }
  MapCode code(ctx);
  if (is_innermost) {
    const Rows rows = AsRows(ctx, x, axes);
    const std::optional<Tensor> weight = AsOneRow(ctx, operands[1], x, axes, rows);
    const std::optional<Tensor> bias = AsOneRow(ctx, operands[2], x, axes, rows);
    const bool takes_both = weight && bias;
    const Tensor inputs[] = {Reshaped(ctx, rows.dense, Dims(rows.sizes, 2)),
                             takes_both ? *weight : kAbsent, takes_both ? *bias : kAbsent};
    const Tensor y = rows.order.FromMemory(
        Reshaped(ctx, Normalize(ctx, kind, inputs, epsilon, x.dtype), rows.dense.shape));
    return takes_both ? y : ScaledAndShifted(code, code.Input(y, y.dtype), operands);
  }

  const DType wide = AccumulatorOf(x.dtype);
  const Tensor mean = kind == Normalization::kLayer ? MomentOf(ctx, x, axes, nullptr) : kAbsent;
  const Tensor variance = MomentOf(ctx, x, axes, &mean);
  MapCode small(ctx);
  const MapValue spread = small.Input(variance, wide);
  const MapValue deviation =
      small.Apply(Fn::kSqrt, wide.scalar,
                  small.Apply(Fn::kAdd, wide.scalar, spread, small.Factor(epsilon, wide)));
  const Tensor scale = small.Launch(
      small.Apply(Fn::kDivide, wide.scalar, small.Factor(1, wide), deviation), variance.shape);
  MapValue y = code.Input(x, x.dtype);
  if (!IsAbsent(mean)) y = code.Apply(Fn::kSubtract, wide.scalar, y, code.Input(mean, wide));
  return ScaledAndShifted(code, code.Apply(Fn::kMultiply, wide.scalar, y, code.Input(scale, wide)),
                          operands);
}

// (x, weight, bias). With `spans_later_axes`, there is one axis, and those after it count too.
template <Normalization kKind>
Tensors LowerNorm(Context& ctx, const Arguments& args) {
  const auto [given, spans_later_axes, epsilon] = Unpack<Dims, bool, double>(args.attrs);
  const int rank = args.inputs[0].rank();
  const Dims axes = spans_later_axes ? AxesFrom(ctx.arena(), NormalizeAxis(given[0], rank), rank)
                                     : Dims(NormalizeAxes(ctx.arena(), given, rank));
  return Results(ctx, Normalized(ctx, kKind, args.inputs, axes, epsilon));
}

// (x, weight, bias). Without `groups`, each channel is one. The weight and the bias go by channel,
// or in opset 18 by group.
Tensors LowerGroupNorm(Context& ctx, const Arguments& args) {
  const auto [given_groups, epsilon] = Unpack<std::optional<int64_t>, double>(args.attrs);
  const Tensor& x = args.inputs[0];
  Require<ValueError>(x.rank() >= 2 && x.rank() < kMaxRank, "the input has shape ", x.shape,
                      "; it must have a batch and channels");
  const int64_t groups = given_groups.value_or(std::max<int64_t>(x.shape[1], 1));
  Require<ValueError>(groups > 0 && x.shape[1] % groups == 0, "num_groups is ", groups,
                      "; it must divide the ", x.shape[1], " channels");
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(x.rank() + 1);
  std::ranges::copy(x.shape.From(2), shape.begin() + 3);
  std::ranges::copy(std::array{x.shape[0], groups, x.shape[1] / groups}, shape.begin());
  Tensor operands[3] = {Reshaped(ctx, x, shape)};
  for (size_t i = 1; i < 3; ++i) {
    const Tensor& given = args.inputs[i];
    Require<ValueError>(given.rank() == 1 && (given.size() == x.shape[1] || given.size() == groups),
                        i == 1 ? "a scale" : "a bias", " of shape ", given.shape,
                        " does not fit an input of shape ", x.shape);
    std::ranges::fill(shape, 1);
    shape[1] = groups;
    shape[2] = given.size() / groups;
    operands[i] = Reshaped(ctx, given, shape);
  }
  const Dims axes = AxesFrom(ctx.arena(), 2, x.rank() + 1);
  return Results(
      ctx, Reshaped(ctx, Normalized(ctx, Normalization::kLayer, operands, axes, epsilon), x.shape));
}

}  // namespace

std::span<const OpDef> NormOps() {
  static constexpr OpDef kOps[] = {
      GraphOp("onnx.batch_norm", LowerBatchNorm),
      GraphOp("onnx.layer_norm", LowerNorm<Normalization::kLayer>),
      GraphOp("onnx.rms_norm", LowerNorm<Normalization::kRms>),
      GraphOp("onnx.group_norm", LowerGroupNorm),
  };
  return kOps;
}

}  // namespace opkiln::onnx
