// What the files of elementwise ops share. Each op appends instructions to a MapCode.
#pragma once

#include "ops/map.h"

namespace opkiln {

inline constexpr Param kUnary[] = {{"x", Kind::kArray}, {"out", Kind::kOut}};
inline constexpr Param kBinary[] = {{"a", Kind::kArray}, {"b", Kind::kArray}, {"out", Kind::kOut}};

constexpr OpDef MapOp(const char* name, std::span<const Param> params, Promotion promotion,
                      decltype(OpDef::emit) emit) {
  return {.name = name, .params = params, .promotion = promotion, .emit = emit};
}

// `in` are the operands that were promoted to `dtype`: x, or a and b.
void RequireTypes(TypeSet types, DType dtype, std::span<const MapValue> in);

// The types that MapCode::Apply takes for a function.
constexpr TypeSet TypesOf(Fn fn) {
  const TypeSet types = InfoOf(fn).types;
  return Holds(types, ScalarType::kFloat32) ? types | kFloats : types;
}

// The op that is just one function.
template <Fn kFn>
MapValue EmitFunction(MapCode& code, const MapArguments& args) {
  RequireTypes(TypesOf(kFn), args.dtype, args.in);
  return code.Apply(kFn, args.dtype.scalar, args.in.front(), args.in.back());
}

// Bools are ordered as the numbers 0 and 1.
inline ScalarType OrderedType(const MapArguments& args) {
  RequireTypes(kBoolAndReals, args.dtype, args.in);
  return args.dtype.scalar == ScalarType::kBool ? ScalarType::kUInt8 : args.dtype.scalar;
}

// A function that gives bools for bools.
template <Fn kFn>
MapValue EmitOnBoolsToo(MapCode& code, const MapArguments& args) {
  RequireTypes(TypesOf(kFn) | SetOf(ScalarType::kBool), args.dtype, args.in);
  return code.Cast(code.Apply(kFn, OrderedType(args), args.in[0], args.in[1]), args.dtype.scalar);
}

}  // namespace opkiln
