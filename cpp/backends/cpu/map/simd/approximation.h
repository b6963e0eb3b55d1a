// What the vector forms of the mathematical functions share.
//
// Each is within 4 ulp, and a lane's result never depends on the other lanes. A function that is
// right only within some range sends the lanes outside it to libm. The polynomials are weighted
// least-squares fits on Chebyshev nodes, with the highest coefficient first.
#pragma once

#include <array>
#include <cmath>
#include <numbers>

#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE::expression {

template <typename V>
inline constexpr bool kIsSingle = sizeof(hn::TFromV<V>) == 4;

// `single` for a vector of float32, and `wide` for one of float64.
template <typename V, typename Single, typename Wide>
constexpr auto ByPrecision(Single single, Wide wide) {
  if constexpr (kIsSingle<V>) {
    return single;
  } else {
    return wide;
  }
}

template <typename V>
HWY_INLINE V All(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

template <typename V, typename Real, size_t kCount>
HWY_INLINE V Polynomial(V x, const std::array<Real, kCount>& highest_first) {
  V sum = All<V>(highest_first[0]);
  HWY_UNROLL(24)
  for (size_t k = 1; k < kCount; ++k) sum = hn::MulAdd(sum, x, All<V>(highest_first[k]));
  return sum;
}

// Calls a function of one number or of two on each lane.
template <typename Function, typename V>
HWY_NOINLINE V LaneByLane(Function function, V a, V b) {
  const hn::DFromV<V> d;
  HWY_ALIGN hn::TFromV<V> first[hn::MaxLanes(d)];
  HWY_ALIGN hn::TFromV<V> second[hn::MaxLanes(d)];
  hn::Store(a, d, first);
  hn::Store(b, d, second);
  for (size_t i = 0; i < hn::MaxLanes(d); ++i) {
    if constexpr (std::is_invocable_v<Function, hn::TFromV<V>>) {
      first[i] = static_cast<hn::TFromV<V>>(function(first[i]));
    } else {
      first[i] = static_cast<hn::TFromV<V>>(function(first[i], second[i]));
    }
  }
  return hn::Load(d, first);
}

// `quick` in the lanes where it `is_right`, and function(a) or function(a, b) in the others.
template <typename M, typename V, typename Function>
HWY_INLINE V Patched(M is_right, V quick, Function function, V a, V b) {
  if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), is_right))) return quick;
  return hn::IfThenElse(is_right, quick, LaneByLane(function, a, b));
}
template <typename M, typename V, typename Function>
HWY_INLINE V Patched(M is_right, V quick, Function function, V x) {
  return Patched(is_right, quick, function, x, x);
}

// Adding this rounds a small number to an integer, which the sum's low bits then hold.
template <typename V>
HWY_INLINE V Rounder() {
  return All<V>(ByPrecision<V>(0x1.8p23, 0x1.8p52));
}

template <typename V>
HWY_INLINE auto BitsOf(V x) {
  return hn::BitCast(hn::RebindToSigned<hn::DFromV<V>>(), x);
}

// 2^n, from `n + Rounder()`. It must be a normal number.
template <typename V>
HWY_INLINE V PowerOfTwo(V rounded) {
  const auto field = hn::ShiftLeft<hwy::MantissaBits<hn::TFromV<V>>()>(BitsOf(rounded));
  return hn::BitCast(hn::DFromV<V>(), field + BitsOf(All<V>(1)));
}

// -0 where the integer in `n + Rounder()` is odd, and +0 where it is even.
template <typename V>
HWY_INLINE V SignIfOdd(V rounded) {
  return hn::BitCast(hn::DFromV<V>(),
                     hn::ShiftLeft<8 * sizeof(hn::TFromV<V>) - 1>(BitsOf(rounded)));
}

}  // namespace opkiln::HWY_NAMESPACE::expression
HWY_AFTER_NAMESPACE();
