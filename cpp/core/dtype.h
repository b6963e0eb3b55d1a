#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "core/errors.h"

namespace opkiln {

// The element types that kernels can compute with, in native byte order. Everything else is
// kOpaque: it can be moved, and the host can convert it.
enum class ScalarType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kOpaque,
};
inline constexpr int kScalarTypeCount = static_cast<int>(ScalarType::kOpaque) + 1;

struct DType {
  ScalarType scalar;
  int32_t bytes;
  const void* opaque;  // For kOpaque, the bindings' description of the type; otherwise null.

  friend bool operator==(const DType&, const DType&) = default;
};

inline constexpr int32_t kScalarBytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16, 0};

constexpr DType DTypeOf(ScalarType scalar) {
  return {scalar, kScalarBytes[static_cast<int>(scalar)], nullptr};
}

constexpr bool IsInteger(DType t) {
  return t.scalar >= ScalarType::kInt8 && t.scalar <= ScalarType::kUInt64;
}
constexpr bool IsFloat(DType t) {
  return t.scalar >= ScalarType::kFloat16 && t.scalar <= ScalarType::kFloat64;
}
constexpr bool IsHalf(DType t) { return IsFloat(t) && t.bytes == 2; }
constexpr bool IsComplex(DType t) {
  return t.scalar == ScalarType::kComplex64 || t.scalar == ScalarType::kComplex128;
}
constexpr bool IsNumber(DType t) { return IsInteger(t) || IsFloat(t) || IsComplex(t); }

// Storage for the half types. Arithmetic on them happens in float.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <typename T>
using Accumulator = std::conditional_t<kIsHalf<T>, float, T>;

constexpr DType AccumulatorOf(DType t) { return IsHalf(t) ? DTypeOf(ScalarType::kFloat32) : t; }

// Prints NumPy's name for the type. The bindings supply the names of opaque types.
std::ostream& operator<<(std::ostream& out, DType dtype);
void SetOpaqueTypeNamer(std::string (*namer)(const void* opaque));

// `name` is the argument that has the dtype.
inline void RequireFloat(DType dtype, const char* name) {
  Require<TypeError>(IsFloat(dtype), name, " has dtype ", dtype,
                     "; cast it to float16, bfloat16, float32 or float64");
}
inline void RequireReal(DType dtype, const char* name) {
  Require<TypeError>(IsInteger(dtype) || IsFloat(dtype), name, " has dtype ", dtype,
                     "; cast it to an integer or floating-point type");
}

}  // namespace opkiln
