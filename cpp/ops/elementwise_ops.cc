// The elementwise ops. Each appends instructions to a MapCode.
#include <algorithm>

#include "ops/map.h"

namespace opkiln {
namespace {

const char* Remedy(TypeSet types) {
  if (types == kFloats) return " to float16, bfloat16, float32 or float64";
  if (Holds(types, ScalarType::kComplex64))
    return " to integers, floats of up to 64 bits or complex numbers of up to 128";
  return " to an integer or floating-point type";
}

// `in` are the operands that were promoted: x, or a and b.
void RequireTypes(TypeSet types, DType dtype, std::span<const MapValue> in) {
  if (Holds(types, dtype.scalar)) return;
  if (in.size() == 1) Fail<TypeError>("x has dtype ", dtype, "; cast it", Remedy(types));
  Fail<TypeError>("a has dtype ", in[0].dtype(), " and b has dtype ", in[1].dtype(), "; cast them",
                  Remedy(types));
}

// The op that is just one function.
template <Fn kFn>
MapValue EmitFunction(MapCode& code, const MapArguments& args) {
  RequireTypes(InfoOf(kFn).types, args.dtype, args.in);
  return code.Apply(kFn, args.dtype.scalar, args.in.front(), args.in.back());
}

// Bools are ordered as the numbers 0 and 1.
ScalarType OrderedType(const MapArguments& args) {
  RequireTypes(kBoolAndReals, args.dtype, args.in);
  return args.dtype.scalar == ScalarType::kBool ? ScalarType::kUInt8 : args.dtype.scalar;
}

template <Fn kFn>
MapValue EmitExtreme(MapCode& code, const MapArguments& args) {
  return code.Cast(code.Apply(kFn, OrderedType(args), args.in[0], args.in[1]), args.dtype.scalar);
}

// `a > b` is `b < a`, which kSwapped says.
template <Fn kFn, bool kSwapped = false>
MapValue EmitComparison(MapCode& code, const MapArguments& args) {
  using enum ScalarType;
  const ScalarType type = OrderedType(args);
  const MapValue a = args.in[kSwapped ? 1 : 0];
  const MapValue b = args.in[kSwapped ? 0 : 1];
  // A Python integer that the other operand's type cannot hold has become an infinity.
  if (Holds(kIntegers, type) && (a.type == kFloat32 || b.type == kFloat32))
    return code.Apply(kFn, kFloat32, a, b);

  // A signed integer and a uint64 promote to float64, which would round them.
  const bool a_is_signed = IsSignedInteger(DTypeOf(a.type));
  const MapValue with_sign = a_is_signed ? a : b;
  if (!IsSignedInteger(DTypeOf(with_sign.type)) || (a_is_signed ? b : a).type != kUInt64)
    return code.Apply(kFn, type, a, b);
  const bool if_negative = kFn == Fn::kNotEqual || (kFn != Fn::kEqual && a_is_signed);
  const MapValue is_negative =
      code.Apply(Fn::kLess, with_sign.type, with_sign, code.Constant(with_sign.type, {0}));
  const MapValue otherwise = code.Apply(kFn, kUInt64, a, b);
  return code.Apply(Fn::kWhere, kBool, is_negative, code.Constant(kBool, {if_negative ? 1U : 0U}),
                    otherwise);
}

MapValue EmitWhere(MapCode& code, const MapArguments& args) {
  const DType condition = args.in[0].dtype();
  Require<TypeError>(Holds(kBoolAndReals, condition.scalar), "condition has dtype ", condition,
                     "; it must hold bools or real numbers");
  RequireTypes(kBoolAndReals, args.dtype, args.in.subspan(1));
  return code.Apply(Fn::kWhere, args.dtype.scalar, args.in[0], args.in[1], args.in[2]);
}

MapValue EmitAsType(MapCode& code, const MapArguments& args) {
  const auto [dtype] = Unpack<DType>(args.attrs);
  Require<TypeError>(CanCast(args.dtype, dtype), "x has dtype ", args.dtype,
                     ", which cannot be cast to ", dtype, "; asarray converts as NumPy does");
  return code.Cast(args.in[0], dtype.scalar);
}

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

// ONNX's Div truncates integers.
MapValue EmitOnnxDivide(MapCode& code, const MapArguments& args) {
  RequireTypes(kReals, args.dtype, args.in);
  return code.Apply(IsFloat(args.dtype) ? Fn::kDivide : Fn::kTruncateDivide, args.dtype.scalar,
                    args.in[0], args.in[1]);
}

// ONNX's Pow has the type of its base, whatever that of its exponent.
MapValue EmitOnnxPow(MapCode& code, const MapArguments& args) {
  RequireTypes(kReals, args.dtype, args.in);
  const DType exponent = args.in[1].dtype();
  RequireReal(exponent, "the exponent");
  DType type = exponent == args.dtype ? args.dtype : AccumulatorOf(args.dtype);
  if (IsInteger(args.dtype) && IsFloat(exponent)) type = DTypeOf(ScalarType::kFloat64);
  return code.Cast(code.Apply(Fn::kPow, type.scalar, args.in[0], args.in[1]), args.dtype.scalar);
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

std::span<const OpDef> ElementwiseOps() {
  using enum Fn;
  using enum Kind;
  using enum Promotion;
  static constexpr Param kUnary[] = {{"x", kArray}, {"out", kOut}};
  static constexpr Param kBinary[] = {{"a", kArray}, {"b", kArray}, {"out", kOut}};
  static constexpr Param kWhereParams[] = {
      {"condition", kCondition}, {"a", kArray}, {"b", kArray}, {"out", kOut}};
  static constexpr Param kAsType[] = {{"x", kArray}, {"dtype", kDType}, {"out", kOut}};
  static constexpr Param kReluParams[] = {
      {"x", kArray}, {"clip", kBound}, {"alpha", kSlopes}, {"out", kOut}};
  static constexpr Param kClipParams[] = {
      {"x", kArray}, {"min", kBound}, {"max", kBound}, {"out", kOut}};
  static constexpr Param kLine[] = {
      {"x", kArray}, {"alpha", kReal}, {"beta", kReal}, {"out", kOut}};

  constexpr auto kOp = [](const char* name, std::span<const Param> params, Promotion promotion,
                          decltype(OpDef::emit) emit) {
    return OpDef{.name = name, .params = params, .promotion = promotion, .emit = emit};
  };
  static constexpr OpDef kOps[] = {
      kOp("add", kBinary, kArithmetic, EmitFunction<kAdd>),
      kOp("subtract", kBinary, kArithmetic, EmitFunction<kSubtract>),
      kOp("multiply", kBinary, kArithmetic, EmitFunction<kMultiply>),
      kOp("divide", kBinary, kDivision, EmitFunction<kDivide>),
      kOp("maximum", kBinary, kArithmetic, EmitExtreme<kMaximum>),
      kOp("minimum", kBinary, kArithmetic, EmitExtreme<kMinimum>),
      kOp("equal", kBinary, kComparison, EmitComparison<kEqual>),
      kOp("not_equal", kBinary, kComparison, EmitComparison<kNotEqual>),
      kOp("less", kBinary, kComparison, EmitComparison<kLess>),
      kOp("less_equal", kBinary, kComparison, EmitComparison<kLessEqual>),
      kOp("greater", kBinary, kComparison, EmitComparison<kLess, true>),
      kOp("greater_equal", kBinary, kComparison, EmitComparison<kLessEqual, true>),
      kOp("sqrt", kUnary, kMath, EmitFunction<kSqrt>),
      kOp("erf", kUnary, kMath, EmitFunction<kErf>),
      kOp("where", kWhereParams, kArithmetic, EmitWhere),
      kOp("astype", kAsType, kNone, EmitAsType),
      kOp("relu", kReluParams, kArithmetic, EmitRelu),
      kOp("clip", kClipParams, kArithmetic, EmitClip),
      kOp("sigmoid", kUnary, kNone, EmitFunction<kSigmoid>),
      kOp("hard_sigmoid", kLine, kNone, EmitHardSigmoid),
      kOp("hard_swish", kUnary, kNone, EmitFunction<kHardSwish>),
      kOp("log", {}, kNone, EmitFunction<kLog>),
      kOp("onnx.divide", {}, kNone, EmitOnnxDivide),
      kOp("onnx.pow", {}, kNone, EmitOnnxPow),
      kOp("onnx.prelu", {}, kNone, EmitOnnxPRelu),
  };
  return kOps;
}

}  // namespace opkiln
