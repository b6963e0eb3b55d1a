// The table's entries for softmax, the norms, attention, the pools, `resize` and the products.
#include "ops/network_ops.h"

namespace opkiln {
namespace {

template <auto kSoftmax>
Tensors LowerSoftmax(Context& ctx, const Arguments& args) {
  const auto [axis] = Unpack<int64_t>(args.attrs);
  return Results(ctx, kSoftmax(ctx, args.inputs[0], axis, args.dtype));
}

template <Normalization kKind>
Tensors LowerNorm(Context& ctx, const Arguments& args) {
  const auto [epsilon] = Unpack<double>(args.attrs);
  return Results(ctx, Normalize(ctx, kKind, args.inputs, epsilon, args.dtype));
}

Tensors LowerAttention(Context& ctx, const Arguments& args) {
  const auto [causal, scale] = Unpack<bool, std::optional<double>>(args.attrs);
  return Results(ctx, Attention(ctx, args.inputs, causal, scale, args.dtype));
}

Tensors LowerResize(Context& ctx, const Arguments& args) {
  const auto [size, method, antialias, align_corners] =
      Unpack<Dims, Interpolation, bool, bool>(args.attrs);
  Require<ValueError>(size.rank() == 2, "size is ", size, "; it must be (height, width)");
  return Results(ctx, Resize(ctx, args.inputs[0], {size[0], size[1]},
                             {method, antialias, align_corners}, args.dtype));
}

// The last attr is the flag that chooses between the two kinds.
template <PoolKind kPlain, PoolKind kFlagged>
Tensors LowerPool(Context& ctx, const Arguments& args) {
  const auto [size, stride, padding, dilation, ceil_mode, flag] =
      Unpack<Pair, std::optional<Pair>, Padding, Pair, bool, bool>(args.attrs);
  const Sliding sliding{.stride = stride.value_or(size),
                        .dilation = dilation,
                        .padding = padding,
                        .ceil_mode = ceil_mode};
  return Pool(ctx, args.inputs[0], flag ? kFlagged : kPlain, size, sliding, args.dtype);
}

// The activation, if the op has one, is its last attr.
Product ProductOf(const Arguments& args) {
  const auto activation =
      args.attrs.empty() ? Activation::kNone : std::get<0>(Unpack<Activation>(args.attrs.last(1)));
  return {args.inputs, args.dtype, activation, args.followers};
}

Sliding SlidingOf(Attrs attrs) {
  const auto [stride, padding, dilation] = Unpack<Pair, Padding, Pair>(attrs);
  return {.stride = stride, .dilation = dilation, .padding = padding};
}

Tensors LowerDepthwise(Context& ctx, const Arguments& args) {
  return Results(ctx, DepthwiseConv(ctx, ProductOf(args), SlidingOf(args.attrs)));
}

Tensors LowerConv(Context& ctx, const Arguments& args) {
  const auto [groups] = Unpack<int64_t>(args.attrs.subspan(3));
  return Results(ctx, Conv(ctx, ProductOf(args), SlidingOf(args.attrs), groups));
}

Tensors LowerConvTranspose(Context& ctx, const Arguments& args) {
  const auto [output_padding, groups] = Unpack<Pair, int64_t>(args.attrs.subspan(3));
  return Results(ctx, ConvTranspose(ctx, {args.inputs, args.dtype}, SlidingOf(args.attrs),
                                    output_padding, groups));
}

Tensors LowerLinear(Context& ctx, const Arguments& args) {
  return Results(ctx, Linear(ctx, ProductOf(args)));
}

Tensors LowerMatMul(Context& ctx, const Arguments& args) {
  return Results(ctx, MatMul(ctx, ProductOf(args)));
}

}  // namespace

std::span<const OpDef> NetworkOps() {
  using enum Kind;
  using enum PoolKind;
  static constexpr Param kSoftmax[] = {{"x", kArray}, {"axis", kAxis}, {"out", kOut}};
  static constexpr Param kMaxPool[] = {
      {"x", kArray},       {"window", kPair},    {"stride", kOptionalPair}, {"padding", kPadding},
      {"dilation", kPair}, {"ceil_mode", kFlag}, {"return_indices", kFlag}, {"out", kOut}};
  static constexpr Param kAvgPool[] = {{"x", kArray},
                                       {"window", kPair},
                                       {"stride", kOptionalPair},
                                       {"padding", kPadding},
                                       {"dilation", kPair},
                                       {"ceil_mode", kFlag},
                                       {"count_include_pad", kFlag},
                                       {"out", kOut}};
  static constexpr Param kDepthwise[] = {
      {"x", kArray},         {"weights", kArray}, {"bias", kOptionalArray},    {"stride", kPair},
      {"padding", kPadding}, {"dilation", kPair}, {"activation", kActivation}, {"out", kOut}};
  static constexpr Param kConv[] = {
      {"x", kArray},     {"weights", kArray},         {"bias", kOptionalArray},
      {"stride", kPair}, {"padding", kPadding},       {"dilation", kPair},
      {"groups", kInt},  {"activation", kActivation}, {"out", kOut}};
  static constexpr Param kLinear[] = {{"x", kArray},
                                      {"weights", kArray},
                                      {"bias", kOptionalArray},
                                      {"activation", kActivation},
                                      {"out", kOut}};
  static constexpr Param kConvTranspose[] = {
      {"x", kArray},         {"weights", kArray}, {"bias", kOptionalArray},  {"stride", kPair},
      {"padding", kPadding}, {"dilation", kPair}, {"output_padding", kPair}, {"groups", kInt},
      {"out", kOut}};
  static constexpr Param kLayerNorm[] = {{"x", kArray},
                                         {"weight", kOptionalArray},
                                         {"bias", kOptionalArray},
                                         {"eps", kReal},
                                         {"out", kOut}};
  static constexpr Param kRmsNorm[] = {
      {"x", kArray}, {"weight", kOptionalArray}, {"eps", kReal}, {"out", kOut}};
  static constexpr Param kAttention[] = {{"q", kArray},     {"k", kArray},
                                         {"v", kArray},     {"mask", kMask},
                                         {"causal", kFlag}, {"scale", kOptionalReal},
                                         {"out", kOut}};
  static constexpr Param kResize[] = {
      {"x", kArray},        {"size", kShape},         {"method", kChoice, "nearest linear cubic"},
      {"antialias", kFlag}, {"align_corners", kFlag}, {"out", kOut}};
  static constexpr Param kMatMul[] = {{"a", kArray}, {"b", kArray}, {"out", kOut}};

  static constexpr OpDef kOps[] = {
      {"softmax", kSoftmax, Promotion::kNone, LowerSoftmax<Softmax>},
      {"log_softmax", kSoftmax, Promotion::kNone, LowerSoftmax<LogSoftmax>},
      {"layer_norm", kLayerNorm, Promotion::kArithmetic, LowerNorm<Normalization::kLayer>},
      {"rms_norm", kRmsNorm, Promotion::kArithmetic, LowerNorm<Normalization::kRms>},
      {"attention", kAttention, Promotion::kArithmetic, LowerAttention},
      {"resize", kResize, Promotion::kNone, LowerResize},
      {"conv_transpose2d", kConvTranspose, Promotion::kArithmetic, LowerConvTranspose},
      {"max_pool2d", kMaxPool, Promotion::kNone, LowerPool<kMax, kMaxAndIndices>},
      {"avg_pool2d", kAvgPool, Promotion::kNone, LowerPool<kAverage, kAverageWithPad>},
      {"depthwise_conv2d", kDepthwise, Promotion::kArithmetic, LowerDepthwise},
      {"conv2d", kConv, Promotion::kArithmetic, LowerConv},
      {"linear", kLinear, Promotion::kArithmetic, LowerLinear},
      {"matmul", kMatMul, Promotion::kArithmetic, LowerMatMul},
  };
  return kOps;
}

}  // namespace opkiln
