// ONNX's convolutions and pools, in one or two dimensions.
#include "ops/onnx/windows.h"

#include <algorithm>
#include <numeric>

#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/map.h"
#include "ops/network_ops.h"
#include "ops/onnx/settings.h"
#include "ops/product.h"

namespace opkiln::onnx {
namespace {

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
    if (IsSame(mode)) {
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

Tensors LowerConv(Context& ctx, const Arguments& args) {
  Arena& arena = ctx.arena();
  const Tensor& x = args.inputs[0];
  const Convolution conv = ConvolutionOf(arena, x, args.inputs[1], args.attrs);
  const std::span<Tensor> operands = arena.Copy(args.inputs);
  operands[0] = conv.images;
  operands[1] = conv.weights;
  Followers followers = args.followers != nullptr ? *args.followers : Followers{};
  const std::span<Tensor> addends = arena.Copy(followers.addends);
  for (Tensor& addend : addends) {  // One of a higher rank stays so, and is not absorbed.
    addend = addend.rank() <= x.rank() ? ToImages(arena, WithRank(arena, addend, x.rank()))
                                       : WithRank(arena, addend, 5);
  }
  followers.addends = addends;
  const Tensor y = Conv(ctx, {.operands = operands, .dtype = args.dtype, .followers = &followers},
                        conv.sliding, conv.groups);
  if (args.followers != nullptr) args.followers->absorbed = followers.absorbed;
  return Results(ctx, FromImages(arena, y, x.rank()));
}

// Where the stride divides the window, the outputs within one stride meet the same inputs. They are
// then the filters of one ordinary convolution. `weights` is [rows, columns, channels, filters].
Tensor ByOneConvolution(Context& ctx, const Product& product, const Sliding& sliding) {
  Arena& arena = ctx.arena();
  const std::span<Tensor> operands = arena.Copy(product.operands);
  const Dims filter = operands[1].shape;
  const Pair stride = sliding.stride;
  const int64_t split[] = {
      filter[0] / stride[0], stride[0], filter[1] / stride[1], stride[1], filter[2], filter[3]};
  Tensor weights = Reshaped(ctx, operands[1], split);
  for (const int axis : {0, 2})
    weights = Sliced(arena, weights, axis, {split[axis] - 1, split[axis], -1});
  constexpr int64_t kPhasesWithFilters[] = {0, 2, 4, 1, 3, 5};
  const int64_t joined[] = {split[0], split[2], filter[2], stride[0] * stride[1] * filter[3]};
  operands[1] = Reshaped(
      ctx, Dense(ctx, Permuted(arena, weights, kPhasesWithFilters), product.dtype), joined);
  if (operands.size() > 2) {
    const int64_t phases[] = {stride[0] * stride[1], filter[3]};
    operands[2] = Reshaped(ctx, BroadcastTo(arena, operands[2], phases).value_or(operands[2]),
                           Dims(joined).From(3));
  }
  const Pair border = {split[0] - 1, split[2] - 1};
  const Tensor sums = Conv(
      ctx, {.operands = operands, .dtype = product.dtype, .followers = product.followers},
      {.stride = {1, 1}, .dilation = {1, 1}, .padding = {.before = border, .after = border}}, 1);

  const Dims size = sums.shape;
  const int64_t cells[] = {size[0], size[1], size[2], stride[0], stride[1], filter[3]};
  constexpr int64_t kRowsOutside[] = {0, 1, 3, 2, 4, 5};
  const int64_t shape[] = {size[0], size[1] * stride[0], size[2] * stride[1], filter[3]};
  Tensor y = Reshaped(ctx, Permuted(arena, Reshaped(ctx, sums, cells), kRowsOutside), shape);
  for (int i = 0; i < 2; ++i) {
    const int64_t before = sliding.padding.before[i];
    y = Sliced(arena, y, 1 + i, {before, shape[1 + i] - before - sliding.padding.after[i]});
  }
  return y;
}

// After the geometry's, the attrs are (group, output_padding, output_shape).
Tensors LowerConvTranspose(Context& ctx, const Arguments& args) {
  Arena& arena = ctx.arena();
  const auto [mode, groups, given_extra, given_shape] =
      Unpack<AutoPad, int64_t, Dims, Dims>(args.attrs.subspan(4));
  const Tensor& x = args.inputs[0];
  const Dims kernel = args.inputs[1].shape.From(std::min(args.inputs[1].rank(), 2));
  auto [size, sliding] = GeometryOf(x, kernel, args.attrs);
  const int rank = kernel.rank();
  Pair extra = SpatialPair(given_extra, rank, 0, "output_padding");
  const Pair wanted = SpatialPair(given_shape.From(std::max(given_shape.rank() - rank, 0)), rank, 1,
                                  "output_shape");
  bool is_one_convolution = groups == 1 && x.size() > 0 && args.inputs[1].size() > 0 &&
                            x.shape[1] == args.inputs[1].shape[0];
  for (int i = 2 - rank; i < 2; ++i) {
    const int64_t stride = sliding.stride[i];
    const __int128 length = x.shape[rank + i];
    const __int128 whole = (length - 1) * stride + __int128{size[i] - 1} * sliding.dilation[i] + 1;
    Require<ValueError>(std::max<__int128>({whole, length * stride, extra[i]}) < int64_t{1} << 60,
                        "the strides and the dilations make the result too large");
    int64_t& before = sliding.padding.before[i];
    int64_t& after = sliding.padding.after[i];
    if (given_shape.rank() > 0 || IsSame(mode)) {
      const auto total = static_cast<int64_t>(
          whole + extra[i] - (given_shape.rank() > 0 ? wanted[i] : length * stride));
      before = std::max<int64_t>((total + (mode == AutoPad::kSameUpper ? 0 : 1)) / 2, 0);
      after = total - before;
    }
    // Padding the output undoes as much of the crop.
    std::tie(after, extra[i]) =
        std::pair(std::max(after - extra[i], int64_t{0}), std::max(extra[i] - after, int64_t{0}));
    is_one_convolution = is_one_convolution && size[i] % stride == 0 && extra[i] == 0 &&
                         sliding.dilation[i] == 1 && whole > __int128{before} + after;
  }

  constexpr int64_t kWindowFirst[] = {1, 2, 0, 3};
  const std::span<Tensor> operands = arena.Copy(args.inputs);
  operands[0] = ToImages(arena, x);
  operands[1] = Permuted(arena, ToImages(arena, args.inputs[1]), kWindowFirst);
  Product product{.operands = operands, .dtype = args.dtype};
  if (!is_one_convolution)
    return Results(
        ctx, FromImages(arena, ConvTranspose(ctx, product, sliding, extra, groups), x.rank()));
  RequireBias(product, operands[1].shape[3]);
  if (args.followers != nullptr && args.followers->addends.empty())
    product.followers = args.followers;
  return Results(ctx, FromImages(arena, ByOneConvolution(ctx, product, sliding), x.rank()));
}

// After the geometry's, the first attr is ceil_mode.
Tensors PoolImages(Context& ctx, const Arguments& args, PoolKind kind) {
  const Tensor& x = args.inputs[0];
  Geometry geometry = GeometryOf(x, std::get<Dims>(args.attrs[0]), args.attrs);
  std::tie(geometry.sliding.ceil_mode) = Unpack<bool>(args.attrs.subspan(5));
  const Tensor images = ToImages(ctx.arena(), x);
  // As in ONNX Runtime, a lone window may overhang the input by less than a stride.
  const Sliding& sliding = geometry.sliding;
  for (int i = 0; i < 2; ++i) {
    const __int128 length =
        __int128{images.shape[1 + i]} + sliding.padding.before[i] + sliding.padding.after[i];
    const __int128 overhang = geometry.size[i] - length;
    if (sliding.dilation[i] == 1 && length > 0 && overhang > 0 && overhang < sliding.stride[i])
      geometry.size[i] = static_cast<int64_t>(length);
  }
  return Pool(ctx, images, kind, geometry.size, sliding, args.dtype);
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

}  // namespace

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

Convolution ConvolutionOf(Arena& arena, const Tensor& x, const Tensor& weights, Attrs attrs) {
  const auto [kernel_shape] = Unpack<Dims>(attrs);
  const auto [groups, border] = Unpack<int64_t, Dims>(attrs.subspan(kGroupsAttr));
  const Dims kernel = weights.shape.From(std::min(weights.rank(), 2));
  const Geometry geometry = GeometryOf(x, kernel, attrs, border);
  Require<ValueError>(kernel_shape.rank() == 0 || kernel_shape == kernel,
                      "kernel_shape differs from that of the weights, ", weights.shape);
  Require<ValueError>(
      groups > 0 && x.shape[1] % groups == 0 && x.shape[1] / groups == weights.shape[1],
      "weights of shape ", weights.shape, " in ", groups, " group(s) do not fit an input of shape ",
      x.shape);

  constexpr int64_t kFiltersLast[] = {1, 2, 3, 0};
  return {ToImages(arena, x), Permuted(arena, ToImages(arena, weights), kFiltersLast),
          geometry.sliding, groups};
}

std::span<const OpDef> WindowOps() {
  static constexpr OpDef kOps[] = {
      GraphOp("onnx.conv2d", LowerConv),
      GraphOp("onnx.conv_transpose2d", LowerConvTranspose),
      GraphOp("onnx.avg_pool2d", LowerAveragePool),
      GraphOp("onnx.max_pool2d", LowerMaxPool),
  };
  return kOps;
}

}  // namespace opkiln::onnx
