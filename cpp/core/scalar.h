#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "core/dtype.h"

namespace opkiln {

static_assert(std::endian::native == std::endian::little);

// One integer or real float, as the bytes of a dtype that its holder knows.
struct Scalar {
  uint64_t bits;

  template <typename T>
  T As() const {
    T value;
    std::memcpy(&value, &bits, sizeof(T));
    return value;
  }
};

constexpr uint64_t SignBit(DType dtype) { return uint64_t{1} << (8 * dtype.bytes - 1); }

constexpr bool IsSignedInteger(DType t) {
  return t.scalar >= ScalarType::kInt8 && t.scalar <= ScalarType::kInt64;
}

// For floats, these are the infinities.
constexpr Scalar Highest(DType dtype) {
  switch (dtype.scalar) {
    case ScalarType::kFloat16:
      return {0x7C00};
    case ScalarType::kBFloat16:
      return {0x7F80};
    case ScalarType::kFloat32:
      return {0x7F800000};
    case ScalarType::kFloat64:
      return {0x7FF0000000000000};
    default:
      return {(SignBit(dtype) - 1) | (IsSignedInteger(dtype) ? 0 : SignBit(dtype))};
  }
}
constexpr Scalar Lowest(DType dtype) {
  if (IsFloat(dtype)) return {Highest(dtype).bits | SignBit(dtype)};
  return {IsSignedInteger(dtype) ? SignBit(dtype) : 0};
}

constexpr bool IsNaN(Scalar value, DType dtype) {
  return IsFloat(dtype) && (value.bits & ~SignBit(dtype)) > Highest(dtype).bits;
}

}  // namespace opkiln
