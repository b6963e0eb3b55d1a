// Comparisons, logic on bools and on bits, and `where`.
#include "ops/elementwise.h"

namespace opkiln {
namespace {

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

// An integer is never NaN, and so never infinite.
template <Fn kFn>
MapValue EmitAgainstItself(MapCode& code, const MapArguments& args) {
  return code.Apply(kFn, OrderedType(args), args.in[0], args.in[0]);
}

template <Fn kFn, Fn kForIntegers>
MapValue EmitAgainstInfinity(MapCode& code, const MapArguments& args) {
  if (!IsFloat(args.dtype)) return EmitAgainstItself<kForIntegers>(code, args);
  const ScalarType type = args.dtype.scalar;
  return code.Apply(kFn, type, code.Apply(Fn::kAbs, type, args.in[0]),
                    code.Constant(type, Highest(args.dtype)));
}

// Whether an operand is not zero.
MapValue TruthOf(MapCode& code, const MapArguments& args, size_t operand) {
  RequireTypes(kBoolAndReals, args.in[operand].dtype(), args.in);
  return code.Cast(args.in[operand], ScalarType::kBool);
}

template <Fn kFn>
MapValue EmitLogical(MapCode& code, const MapArguments& args) {
  const MapValue a = TruthOf(code, args, 0);
  const MapValue b = TruthOf(code, args, 1);
  return code.Cast(code.Apply(kFn, ScalarType::kUInt8, a, b), ScalarType::kBool);
}

MapValue EmitLogicalNot(MapCode& code, const MapArguments& args) {
  const ScalarType type = OrderedType(args);
  return code.Apply(Fn::kEqual, type, args.in[0], code.Constant(type, {0}));
}

MapValue EmitInvert(MapCode& code, const MapArguments& args) {
  const ScalarType type = args.dtype.scalar;
  if (type == ScalarType::kBool) return EmitLogicalNot(code, args);
  RequireTypes(kIntegers, args.dtype, args.in);
  return code.Apply(Fn::kBitwiseXor, type, args.in[0], code.SmallNumber(type, -1));
}

}  // namespace

std::span<const OpDef> LogicOps() {
  using enum Fn;
  using enum Kind;
  using enum Promotion;
  static constexpr Param kWhereParams[] = {
      {"condition", kCondition}, {"a", kArray}, {"b", kArray}, {"out", kOut}};
  static constexpr OpDef kOps[] = {
      MapOp("equal", kBinary, kComparison, EmitComparison<kEqual>),
      MapOp("not_equal", kBinary, kComparison, EmitComparison<kNotEqual>),
      MapOp("less", kBinary, kComparison, EmitComparison<kLess>),
      MapOp("less_equal", kBinary, kComparison, EmitComparison<kLessEqual>),
      MapOp("greater", kBinary, kComparison, EmitComparison<kLess, true>),
      MapOp("greater_equal", kBinary, kComparison, EmitComparison<kLessEqual, true>),
      MapOp("isnan", kUnary, kNone, EmitAgainstItself<kNotEqual>),
      MapOp("isinf", kUnary, kNone, EmitAgainstInfinity<kEqual, kNotEqual>),
      MapOp("isfinite", kUnary, kNone, EmitAgainstInfinity<kLess, kEqual>),
      MapOp("logical_and", kBinary, kLogical, EmitLogical<kBitwiseAnd>),
      MapOp("logical_or", kBinary, kLogical, EmitLogical<kBitwiseOr>),
      MapOp("logical_xor", kBinary, kLogical, EmitLogical<kBitwiseXor>),
      MapOp("logical_not", kUnary, kNone, EmitLogicalNot),
      MapOp("bitwise_and", kBinary, kArithmetic, EmitOnBoolsToo<kBitwiseAnd>),
      MapOp("bitwise_or", kBinary, kArithmetic, EmitOnBoolsToo<kBitwiseOr>),
      MapOp("bitwise_xor", kBinary, kArithmetic, EmitOnBoolsToo<kBitwiseXor>),
      MapOp("bitwise_invert", kUnary, kNone, EmitInvert),
      MapOp("where", kWhereParams, kArithmetic, EmitWhere),
  };
  return kOps;
}

}  // namespace opkiln
