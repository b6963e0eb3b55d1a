// Scalar references for arithmetic kernels, written without the bit tricks of the vector code.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <span>
#include <type_traits>
#include <vector>

#include "arrays.h"

namespace opkiln::test {

template <typename Half>
struct HalfFormat {
  static constexpr int kFractionBits = std::is_same_v<Half, Float16> ? 10 : 7;
  static constexpr int kMinExponent = std::is_same_v<Half, Float16> ? -14 : -126;
  static constexpr int kOne = 1 << kFractionBits;  // The implicit bit.
  static constexpr int kInfinity = 0x8000 - kOne;
};

template <typename T>
Accumulator<T> Widened(T x) {
  if constexpr (kIsHalf<T>) {
    using F = HalfFormat<T>;
    const int bits = x.bits & 0x7FFF;
    if (bits > F::kInfinity) return std::numeric_limits<float>::quiet_NaN();
    const int shift = std::max(bits / F::kOne - 1, 0);
    const float magnitude = bits == F::kInfinity
                                ? std::numeric_limits<float>::infinity()
                                : std::ldexp(static_cast<float>(bits - shift * F::kOne),
                                             F::kMinExponent + shift - F::kFractionBits);
    return x.bits == bits ? magnitude : -magnitude;
  } else {
    return x;
  }
}

// Rounds to nearest, ties to even.
template <typename T>
T Narrowed(Accumulator<T> x) {
  if constexpr (kIsHalf<T>) {
    using F = HalfFormat<T>;
    if (std::isnan(x)) return {0x7FFF};
    int bits = F::kInfinity;
    if (std::isfinite(x)) {
      const int exponent = std::max(std::ilogb(x), F::kMinExponent);
      const float units = std::nearbyint(std::ldexp(std::abs(x), F::kFractionBits - exponent));
      bits = std::min(bits, (exponent - F::kMinExponent) * F::kOne + static_cast<int>(units));
    }
    return {static_cast<uint16_t>(std::signbit(x) ? bits | 0x8000 : bits)};
  } else {
    return x;
  }
}

template <typename T>
std::vector<T> NumbersIn(std::span<const std::byte> bytes) {
  std::vector<T> numbers(bytes.size() / sizeof(T));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::byte*>(numbers.data()));
  return numbers;
}

// Like RandomArray, but floats are in (-4, 4), so that every term of a sum shows in the result. T
// is the element type, or that of a complex number's parts.
template <typename T>
Array RandomNumbers(DType dtype, const Ints& shape, Layout layout, uint64_t seed) {
  Array x = RandomArray(dtype, shape, layout, seed);
  if constexpr (!std::is_integral_v<T>) {
    std::mt19937_64 random(seed);
    std::uniform_real_distribution<Accumulator<T>> uniform(-4, 4);
    for (size_t i = 0; i < x.storage.size(); i += sizeof(T)) {
      const T number = Narrowed<T>(uniform(random));
      std::memcpy(&x.storage[i], &number, sizeof(T));
    }
  }
  return x;
}

// Bit for bit, except that any NaN matches any other.
template <typename T>
testing::AssertionResult SameNumbers(const Tensor& actual, const std::vector<T>& expected) {
  const std::span<const std::byte> wanted = std::as_bytes(std::span(expected));
  if (SameBytes(BytesOf(actual), wanted)) return testing::AssertionSuccess();
  std::vector<T> found = NumbersIn<T>(BytesOf(actual));
  for (size_t i = 0; i < std::min(found.size(), expected.size()); ++i) {
    if (std::isnan(Widened(found[i])) && std::isnan(Widened(expected[i]))) found[i] = expected[i];
  }
  return SameBytes(std::as_bytes(std::span(found)), wanted);
}

}  // namespace opkiln::test
