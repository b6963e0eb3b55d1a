// ONNX's convolution, pools, reductions, softmax and batch normalisation.
#include <algorithm>
#include <numeric>

#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/map.h"
#include "ops/network_ops.h"
#include "ops/onnx/settings.h"
#include "ops/reduce.h"

namespace opkiln::onnx {
namespace {

// The kernels take NHWC images. A 1-D signal is an image of one row.
Tensor ToImages(Arena& arena, const Tensor& x) {
  constexpr int64_t kImage[] = {0, 2, 3, 1};
  constexpr int64_t kSignal[] = {1, 0, 3, 2};
  return Permuted(arena, WithRank(arena, x, 4), x.rank() == 4 ? kImage : kSignal);
}

Tensor FromImages(Arena& arena, const Tensor& images, int rank) {
  constexpr int64_t kImage[] = {0, 3, 1, 2};
  constexpr int64_t kSignal[] = {1, 0, 3, 2};
  const Tensor x = Permuted(arena, images, rank == 4 ? kImage : kSignal);
  return x.View(x.shape.From(4 - rank), x.strides + 4 - rank);
}

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

// One or two numbers as a height and a width. None at all stands for `plain` on both.
Pair SpatialPair(Dims values, int rank, int64_t plain, const char* name) {
  if (values.rank() == 0) return {plain, plain};
  Require<ValueError>(values.rank() == rank && std::ranges::min(values) >= plain, name, " is ",
                      values, "; it must be ", rank, " integers of at least ", plain);
  return {rank == 2 ? values[0] : plain, values.back()};
}

Padding ExplicitPadding(Dims pads, int rank) {
  if (pads.rank() == 0) return {};
  Require<ValueError>(pads.rank() == 2 * rank && std::ranges::min(pads) >= 0, "pads is ", pads,
                      "; it must be ", 2 * rank, " integers of at least 0");
  return {.before = SpatialPair(pads.Slice(0, rank), rank, 0, "pads"),
          .after = SpatialPair(pads.From(rank), rank, 0, "pads")};
}

struct Geometry {
  Pair size;
  Sliding sliding;
};

// The attrs are (kernel_shape, strides, dilations, pads, auto_pad). `border` is zeros that were
// around `x` before a rewrite took them away, in the form of `pads`.
Geometry GeometryOf(const Tensor& x, Dims kernel, Attrs attrs, Dims border = {nullptr, 0}) {
  const auto [strides, dilations, pads, mode] = Unpack<Dims, Dims, Dims, AutoPad>(attrs.subspan(1));
  const int rank = kernel.rank();
  Require<ValueError>((rank == 1 || rank == 2) && x.rank() == rank + 2, "the window is ", kernel,
                      " and the input has shape ", x.shape,
                      "; they must both have one or two spatial axes");
  Geometry geometry{.size = SpatialPair(kernel, rank, 1, "the window"),
                    .sliding = {.stride = SpatialPair(strides, rank, 1, "strides"),
                                .dilation = SpatialPair(dilations, rank, 1, "dilations"),
                                .padding = ExplicitPadding(pads, rank)}};
  Sliding& sliding = geometry.sliding;
  const Padding zeros = ExplicitPadding(border, rank);
  for (int i = 2 - rank; i < 2; ++i) {
    // In 128 bits, no attribute overflows. The op refuses what is then too large.
    __int128 before = mode == AutoPad::kNotSet ? sliding.padding.before[i] : 0;
    __int128 after = mode == AutoPad::kNotSet ? sliding.padding.after[i] : 0;
    if (mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower) {
      const __int128 length = __int128{x.shape[rank + i]} + zeros.before[i] + zeros.after[i];
      const __int128 extent = __int128{geometry.size[i] - 1} * sliding.dilation[i] + 1;
      const __int128 last_start = (length - 1) / sliding.stride[i] * sliding.stride[i];
      const __int128 total = std::max<__int128>(last_start + extent - length, 0);
      before = (total + (mode == AutoPad::kSameLower ? 1 : 0)) / 2;
      after = total - before;
    }
    sliding.padding.before[i] =
        static_cast<int64_t>(std::min<__int128>(before + zeros.before[i], INT64_MAX));
    sliding.padding.after[i] =
        static_cast<int64_t>(std::min<__int128>(after + zeros.after[i], INT64_MAX));
  }
  return geometry;
}

// After the geometry's, the attrs are (group, border).
Tensors LowerConv(Context& ctx, const Arguments& args) {
  Arena& arena = ctx.arena();
  const auto [kernel_shape] = Unpack<Dims>(args.attrs);
  const auto [groups, border] = Unpack<int64_t, Dims>(args.attrs.subspan(5));
  const Tensor& x = args.inputs[0];
  const Tensor& weights = args.inputs[1];
  const Dims kernel = weights.shape.From(std::min(weights.rank(), 2));
  const Geometry geometry = GeometryOf(x, kernel, args.attrs, border);
  Require<ValueError>(kernel_shape.rank() == 0 || kernel_shape == kernel,
                      "kernel_shape differs from that of the weights, ", weights.shape);
  Require<ValueError>(
      groups > 0 && x.shape[1] % groups == 0 && x.shape[1] / groups == weights.shape[1],
      "weights of shape ", weights.shape, " in ", groups, " group(s) do not fit an input of shape ",
      x.shape);

  constexpr int64_t kFiltersLast[] = {1, 2, 3, 0};
  const std::span<Tensor> operands = arena.Copy(args.inputs);
  operands[0] = ToImages(arena, x);
  operands[1] = Permuted(arena, ToImages(arena, weights), kFiltersLast);
  Followers followers = args.followers != nullptr ? *args.followers : Followers{};
  const std::span<Tensor> addends = arena.Copy(followers.addends);
  for (Tensor& addend : addends) {  // One of a higher rank stays so, and is not absorbed.
    addend = addend.rank() <= x.rank() ? ToImages(arena, WithRank(arena, addend, x.rank()))
                                       : WithRank(arena, addend, 5);
  }
  followers.addends = addends;
  const Tensor y = Conv(ctx, {.operands = operands, .dtype = args.dtype, .followers = &followers},
                        geometry.sliding, groups);
  if (args.followers != nullptr) args.followers->absorbed = followers.absorbed;
  return Results(ctx, FromImages(arena, y, x.rank()));
}

// After the geometry's, the first attr is ceil_mode.
Tensors PoolImages(Context& ctx, const Arguments& args, PoolKind kind) {
  const Tensor& x = args.inputs[0];
  Geometry geometry = GeometryOf(x, std::get<Dims>(args.attrs[0]), args.attrs);
  std::tie(geometry.sliding.ceil_mode) = Unpack<bool>(args.attrs.subspan(5));
  return Pool(ctx, ToImages(ctx.arena(), x), kind, geometry.size, geometry.sliding, args.dtype);
}

Tensors LowerAveragePool(Context& ctx, const Arguments& args) {
  const auto [counts_padding] = Unpack<bool>(args.attrs.subspan(6));
  const Tensors y =
      PoolImages(ctx, args, counts_padding ? PoolKind::kAverageWithPad : PoolKind::kAverage);
  return Results(ctx, FromImages(ctx.arena(), y[0], args.inputs[0].rank()));
}

// The kernel counts y * width + x within a plane, and ONNX from the start of the tensor.
Tensor IndicesInTensor(Context& ctx, const Tensor& positions, Dims images, bool by_columns) {
  constexpr ScalarType kIndex = ScalarType::kInt64;
  const int64_t shape[] = {images[0], 1, 1, images[3]};
  const Tensor planes = ctx.Literal(DTypeOf(kIndex), shape, [&](std::byte* items) {
    std::iota(reinterpret_cast<int64_t*>(items),
              reinterpret_cast<int64_t*>(items) + shape[0] * shape[3], 0);
  });
  MapCode code(ctx);
  const auto by = [&](Fn fn, MapValue value, int64_t number) {
    return code.Apply(fn, kIndex, value, code.Constant(kIndex, {static_cast<uint64_t>(number)}));
  };
  MapValue index = code.Input(positions, positions.dtype);
  if (by_columns) {
    const MapValue y = by(Fn::kTruncateDivide, index, images[2]);
    const MapValue x = code.Apply(Fn::kSubtract, kIndex, index, by(Fn::kMultiply, y, images[2]));
    index = code.Apply(Fn::kAdd, kIndex, by(Fn::kMultiply, x, images[1]), y);
  }
  const MapValue start = by(Fn::kMultiply, code.Input(planes, planes.dtype), images[1] * images[2]);
  return code.Launch(code.Apply(Fn::kAdd, kIndex, index, start), positions.shape);
}

Tensors LowerMaxPool(Context& ctx, const Arguments& args) {
  const auto [wants_indices, by_columns] = Unpack<bool, bool>(args.attrs.subspan(6));
  const Tensor& x = args.inputs[0];
  const std::span<Tensor> results = ctx.arena().Copy(
      PoolImages(ctx, args, wants_indices ? PoolKind::kMaxAndIndices : PoolKind::kMax));
  if (wants_indices)
    results[1] = IndicesInTensor(ctx, results[1], ToImages(ctx.arena(), x).shape, by_columns);
  for (Tensor& result : results) result = FromImages(ctx.arena(), result, x.rank());
  return results;
}

// An array as dense [outer, length, inner], where `length` spans some of its axes.
struct Rows {
  AxisOrder order;
  Tensor dense;  // In that order.
  int64_t sizes[3];
};

// It copies only if the axes do not lie together in memory.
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

// Before opset 13, it normalises `axis` and all later axes together.
template <auto kSoftmax>
Tensors LowerSoftmax(Context& ctx, const Arguments& args) {
  const auto [given_axis, spans_later_axes] = Unpack<int64_t, bool>(args.attrs);
  const Tensor& x = args.inputs[0];
  const int axis = NormalizeAxis(given_axis, x.rank());
  const Dims axes = Dims(FirstAxes(ctx.arena(), spans_later_axes ? x.rank() : axis + 1)).From(axis);
  const Rows rows = AsRows(ctx, x, axes);
  const Tensor y = kSoftmax(ctx, Reshaped(ctx, rows.dense, rows.sizes), 1, x.dtype);
  return Results(ctx, rows.order.FromMemory(Reshaped(ctx, y, rows.dense.shape)));
}

// The reduced axes stay, with a size of 1. It reads `x` in the order in which that lies in memory.
Tensor Reduced(Context& ctx, Reduction kind, const Tensor& x, Dims axes) {
  const bool is_mean = kind == Reduction::kSum;
  (is_mean ? RequireFloat : RequireReal)(x.dtype, "the input");
  const AxisOrder order(ctx.arena(), One(x), x.rank());
  const Tensor stored = order.ToMemory(x);
  const std::span<int64_t> positions = ctx.arena().Copy(axes.span());
  for (int64_t& axis : positions) axis = order.PositionOf(static_cast<int>(axis));
  MapCode code(ctx);
  const double divisor = is_mean ? static_cast<double>(ReducedCount(x.shape, axes)) : 1;
  return order.FromMemory(Reduce({code, code.Input(stored, x.dtype), stored.shape}, positions, kind,
                                 divisor, x.dtype,
                                 ReducedShape(ctx.arena(), stored.shape, positions, true)));
}

// (x, axes). Without axes, it reduces those from `first_axis` on, or none if that is None.
template <Reduction kKind>
Tensors LowerReduce(Context& ctx, const Arguments& args) {
  const auto [keeps_axes, first_axis] = Unpack<bool, std::optional<int64_t>>(args.attrs);
  const Tensor& x = args.inputs[0];
  Dims axes =
      NormalizeAxes(ctx.arena(), Integers(ctx, args, 1).value_or(Dims(nullptr, 0)), x.rank());
  if (axes.rank() == 0 && first_axis && *first_axis < x.rank())
    axes = Dims(FirstAxes(ctx.arena(), x.rank())).From(NormalizeAxis(*first_axis, x.rank()));
  if (axes.rank() == 0) return args.inputs.first(1);
  const Tensor y = Reduced(ctx, kKind, x, axes);
  return Results(ctx, Reshaped(ctx, y, ReducedShape(ctx.arena(), x.shape, axes, keeps_axes)));
}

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

}  // namespace

std::span<const OpDef> LayerOps() {
  static constexpr OpDef kOps[] = {
      GraphOp("onnx.conv2d", LowerConv),
      GraphOp("onnx.avg_pool2d", LowerAveragePool),
      GraphOp("onnx.max_pool2d", LowerMaxPool),
      GraphOp("onnx.softmax", LowerSoftmax<Softmax>),
      GraphOp("onnx.log_softmax", LowerSoftmax<LogSoftmax>),
      GraphOp("onnx.mean", LowerReduce<Reduction::kSum>),
      GraphOp("onnx.max", LowerReduce<Reduction::kMax>),
      GraphOp("onnx.batch_norm", LowerBatchNorm),
  };
  return kOps;
}

}  // namespace opkiln::onnx
