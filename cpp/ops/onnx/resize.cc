// ONNX's Resize: a pass along each axis that changes, in whatever order they lie in memory.
#include <algorithm>
#include <cmath>

#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/map.h"
#include "ops/network_ops.h"
#include "ops/onnx/settings.h"
#include "ops/resample.h"

namespace opkiln::onnx {
namespace {

enum class Coordinates : uint8_t {
  kHalfPixel,
  kSymmetric,
  kPyTorch,
  kAlignCorners,
  kAsymmetric,
  kTensorFlowNearest,
  kCropped
};
// The last is that of opset 10, which rounds up only when it shrinks.
enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil, kByScale };
enum class Aspect : uint8_t { kStretch, kNotLarger, kNotSmaller };

struct Method {
  Interpolation interpolation;
  Coordinates coordinates;
  Rounding rounding;
  bool antialias;
  bool excludes_outside;
  double cubic;
};

// One axis. Its scale is `to` / `from`, which keeps a tie exact when sizes are given.
struct Resized {
  const Method* method;
  int64_t input;
  int64_t output;
  double to = 1;
  double from = 1;
  double roi[2] = {0, 1};

  bool changes() const { return input != output || to != from || roi[0] != 0 || roi[1] != 1; }

  // Where an output lies among the inputs.
  double CentreOf(int64_t index) const {
    const auto x = static_cast<double>(index);
    const auto length = static_cast<double>(input);
    const double exact = length * to / from;  // The length before it is rounded.
    const double centred = (x + 0.5) * from / to - 0.5;
    switch (method->coordinates) {
      case Coordinates::kSymmetric:
        return centred + length / 2 * (1 - static_cast<double>(output) / exact);
      case Coordinates::kPyTorch:
        return output > 1 ? centred : 0;
      case Coordinates::kAlignCorners:
        // ONNX's own cases shrink by the exact length. In growing, the last corners must meet.
        return output > 1
                   ? x * (length - 1) / ((to > from ? static_cast<double>(output) : exact) - 1)
                   : 0;
      case Coordinates::kAsymmetric:
        return x * from / to;
      case Coordinates::kTensorFlowNearest:
        return centred + 0.5;
      case Coordinates::kCropped:
        return (roi[1] - roi[0]) * (length - 1) * (output > 1 ? x : 1) /
                   (output > 1 ? exact - 1 : 2) +
               roi[0] * (length - 1);
      default:
        return centred;
    }
  }

  bool IsOutside(int64_t index) const {
    const double centre = CentreOf(index);
    return method->coordinates == Coordinates::kCropped &&
           (centre < 0 || centre > static_cast<double>(input - 1));
  }

  int64_t Nearest(int64_t index) const {
    const double centre = CentreOf(index);
    const Rounding by = method->rounding;
    const bool goes_up = by == Rounding::kCeil || (by == Rounding::kByScale && to < from);
    double whole = goes_up ? std::ceil(centre) : std::floor(centre);
    if (by == Rounding::kHalfDown) whole = std::ceil(centre - 0.5);
    if (by == Rounding::kHalfUp) whole = std::floor(centre + 0.5);
    return static_cast<int64_t>(std::clamp(whole, 0.0, static_cast<double>(input - 1)));
  }

  // The three members that Resample needs.
  int64_t most() const { return std::min(static_cast<int64_t>(std::ceil(2 * reach())) + 1, input); }

  TapSpan SpanOf(int64_t index) const {
    const Range taps = Unclipped(index);
    const int64_t first = std::clamp<int64_t>(taps.first, 0, input - 1);
    const int64_t count = std::clamp<int64_t>(std::min(taps.last, input) - first, 1, most());
    return {static_cast<int32_t>(first), static_cast<int32_t>(count)};
  }

  void WeightsOf(int64_t index, std::span<double> weights) const {
    std::ranges::fill(weights, 0);
    if (IsOutside(index)) return;
    const TapSpan span = SpanOf(index);
    const Range taps = Unclipped(index);
    double total = 0;
    for (int64_t i = taps.first; i < taps.last; ++i) {
      if (method->excludes_outside && (i < 0 || i >= input)) continue;
      const double distance = std::abs(static_cast<double>(i) - CentreOf(index)) / stretch();
      const double weight = FilterWeight(method->interpolation, method->cubic, distance);
      weights[std::clamp<int64_t>(i - span.first, 0, span.count - 1)] += weight;
      total += weight;
    }
    for (double& weight : weights) weight /= total;
  }

