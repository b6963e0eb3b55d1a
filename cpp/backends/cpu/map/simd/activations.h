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

// a * b - product, where `product` is that as it was rounded.
template <typename V>
HWY_INLINE V ErrorOfProduct(V a, V b, V product) {
  if constexpr (HWY_NATIVE_FMA) return hn::MulSub(a, b, product);
  const auto upper_half = [](V x) HWY_ATTR {  // Veltkamp's split.
    const V spread = x * All<V>(ByPrecision<V>(0x1p12 + 1, 0x1p27 + 1));
    return spread - (spread - x);
  };
  const V a_high = upper_half(a);
  const V b_high = upper_half(b);
  const V a_low = a - a_high;
  const V b_low = b - b_high;
  return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
}

// x Phi(x) is max(x, 0) less the tail, a Phi(-a) for a = |x|. Computing that by itself keeps its
// relative accuracy, where 1 + erf would cancel.
template <typename V>
HWY_INLINE V GeluOf(V x) {
  // With u = a / (a + 4), the tail is exp(-a^2 / 2) u P(u - 1/2). For floats, P is fitted from a =
  // 1/2 on.
  constexpr auto kP = ByPrecision<V>(
      std::array{0.068313986F, 0.18769741F, -0.22858569F, -0.23989534F, 0.966656F, -1.4922118F,
                 1.5485445F, -1.215793F, 0.75528514F},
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
      ExpParts(square * minus_half, ErrorOfProduct(a, a, square) * minus_half);
  const V u = a / (a + All<V>(4));
  const V factor = u * Polynomial(u + minus_half, kP);
  // The offset keeps the power of two normal.
  V scaled = hn::MulAdd(factor, fraction, factor) * PowerOfTwo(rounded + All<V>(96));
  if constexpr (kIsSingle<V>) {  // Near 0, the roundings of u and of its shift would show.
    constexpr std::array kNear{0.0011328113F * 0x1p96F, -0.009965525F * 0x1p96F,
                               0.066490024F * 0x1p96F, -0.3989423F * 0x1p96F};
    scaled = hn::IfThenElse(a < All<V>(0.5),
                            a * hn::MulAdd(a, Polynomial(square, kNear), All<V>(0x1p95)), scaled);
  }
  return hn::CopySign(hn::NegMulAdd(scaled, All<V>(0x1p-96), AtLeast(All<V>(0), x)), x);
}

// x / (1 + exp(-gate)), where the gate has the sign of x. `decay` is exp(-|gate|).
template <typename V>
HWY_INLINE V Gated(V x, Exponential<V> decay) {
  const V one = All<V>(1);
  const auto [fraction, rounded] = decay;
  // The offset keeps the power of two normal.
  const V scaled = (fraction + one) * PowerOfTwo(rounded + All<V>(96));
  const auto is_negative = x < All<V>(0);
  const V top = hn::IfThenElse(is_negative, AtLeast(hn::Neg(ExpEnd<V>()), x) * scaled, x);
  const V bottom = hn::IfThenElse(is_negative, scaled + All<V>(0x1p96),
                                  hn::MulAdd(scaled, All<V>(0x1p-96), one));
  return top / bottom;
}

template <typename V>
HWY_INLINE V SiluOf(V x) {
  return Gated(x, ExpParts(hn::Neg(AtMost(ExpEnd<V>(), hn::Abs(x)))));
}

// The gate is x (linear + cubic x^2). An exponential multiplies its argument's error by as much as
// that argument, so each step's rounding error is carried along.
template <typename V>
HWY_INLINE V GeluTanhOf(V x) {
  const V linear = All<V>(ByPrecision<V>(0x1.988454p+0, 0x1.9884533d43651p+0));
  const V linear_error = All<V>(ByPrecision<V>(-0x1.857936p-25, -0x1.cbc0d30ebfd15p-54));
  const V cubic = All<V>(ByPrecision<V>(0x1.2444f2p-4, 0x1.2444f2a4d8b4bp-4));
  const V cubic_error = All<V>(ByPrecision<V>(0x1.49b16ap-29, -0x1.6c843a29d1c7p-61));
  const V a = AtMost(All<V>(ByPrecision<V>(11.25, 21.625)), hn::Abs(x));  // The tail rounds to 0.
  const V square = a * a;
  const V term = cubic * square;
  const V factor = term + linear;
  const V error = hn::MulAdd(cubic, ErrorOfProduct(a, a, square),
                             hn::MulAdd(cubic_error, square, ErrorOfProduct(cubic, square, term))) +
                  (hn::Min(term, linear) - (factor - hn::Max(term, linear)) + linear_error);
  const V gate = a * factor;
  const V gate_error = hn::MulAdd(a, error, ErrorOfProduct(a, factor, gate));
  return Gated(x, ExpParts(hn::Neg(gate), hn::Neg(gate_error)));
}

// 2^x in float32, for a result that is a normal number.
template <typename V>
HWY_INLINE V RoughExp2(V x) {
  constexpr std::array kP{0.0013218672F, 0.009671698F, 0.05550893F, 0.24022238F, 0.6931469F, 1.0F};
  const V rounded = x + Rounder<V>();
  return Polynomial(x - (rounded - Rounder<V>()), kP) * PowerOfTwo(rounded);
}

// With a = |x|, the tail is a 2^P(a).
template <typename V>
HWY_INLINE V RoughGeluOf(V x) {
  constexpr std::array kP{2.3862523e-05F, -0.0006893479F, 0.00782352F, -0.053027682F,
                          -0.4590415F,    -1.1511219F,    -1.0F};
  const V a = AtMost(All<V>(10), hn::Abs(x));
  return hn::NegMulAdd(a, RoughExp2(Polynomial(a, kP)), AtLeast(All<V>(0), x));
}

template <typename V>
HWY_INLINE V RoughSiluOf(V x) {
  const V bounded = AtLeast(All<V>(-60), x);
  const V power = AtLeast(All<V>(-60), bounded * All<V>(-std::numbers::log2e));
  return bounded / (All<V>(1) + RoughExp2(power));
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
