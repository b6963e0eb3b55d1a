// The arithmetic that is more than one instruction.
#pragma once

#include "backends/cpu/map/simd/exponential.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE::expression {

template <typename T>
T TruncatedQuotient(T a, T b) {
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return static_cast<T>(0 - static_cast<uint64_t>(a));  // The lowest value wraps.
  }
  return static_cast<T>(a / b);
}

// With the sign of a.
template <typename T>
T TruncatedRemainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1)) ? 0 : static_cast<T>(a % b);
  }
}

template <typename T>
bool SignsDiffer(T rest, T b) {
  return rest != 0 && (rest > 0) != (b > 0);
}

// With the sign of b.
template <typename T>
T FlooredRemainder(T a, T b) {
  const T rest = TruncatedRemainder(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (rest == 0) return std::copysign(T{0}, b);
  }
  return SignsDiffer(rest, b) ? static_cast<T>(rest + b) : rest;
}

// A float's quotient comes from its remainder, so that the two agree: 1 // 0.1 is 9.
template <typename T>
T FlooredQuotient(T a, T b) {
  const T rest = TruncatedRemainder(a, b);
  const T step = SignsDiffer(rest, b) ? 1 : 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (b == 0) return a / b;
    const T near = (a - rest) / b - step;
    if (near == 0) return std::copysign(T{0}, a / b);
    return std::floor(near) + (near - std::floor(near) > T{0.5} ? 1 : 0);
  } else {
    return static_cast<T>(TruncatedQuotient(a, b) - step);
  }
}

template <typename T>
T IntegerPower(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  uint64_t power = 1;
  uint64_t square = static_cast<std::make_unsigned_t<T>>(base);
  for (uint64_t bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0;
       bits >>= 1, square *= square) {
    if ((bits & 1) != 0) power *= square;
  }
  return static_cast<T>(power);
}

template <typename V>
HWY_INLINE V PowerOf(V base, V exponent) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return FloatPower(base, exponent);
  } else {
    if (hn::AllTrue(hn::DFromV<V>(), exponent == All<V>(2))) return hn::Mul(base, base);
    return LaneByLane(IntegerPower<hn::TFromV<V>>, base, exponent);
  }
}

template <typename V>
HWY_INLINE V Negated(V x) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::Neg(x);
  } else {
    return All<V>(0) - x;
  }
}

template <typename V>
HWY_INLINE V SignOf(V x) {
  const V zero = All<V>(0);
  const V one = All<V>(1);
  return UnlessNaN(x, hn::IfThenElseZero(x > zero, one) - hn::IfThenElseZero(x < zero, one));
}

// A count that is negative, or not less than the width, shifts every bit out.
template <typename V>
HWY_INLINE auto IsShiftCount(V count) {
  const V high_bits = hn::AndNot(All<V>(8 * sizeof(hn::TFromV<V>) - 1), count);
  return high_bits == All<V>(0);
}

template <typename V>
HWY_INLINE V ShiftedLeft(V x, V count) {
  const auto is_count = IsShiftCount(count);
  return hn::IfThenElseZero(is_count, hn::Shl(x, hn::IfThenElseZero(is_count, count)));
}

template <typename V>
HWY_INLINE V ShiftedRight(V x, V count) {
  const auto is_count = IsShiftCount(count);
  const V shifted =
      hn::Shr(x, hn::IfThenElse(is_count, count, All<V>(8 * sizeof(hn::TFromV<V>) - 1)));
  return hwy::IsSigned<hn::TFromV<V>>() ? shifted : hn::IfThenElseZero(is_count, shifted);
}

// The real part of each number is in an even lane.
template <typename V>
HWY_INLINE V ComplexProduct(V a, V b) {
  const V straight = hn::Mul(a, hn::DupEven(b));
  const V crossed = hn::Mul(hn::Reverse2(hn::DFromV<V>(), a), hn::DupOdd(b));
  return hn::OddEven(hn::Add(straight, crossed), hn::Sub(straight, crossed));
}

}  // namespace opkiln::HWY_NAMESPACE::expression
HWY_AFTER_NAMESPACE();