  double stretch() const { return method->antialias ? std::max(from / to, 1.0) : 1; }
  double reach() const {
    return (method->interpolation == Interpolation::kLinear ? 1 : 2) * stretch();
  }
  Range Unclipped(int64_t index) const {
    const double centre = IsOutside(index) ? 0 : CentreOf(index);
    return {static_cast<int64_t>(std::floor(centre - reach())) + 1,
            static_cast<int64_t>(std::ceil(centre + reach()))};
  }
};

// The inputs are (x, roi, scales, sizes), and the attr that lists the axes may be empty.
std::span<Resized> ResizedAxes(Context& ctx, const Arguments& args, const Method& method,
                               Dims listed, Aspect aspect) {
  const Dims shape = args.inputs[0].shape;
  const Dims axes = listed.rank() > 0 ? NormalizeAxes(ctx.arena(), listed, shape.rank())
                                      : FirstAxes(ctx.arena(), shape.rank());
  const std::span<const double> roi = Reals(ctx, args, 1);
  const std::span<const double> scales = Reals(ctx, args, 2);
  const Dims sizes = Integers(ctx, args, 3).value_or(Dims(nullptr, 0));
  const bool by_sizes = sizes.rank() > 0;
  Require<ValueError>((by_sizes ? sizes.rank() : std::ssize(scales)) == axes.rank(), "there are ",
                      scales.size(), " scales and ", sizes.rank(), " sizes for axes ", axes);
  const bool crops = method.coordinates == Coordinates::kCropped && !roi.empty();
  Require<ValueError>(
      !crops || (std::ssize(roi) == 2 * int64_t{axes.rank()} &&
                 std::ranges::all_of(roi, [](double v) { return std::isfinite(v); })),
      "roi must have a finite start and end for each of axes ", axes);

  const std::span<Resized> all = ctx.arena().New<Resized>(shape.rank());
  for (int i = 0; i < shape.rank(); ++i) all[i] = {&method, shape[i], shape[i]};
  const Resized* ruling = &all[axes.rank() > 0 ? axes[0] : 0];
  for (int i = 0; i < axes.rank(); ++i) {
    Resized& axis = all[axes[i]];
    axis.to = by_sizes ? static_cast<double>(sizes[i]) : scales[i];
    axis.from = by_sizes ? static_cast<double>(axis.input) : 1;
    if (crops) std::ranges::copy(std::array{roi[i], roi[axes.rank() + i]}, axis.roi);
    if ((axis.to * ruling->from < ruling->to * axis.from) == (aspect == Aspect::kNotLarger))
      ruling = &axis;
  }
  for (int i = 0; i < axes.rank(); ++i) {
    Resized& axis = all[axes[i]];
    const auto length = static_cast<double>(axis.input);
    // A scale is a float32, and so is its product: 10 times 0.7 is 7.
    double output = by_sizes ? axis.to : std::floor(static_cast<float>(length * axis.to));
    if (by_sizes && aspect != Aspect::kStretch) {
      std::tie(axis.to, axis.from) = std::pair(ruling->to, ruling->from);
      output = std::floor(length * axis.to / axis.from + 0.5);
    }
    if (!by_sizes && axis.to == 1) output = length;
    Require<ValueError>(
        output >= 0 && std::max(output, length) <= INT32_MAX && (axis.input > 0 || output == 0),
        "axis ", axes[i], " of shape ", shape, " cannot be resized to ", output);
    axis.output = static_cast<int64_t>(output);
  }
  return all;
}

// Repeating each item a whole number of times along each axis is one copy.
std::optional<Tensor> Repeated(Context& ctx, const Tensor& x, std::span<const Resized> axes,
                               Dims result) {
  if (2 * x.rank() > kMaxRank) return std::nullopt;
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(2 * axes.size());
  const std::span<int64_t> strides = ctx.arena().New<int64_t>(2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Resized& axis = axes[i];
    if (axis.output % axis.input != 0) return std::nullopt;
    const int64_t times = axis.output / axis.input;
    for (int64_t index = 0; axis.changes() && index < axis.output; ++index) {
      if (axis.Nearest(index) != index / times) return std::nullopt;
    }
    std::ranges::copy(std::array{axis.input, times}, shape.subspan(2 * i).begin());
    std::ranges::copy(std::array<int64_t, 2>{x.strides[i], 0}, strides.subspan(2 * i).begin());
  }
  return ReshapedCopy(ctx, x.View(shape, strides.data()), result, x.dtype);
}

void PickAlong(Context& ctx, const Resized& resized, const Tensor& x, int axis, const Tensor& out) {
  const Tensor indices =
      ctx.Literal(DTypeOf(ScalarType::kInt64), Dims(&resized.output, 1), [&](std::byte* items) {
        for (int64_t i = 0; i < resized.output; ++i)
          reinterpret_cast<int64_t*>(items)[i] = resized.Nearest(i);
      });
  const GatherPlan plan{.outer = x.shape.Slice(0, axis).Product(),
                        .length = resized.input,
                        .run_bytes = x.shape.From(axis + 1).Product() * x.dtype.bytes,
                        .count = resized.output,
                        .index_type = ScalarType::kInt64,
                        .checks_indices = false};
  const Tensor inputs[] = {x, indices};
  ctx.Launch(plan, inputs, One(out));
}

// Passes that shrink go first, the outer axes before the inner. Those that grow go the other way.
Tensor ByPasses(Context& ctx, Tensor x, std::span<const Resized> axes, bool picks) {
  const bool is_wide = IsInteger(x.dtype) ? x.dtype.bytes >= 4 : x.dtype.bytes == 8;
  x = Dense(ctx, x,
            picks ? x.dtype : DTypeOf(is_wide ? ScalarType::kFloat64 : ScalarType::kFloat32));
  for (int turn = 0; turn < 2 * x.rank(); ++turn) {
    const bool shrinks = turn < x.rank();
    const int axis = shrinks ? turn : 2 * x.rank() - 1 - turn;
    if (!axes[axis].changes() || (axes[axis].output < axes[axis].input) != shrinks) continue;
    const std::span<int64_t> shape = ctx.arena().Copy(x.shape.span());
    shape[axis] = axes[axis].output;
    const Tensor out = ctx.Scratch(x.dtype, shape);
    if (picks) {
      PickAlong(ctx, axes[axis], x, axis, out);
    } else {
      Resample(ctx, axes[axis], x, axis, out);
    }
    x = out;
  }
  return x;
}

// Puts `value` wherever an output lies outside the input along the axis.
Tensor Extrapolated(Context& ctx, const Tensor& y, int axis, const Resized& resized, double value) {
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(y.rank() - axis);
  std::ranges::fill(shape, 1);
  shape[0] = resized.output;
  const Tensor outside = ctx.Literal(DTypeOf(ScalarType::kBool), shape, [&](std::byte* items) {
    for (int64_t i = 0; i < resized.output; ++i) items[i] = std::byte{resized.IsOutside(i)};
  });
  MapCode code(ctx);
  const MapValue condition = code.Input(outside, outside.dtype);
  const MapValue otherwise = code.Input(y, y.dtype);
  return code.Launch(
      code.Apply(Fn::kWhere, y.dtype.scalar, condition, code.Factor(value, y.dtype), otherwise),
      y.shape);
}

Tensors LowerResize(Context& ctx, const Arguments& args) {
  const auto method =
      std::apply([](auto... fields) { return Method{fields...}; },
                 Unpack<Interpolation, Coordinates, Rounding, bool, bool, double>(args.attrs));
  const auto [outside, listed, aspect] = Unpack<double, Dims, Aspect>(args.attrs.subspan(6));
  const Tensor& x = args.inputs[0];
  const std::span<const Resized> given = ResizedAxes(ctx, args, method, listed, aspect);
  const AxisOrder order(ctx.arena(), One(x), x.rank());
  const std::span<Resized> axes = ctx.arena().New<Resized>(x.rank());
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(x.rank());
  for (int i = 0; i < x.rank(); ++i) shape[i] = (axes[i] = given[order.AxisAt(i)]).output;
  if (CheckedBytes(shape, x.dtype.bytes) == 0)
    return Results(ctx, order.FromMemory(ctx.Output(x.dtype, shape)));
  if (std::ranges::none_of(axes, &Resized::changes)) return args.inputs.first(1);

  const bool picks = method.interpolation == Interpolation::kNearest;
  const std::optional<Tensor> repeated =
      picks ? Repeated(ctx, order.ToMemory(x), axes, shape) : std::nullopt;
  Tensor y = repeated ? *repeated : ByPasses(ctx, order.ToMemory(x), axes, picks);
  for (int i = 0; method.coordinates == Coordinates::kCropped && i < x.rank(); ++i) {
    if (axes[i].changes()) y = Extrapolated(ctx, y, i, axes[i], outside);
  }
  if (y.dtype != x.dtype) {
    MapCode code(ctx);
    MapValue value = code.Input(Results(ctx, y)[0], y.dtype);
    if (!IsFloat(x.dtype)) value = code.Apply(Fn::kRound, y.dtype.scalar, value);
    y = code.Launch(code.Cast(value, x.dtype.scalar), y.shape);
  }
  return Results(ctx, order.FromMemory(y));
}

}  // namespace

std::span<const OpDef> ResizeOps() {
  static constexpr OpDef kOps[] = {GraphOp("onnx.resize", LowerResize)};
  return kOps;
}

}  // namespace opkiln::onnx
