// Activations, and `clip`.
#include <algorithm>

#include "ops/elementwise.h"

namespace opkiln {
namespace {

MapValue EmitClip(MapCode& code, const MapArguments& args) {
  const MapValue low = args.in[1];
  const MapValue high = args.in[2];
  RequireReal(args.dtype, low.is_absent() && high.is_absent() ? "x" : "x with its bounds");
  const ScalarType type = args.dtype.scalar;
  if ((low.is_absent() || code.IsKnownNumber(low)) &&
      (high.is_absent() || code.IsKnownNumber(high))) {
    const MapValue least = low.is_absent() ? code.Constant(type, Lowest(args.dtype)) : low;
    const MapValue most = high.is_absent() ? code.Constant(type, Highest(args.dtype)) : high;
    return code.Apply(Fn::kClip, type, args.in[0], least, most);
  }
  const MapValue raised =
      low.is_absent() ? args.in[0] : code.Apply(Fn::kMaximum, type, args.in[0], low);
  return high.is_absent() ? raised : code.Apply(Fn::kMinimum, type, raised, high);
}

MapValue SlopesOf(MapCode& code, std::span<const double> slopes, DType dtype) {
  if (slopes.size() == 1) return code.Factor(slopes[0], dtype);
  const DType wide = AccumulatorOf(dtype);
  Context& ctx = code.ctx();
  const int64_t shape[] = {std::ssize(slopes)};
  const Tensor literal = ctx.Literal(wide, shape, [&](std::byte* items) {
    if (wide.bytes == 8) {
      std::ranges::copy(slopes, reinterpret_cast<double*>(items));
    } else {
      std::ranges::copy(slopes, reinterpret_cast<float*>(items));
    }
  });
  return code.Input(Results(ctx, literal)[0], wide);
}

MapValue EmitRelu(MapCode& code, const MapArguments& args) {
  const auto [slopes] = Unpack<std::span<const double>>(args.attrs);
  const MapValue x = args.in[0];
  const MapValue clip = args.in[1];
  RequireReal(args.dtype, clip.is_absent() ? "x" : "x with its bounds");
  if (clip.source != nullptr) {
    Require<ValueError>(clip.source->rank() == 0, "clip has shape ", clip.source->shape,
                        "; it must be one value");
  }
  const Dims shape = args.first_shape;
  Require<ValueError>(
      slopes.size() == 1 || (shape.rank() > 0 && std::ssize(slopes) == shape.back()), "alpha has ",
      slopes.size(), " values but x has shape ", shape,
      "; it must have one, or one per index of the last axis");
  const auto leak = std::ranges::find_if(slopes, [](double slope) { return slope != 0; });
  if (leak != slopes.end()) {
    Require<TypeError>(Holds(kFloats, x.type), "x has dtype ", x.dtype(),
                       ", which cannot take an alpha of ", *leak,
                       "; cast it to a floating-point type");
  }

  const ScalarType type = args.dtype.scalar;
  const bool clips_apart = !clip.is_absent() && !code.IsKnownNumber(clip);
  const DType bound = leak == slopes.end() ? args.dtype : AccumulatorOf(args.dtype);
  const MapValue high = clip.is_absent() || clips_apart
                            ? code.Constant(bound.scalar, Highest(bound))
                            : code.Cast(clip, type);
  const MapValue y = leak == slopes.end() ? code.Apply(Fn::kRelu, type, x, high)
                                          : code.Apply(Fn::kLeakyRelu, type, x,
                                                       SlopesOf(code, slopes, args.dtype), high);
  return clips_apart ? code.Apply(Fn::kMinimum, type, y, clip) : y;
}

MapValue EmitHardSigmoid(MapCode& code, const MapArguments& args) {
  const auto [alpha, beta] = Unpack<double, double>(args.attrs);
  RequireFloat(args.dtype, "x");
  const MapValue slope = code.Factor(alpha, args.dtype);
  const MapValue offset = code.Factor(beta, args.dtype);
  return code.Apply(Fn::kHardSigmoid, args.dtype.scalar, args.in[0], slope, offset);
}

MapValue EmitGelu(MapCode& code, const MapArguments& args) {
  const auto [by_tanh] = Unpack<bool>(args.attrs);
  return by_tanh ? EmitFunction<Fn::kGeluTanh>(code, args) : EmitFunction<Fn::kGelu>(code, args);
}

template <Fn kRough, Fn kForDouble>
MapValue EmitRough(MapCode& code, const MapArguments& args) {
  if (args.dtype.scalar == ScalarType::kFloat64) return EmitFunction<kForDouble>(code, args);
  return EmitFunction<kRough>(code, args);
}

MapValue EmitOnnxPRelu(MapCode& code, const MapArguments& args) {
  RequireTypes(kReals, args.dtype, args.in);
  const ScalarType type = args.dtype.scalar;
  const MapValue x = args.in[0];
  if (IsFloat(args.dtype)) {
    const DType wide = AccumulatorOf(args.dtype);
    return code.Apply(Fn::kLeakyRelu, type, x, args.in[1],
                      code.Constant(wide.scalar, Highest(wide)));
  }
  const MapValue is_negative = code.Apply(Fn::kLess, type, x, code.Constant(type, {0}));
  return code.Apply(Fn::kWhere, type, is_negative, code.Apply(Fn::kMultiply, type, x, args.in[1]),
                    x);
}

}  // namespace

std::span<const OpDef> ActivationOps() {
  using enum Fn;
  using enum Kind;
  using enum Promotion;
  static constexpr Param kReluParams[] = {
      {"x", kArray}, {"clip", kBound}, {"alpha", kSlopes}, {"out", kOut}};
  static constexpr Param kClipParams[] = {
      {"x", kArray}, {"min", kBound}, {"max", kBound}, {"out", kOut}};
  static constexpr Param kLine[] = {
      {"x", kArray}, {"alpha", kReal}, {"beta", kReal}, {"out", kOut}};
  static constexpr Param kGeluParams[] = {
      {"x", kArray}, {"approximate", kChoice, "none tanh"}, {"out", kOut}};
  static constexpr OpDef kOps[] = {
      MapOp("relu", kReluParams, kArithmetic, EmitRelu),
      MapOp("clip", kClipParams, kArithmetic, EmitClip),
      MapOp("sigmoid", kUnary, kNone, EmitFunction<kSigmoid>),
      MapOp("hard_sigmoid", kLine, kNone, EmitHardSigmoid),
      MapOp("hard_swish", kUnary, kNone, EmitFunction<kHardSwish>),
      MapOp("gelu", kGeluParams, kMath, EmitGelu),
      MapOp("silu", kUnary, kMath, EmitFunction<kSilu>),
      MapOp("softplus", kUnary, kMath, EmitFunction<kSoftplus>),
      MapOp("onnx.gelu", {}, kNone, EmitRough<kRoughGelu, kGelu>),
      MapOp("onnx.silu", {}, kNone, EmitRough<kRoughSilu, kSilu>),
      MapOp("onnx.prelu", {}, kNone, EmitOnnxPRelu),
  };
  return kOps;
}

}  // namespace opkiln
