// Lists of the element types that kernels are instantiated for.
#pragma once

#include <bit>
#include <complex>
#include <cstddef>
#include <type_traits>

#include "core/dtype.h"

namespace opkiln {

// A set of scalar types, one bit each.
using TypeSet = uint32_t;
template <typename... Scalars>
constexpr TypeSet SetOf(Scalars... scalars) {
  return ((TypeSet{1} << static_cast<int>(scalars)) | ...);
}

constexpr bool Holds(TypeSet types, ScalarType scalar) { return (types & SetOf(scalar)) != 0; }

// The types from `first` to `last`, in the order of ScalarType.
constexpr TypeSet SetFrom(ScalarType first, ScalarType last) {
  return (SetOf(last) << 1) - SetOf(first);
}
inline constexpr TypeSet kIntegers = SetFrom(ScalarType::kInt8, ScalarType::kUInt64);
inline constexpr TypeSet kFloats = SetFrom(ScalarType::kFloat16, ScalarType::kFloat64);
inline constexpr TypeSet kReals = kIntegers | kFloats;
inline constexpr TypeSet kWideFloats = SetFrom(ScalarType::kFloat32, ScalarType::kFloat64);
inline constexpr TypeSet kSignedReals = SetFrom(ScalarType::kInt8, ScalarType::kInt64) | kFloats;
inline constexpr TypeSet kNumbers = kReals | SetOf(ScalarType::kComplex64, ScalarType::kComplex128);
inline constexpr TypeSet kBoolAndReals = SetOf(ScalarType::kBool) | kReals;
inline constexpr TypeSet kAllTypes = SetOf(ScalarType::kBool) | kNumbers;

// The dtypes that a functor instantiated for T serves. std::byte serves all of them.
template <typename T>
constexpr TypeSet TypesServedBy() {
  using enum ScalarType;
  if (std::is_same_v<T, bool>) return SetOf(kBool);
  if (std::is_same_v<T, int8_t>) return SetOf(kInt8);
  if (std::is_same_v<T, int16_t>) return SetOf(kInt16);
  if (std::is_same_v<T, int32_t>) return SetOf(kInt32);
  if (std::is_same_v<T, int64_t>) return SetOf(kInt64);
  if (std::is_same_v<T, uint8_t>) return SetOf(kUInt8);
  if (std::is_same_v<T, uint16_t>) return SetOf(kUInt16);
  if (std::is_same_v<T, uint32_t>) return SetOf(kUInt32);
  if (std::is_same_v<T, uint64_t>) return SetOf(kUInt64);
  if (std::is_same_v<T, Float16>) return SetOf(kFloat16);
  if (std::is_same_v<T, BFloat16>) return SetOf(kBFloat16);
  if (std::is_same_v<T, float>) return SetOf(kFloat32);
  if (std::is_same_v<T, double>) return SetOf(kFloat64);
  if (std::is_same_v<T, std::complex<float>>) return SetOf(kComplex64);
  if (std::is_same_v<T, std::complex<double>>) return SetOf(kComplex128);
  return ~TypeSet{0};
}

template <typename T>
inline constexpr auto kScalarTypeOf = static_cast<ScalarType>(std::countr_zero(TypesServedBy<T>()));

template <typename... Ts>
struct Types {};

template <typename... As, typename... Bs>
constexpr Types<As..., Bs...> operator+(Types<As...>, Types<Bs...>) {
  return {};
}

inline constexpr Types<std::byte> kAnyType;
inline constexpr Types<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>
    kIntegerTypes;
inline constexpr Types<Float16, BFloat16, float, double> kFloatTypes;
inline constexpr Types<float, double> kWideFloatTypes;
inline constexpr auto kRealTypes = kIntegerTypes + kFloatTypes;
inline constexpr Types<std::complex<float>, std::complex<double>> kComplexTypes;

}  // namespace opkiln
