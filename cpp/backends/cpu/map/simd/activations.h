// The error function, and the smooth activations.
#pragma once

#include "backends/cpu/map/simd/exponential.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE::expression {

template <typename V>
HWY_INLINE V ErfOf(V x) {
  if constexpr (!kIsSingle<V>) {
    return LaneByLane([](double value) { return std::erf(value); }, x, x);
  } else {
    // Below 1, erf(x) = x + x * P(x^2).
    constexpr std::array kNear{7.853788e-05F, -0.00080101733F, 0.0051883254F, -0.026853811F,
                               0.112835854F,  -0.37612626F,    0.12837917F};
    // From 1 to 4, erf(x) = 1 - exp(Q(x - 1)). From there on, that rounds to 1.
    constexpr std::array kFar{-0.0011139136F, 0.008942864F, -0.04096601F,
                              -0.8432425F,    -2.6389573F,  -1.8496056F};
    const V one = All<V>(1);
    const V size = AtMost(All<V>(4), hn::Abs(x));
    const V near = hn::MulAdd(Polynomial(size * size, kNear), size, size);
    V scaled[1] = {Polynomial(hn::Max(size, one) - one, kFar)};
    ScaledExp(scaled);
    const V unscale = All<V>(1.0 / (uint64_t{1} << ExpConstants<float>::kScaleBits));
    const V far = hn::NegMulAdd(scaled[0], unscale, one);
    return hn::CopySignToAbs(hn::IfThenElse(size >= one, far, near), x);
  }
}

// a^2 - square, where `square` is that product as it was rounded.
template <typename V>
HWY_INLINE V ErrorOfSquare(V a, V square) {
  if constexpr (HWY_NATIVE_FMA) return hn::MulSub(a, a, square);
  const V spread = a * All<V>(ByPrecision<V>(0x1p12 + 1, 0x1p27 + 1));  // Veltkamp's split.
  const V high = spread - (spread - a);
  const V low = a - high;
  return high * high - square + (high + high) * low + low * low;
}

// x Phi(x) is max(x, 0) less the tail, a Phi(-a) for a = |x|. Computing that by itself keeps its
// relative accuracy, where 1 + erf would cancel.
template <typename V>
HWY_INLINE V GeluOf(V x) {
  // With u = a / (a + 4), the tail is exp(-a^2 / 2) u P(u - 1/2).
  constexpr auto kP = ByPrecision<V>(
      std::array{0.10022264F, 0.19655702F, -0.23529023F, -0.24127153F, 0.9671409F, -1.4921551F,
                 1.5485321F, -1.2157935F, 0.7552852F},
      std::array{
          0.0036185949944764883, 0.011458460632597376, 0.004494651760656746, -0.01902893766538677,
          -0.018985657315715006, 0.0171199220851864,   0.033144397924483114, -0.010229147869198074,
          -0.0484503767470706,   0.002928394171862547, 0.0719720541399767,   -0.0019536939472577634,
          -0.11832037001830796,  0.03413613242596492,  0.2087447546959187,   -0.22270031129979148,
          -0.24128604679161048,  0.9663451982530723,   -1.4921748636784564,  1.5485496029688617,
          -1.2157932839437813,   0.7552851304157515});
  const V a = AtMost(All<V>(ByPrecision<V>(15, 39)), hn::Abs(x));  // There the tail rounds to 0.
  const V square = a * a;
  const V minus_half = All<V>(-0.5);
  const auto [fraction, rounded] =
      ExpParts(square * minus_half, ErrorOfSquare(a, square) * minus_half);
  const V u = a / (a + All<V>(4));
  const V factor = u * Polynomial(u + minus_half, kP);
  // The offset keeps the power of two normal.
  const V scaled = hn::MulAdd(factor, fraction, factor) * PowerOfTwo(rounded + All<V>(96));
  return hn::CopySign(hn::NegMulAdd(scaled, All<V>(0x1p-96), AtLeast(All<V>(0), x)), x);
}

// x / (1 + exp(-gate)), where `gate` has the sign of x.
template <typename V>
HWY_INLINE V Gated(V x, V gate) {
  const V one = All<V>(1);
  const auto [fraction, rounded] = ExpParts(hn::Neg(AtMost(ExpEnd<V>(), hn::Abs(gate))));
  // The offset keeps the power of two normal.
  const V scaled = (fraction + one) * PowerOfTwo(rounded + All<V>(96));
  const auto is_negative = x < All<V>(0);
  const V top = hn::IfThenElse(is_negative, AtLeast(hn::Neg(ExpEnd<V>()), x) * scaled, x);
  const V bottom = hn::IfThenElse(is_negative, scaled + All<V>(0x1p96),
                                  hn::MulAdd(scaled, All<V>(0x1p-96), one));
  return top / bottom;
}

template <typename V>
HWY_INLINE V GeluTanhOf(V x) {
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return Gated(x, x * hn::MulAdd(x * x, All<V>(kSlope * 0.044715), All<V>(kSlope)));
}

template <typename V>
HWY_NOINLINE V SoftplusOf(V x) {
  return AtLeast(All<V>(0), x) + QuickLog1p(ExpOf(hn::Neg(hn::Abs(x))));
}

template <typename V>
HWY_INLINE V Leak(V x, V slope) {
  const V zero = All<V>(0);
  return hn::IfThenElse(x <= zero, hn::IfThenZeroElse(slope == zero, slope * x), x);
}

}  // namespace opkiln::HWY_NAMESPACE::expression
HWY_AFTER_NAMESPACE();
