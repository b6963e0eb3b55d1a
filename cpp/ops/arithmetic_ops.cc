// Arithmetic, the mathematical functions and casts.
#include <cmath>

#include "ops/elementwise.h"

namespace opkiln {
namespace {

// NumPy has no loop for bools in these, and takes them as int8.
ScalarType NumericType(const MapArguments& args, TypeSet types) {
  if (args.dtype.scalar == ScalarType::kBool) return ScalarType::kInt8;
  RequireTypes(types, args.dtype, args.in);
  return args.dtype.scalar;
}

template <Fn kFn>
MapValue EmitNumeric(MapCode& code, const MapArguments& args) {
  return code.Apply(kFn, NumericType(args, TypesOf(kFn)), args.in.front(), args.in.back());
}

// As in NumPy, bools add as `or` and multiply as `and`.
template <Fn kFn, Fn kForBools>
MapValue EmitRingOp(MapCode& code, const MapArguments& args) {
  if (args.dtype.scalar == ScalarType::kBool) return EmitOnBoolsToo<kForBools>(code, args);
  return EmitFunction<kFn>(code, args);
}

// Multiplying by the reciprocal of a power of two gives the same bits, three times as fast.
MapValue EmitDivide(MapCode& code, const MapArguments& args) {
  const std::optional<double> divisor = code.KnownFloat(args.in[1]);
  int exponent = 0;
  if (!divisor || args.in[1].type != args.dtype.scalar || std::frexp(*divisor, &exponent) != 0.5 ||
      std::abs(exponent) > 64)
    return EmitFunction<Fn::kDivide>(code, args);
  return code.Apply(Fn::kMultiply, args.dtype.scalar, args.in[0],
                    code.Factor(1 / *divisor, args.dtype));
}

MapValue EmitAbs(MapCode& code, const MapArguments& args) {
  RequireTypes(kBoolAndReals, args.dtype, args.in);
  const ScalarType type = args.dtype.scalar;
  return Holds(kSignedReals, type) ? code.Apply(Fn::kAbs, type, args.in[0]) : args.in[0];
}

MapValue EmitReciprocal(MapCode& code, const MapArguments& args) {
  const ScalarType type = NumericType(args, kReals);
  const ScalarType wide = AccumulatorOf(DTypeOf(type)).scalar;
  const Fn divide = Holds(kFloats, type) ? Fn::kDivide : Fn::kTruncateDivide;
  return code.Cast(code.Apply(divide, wide, code.SmallNumber(wide, 1), args.in[0]), type);
}

MapValue EmitRsqrt(MapCode& code, const MapArguments& args) {
  RequireTypes(kFloats, args.dtype, args.in);
  const ScalarType wide = AccumulatorOf(args.dtype).scalar;
  const MapValue root = code.Apply(Fn::kSqrt, wide, args.in[0]);
  return code.Cast(code.Apply(Fn::kDivide, wide, code.SmallNumber(wide, 1), root),
                   args.dtype.scalar);
}

// Bools and integers are whole already.
template <Fn kFn>
MapValue EmitWhole(MapCode& code, const MapArguments& args) {
  RequireTypes(kBoolAndReals, args.dtype, args.in);
  return IsFloat(args.dtype) ? code.Apply(kFn, args.dtype.scalar, args.in[0]) : args.in[0];
}

// As NumPy does, it scales by a power of ten, rounds, and scales back.
MapValue EmitRound(MapCode& code, const MapArguments& args) {
  const auto [decimals] = Unpack<int64_t>(args.attrs);
  if (decimals == 0 || (decimals > 0 && !IsFloat(args.dtype)))
    return EmitWhole<Fn::kRound>(code, args);
  RequireTypes(kReals, args.dtype, args.in);
  const DType wide =
      IsFloat(args.dtype) ? AccumulatorOf(args.dtype) : DTypeOf(ScalarType::kFloat64);
  const int64_t most = wide.bytes == 8 ? 308 : 38;
  Require<ValueError>(decimals >= -most && decimals <= most, "decimals is ", decimals,
                      "; for dtype ", args.dtype, " it must be from ", -most, " to ", most);
  const MapValue scale = code.Factor(std::pow(10.0, std::abs(decimals)), wide);
  const MapValue scaled =
      code.Apply(decimals > 0 ? Fn::kMultiply : Fn::kDivide, wide.scalar, args.in[0], scale);
  const MapValue whole = code.Apply(Fn::kRound, wide.scalar, scaled);
  return code.Cast(
      code.Apply(decimals > 0 ? Fn::kDivide : Fn::kMultiply, wide.scalar, whole, scale),
      args.dtype.scalar);
}

MapValue EmitAsType(MapCode& code, const MapArguments& args) {
  const auto [dtype] = Unpack<DType>(args.attrs);
  Require<TypeError>(CanCast(args.dtype, dtype), "x has dtype ", args.dtype,
                     ", which cannot be cast to ", dtype, "; asarray converts as NumPy does");
  return code.Cast(args.in[0], dtype.scalar);
}

// ONNX's Div truncates integers.
MapValue EmitOnnxDivide(MapCode& code, const MapArguments& args) {
  RequireTypes(kReals, args.dtype, args.in);
  return IsFloat(args.dtype) ? EmitDivide(code, args)
                             : EmitFunction<Fn::kTruncateDivide>(code, args);
}

// ONNX's Pow has the type of its base, whatever that of its exponent.
MapValue EmitOnnxPow(MapCode& code, const MapArguments& args) {
  RequireTypes(kReals, args.dtype, args.in);
  const DType exponent = args.in[1].dtype();
  RequireReal(exponent, "the exponent");
  DType type = exponent == args.dtype ? args.dtype : AccumulatorOf(args.dtype);
  if (IsInteger(args.dtype) && IsFloat(exponent)) type = DTypeOf(ScalarType::kFloat64);
  const std::optional<double> known = code.KnownFloat(args.in[1]);
  if (IsFloat(args.dtype) && (known == 2 || known == 3)) {
    const ScalarType wide = AccumulatorOf(args.dtype).scalar;
    const MapValue square = code.Apply(Fn::kMultiply, wide, args.in[0], args.in[0]);
    return code.Cast(known == 2 ? square : code.Apply(Fn::kMultiply, wide, square, args.in[0]),
                     args.dtype.scalar);
  }
  return code.Cast(code.Apply(Fn::kPow, type.scalar, args.in[0], args.in[1]), args.dtype.scalar);
}

}  // namespace

std::span<const OpDef> ArithmeticOps() {
  using enum Fn;
  using enum Kind;
  using enum Promotion;
  static constexpr Param kAsType[] = {{"x", kArray}, {"dtype", kDType}, {"out", kOut}};
  static constexpr Param kRoundParams[] = {{"x", kArray}, {"decimals", kInt}, {"out", kOut}};
  static constexpr OpDef kOps[] = {
      MapOp("add", kBinary, kArithmetic, EmitRingOp<kAdd, kMaximum>),
      MapOp("subtract", kBinary, kArithmetic, EmitFunction<kSubtract>),
      MapOp("multiply", kBinary, kArithmetic, EmitRingOp<kMultiply, kMinimum>),
      MapOp("divide", kBinary, kDivision, EmitDivide),
      MapOp("floor_divide", kBinary, kArithmetic, EmitNumeric<kFloorDivide>),
      MapOp("remainder", kBinary, kArithmetic, EmitNumeric<kRemainder>),
      MapOp("fmod", kBinary, kArithmetic, EmitNumeric<kFmod>),
      MapOp("pow", kBinary, kArithmetic, EmitNumeric<kPow>),
      MapOp("bitwise_left_shift", kBinary, kArithmetic, EmitNumeric<kLeftShift>),
      MapOp("bitwise_right_shift", kBinary, kArithmetic, EmitNumeric<kRightShift>),
      MapOp("maximum", kBinary, kArithmetic, EmitOnBoolsToo<kMaximum>),
      MapOp("minimum", kBinary, kArithmetic, EmitOnBoolsToo<kMinimum>),
      MapOp("atan2", kBinary, kMath, EmitFunction<kAtan2>),
      MapOp("abs", kUnary, kNone, EmitAbs),
      MapOp("negative", kUnary, kNone, EmitFunction<kNegative>),
      MapOp("sign", kUnary, kNone, EmitFunction<kSign>),
      MapOp("square", kUnary, kNone, EmitNumeric<kMultiply>),
      MapOp("reciprocal", kUnary, kNone, EmitReciprocal),
      MapOp("rsqrt", kUnary, kMath, EmitRsqrt),
      MapOp("floor", kUnary, kNone, EmitWhole<kFloor>),
      MapOp("ceil", kUnary, kNone, EmitWhole<kCeil>),
      MapOp("trunc", kUnary, kNone, EmitWhole<kTrunc>),
      MapOp("round", kRoundParams, kNone, EmitRound),
      MapOp("sqrt", kUnary, kMath, EmitFunction<kSqrt>),
      MapOp("erf", kUnary, kMath, EmitFunction<kErf>),
      MapOp("exp", kUnary, kMath, EmitFunction<kExp>),
      MapOp("expm1", kUnary, kMath, EmitFunction<kExpm1>),
      MapOp("log", kUnary, kMath, EmitFunction<kLog>),
      MapOp("log1p", kUnary, kMath, EmitFunction<kLog1p>),
      MapOp("log2", kUnary, kMath, EmitFunction<kLog2>),
      MapOp("log10", kUnary, kMath, EmitFunction<kLog10>),
      MapOp("sin", kUnary, kMath, EmitFunction<kSin>),
      MapOp("cos", kUnary, kMath, EmitFunction<kCos>),
      MapOp("tan", kUnary, kMath, EmitFunction<kTan>),
      MapOp("asin", kUnary, kMath, EmitFunction<kAsin>),
      MapOp("acos", kUnary, kMath, EmitFunction<kAcos>),
      MapOp("atan", kUnary, kMath, EmitFunction<kAtan>),
      MapOp("sinh", kUnary, kMath, EmitFunction<kSinh>),
      MapOp("cosh", kUnary, kMath, EmitFunction<kCosh>),
      MapOp("tanh", kUnary, kMath, EmitFunction<kTanh>),
      MapOp("asinh", kUnary, kMath, EmitFunction<kAsinh>),
      MapOp("acosh", kUnary, kMath, EmitFunction<kAcosh>),
      MapOp("atanh", kUnary, kMath, EmitFunction<kAtanh>),
      MapOp("astype", kAsType, kNone, EmitAsType),
      MapOp("onnx.divide", {}, kNone, EmitOnnxDivide),
      MapOp("onnx.pow", {}, kNone, EmitOnnxPow),
  };
  return kOps;
}

}  // namespace opkiln
