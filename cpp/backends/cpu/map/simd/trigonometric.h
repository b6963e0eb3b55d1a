// The trigonometric functions and their inverses.
#pragma once

#include "backends/cpu/map/simd/approximation.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE::expression {

// The lanes that MinusTurns is accurate for. It takes a fused multiply-add.
template <typename V>
HWY_INLINE auto IsReducible(V x) {
  return hn::Abs(x) < All<V>(HWY_NATIVE_FMA ? ByPrecision<V>(0x1p17, 0x1p30) : 0);
}

// x - n pi, with pi in three parts.
template <typename V>
HWY_INLINE V MinusTurns(V x, V n) {
  constexpr auto kPi = ByPrecision<V>(
      std::array{0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49},
      std::array{0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109});
  HWY_UNROLL(3)
  for (const double part : kPi) x = hn::NegMulAdd(n, All<V>(part), x);
  return x;
}

// For |r| <= pi / 2, sin(r) = r + r^3 P(r^2).
template <typename V>
HWY_INLINE V SmallSine(V r) {
  constexpr auto kP = ByPrecision<V>(
      std::array{2.6054686e-06F, -0.00019809604F, 0.008333068F, -0.1666666F},
      std::array{2.7209324914842656e-15, -7.642980414532547e-13, 1.6058939804380256e-10,
                 -2.505210688686111e-08, 2.755731921144804e-06, -0.00019841269841212167,
                 0.008333333333333207, -0.16666666666666666});
  const V square = r * r;
  return hn::MulAdd(r * square, Polynomial(square, kP), r);
}

// For |r| <= pi / 4, cos(r) = 1 + r^2 P(r^2).
template <typename V>
HWY_INLINE V SmallCosine(V r) {
  constexpr auto kP = ByPrecision<V>(
      std::array{2.441422e-05F, -0.0013887142F, 0.04166664F, -0.5F},
      std::array{-1.1354443523797428e-11, 2.087562223495867e-09, -2.755731360370377e-07,
                 2.4801587286863314e-05, -0.001388888888886986, 0.041666666666666574, -0.5});
  const V square = r * r;
  return hn::MulAdd(square, Polynomial(square, kP), All<V>(1));
}

template <typename V>
HWY_INLINE V SinOf(V x) {
  const V size = hn::Abs(x);
  const V rounded = hn::MulAdd(size, All<V>(std::numbers::inv_pi), Rounder<V>());
  const V sine = SmallSine(MinusTurns(size, rounded - Rounder<V>()));
  const V quick = hn::Xor3(sine, SignIfOdd(rounded), hn::Xor(x, size));
  return Patched(IsReducible(x), quick, [](auto v) { return std::sin(v); }, x);
}

// cos(x) = sin(x + pi / 2)
template <typename V>
HWY_INLINE V CosOf(V x) {
  const V size = hn::Abs(x);
  const V rounded = hn::MulAdd(size, All<V>(std::numbers::inv_pi), All<V>(0.5)) + Rounder<V>();
  const V sine = SmallSine(MinusTurns(size, rounded - Rounder<V>() - All<V>(0.5)));
  return Patched(
      IsReducible(x), hn::Xor(sine, SignIfOdd(rounded)), [](auto v) { return std::cos(v); }, x);
}

template <typename V>
HWY_NOINLINE V TanOf(V x) {
  const V size = hn::Abs(x);
  const V rounded = hn::MulAdd(size, All<V>(2 * std::numbers::inv_pi), Rounder<V>());
  const V r = MinusTurns(size, (rounded - Rounder<V>()) * All<V>(0.5));
  const V sine = SmallSine(r);
  const V cosine = SmallCosine(r);
  const V odd = SignIfOdd(rounded);
  const V ratio =
      hn::IfNegativeThenElse(odd, cosine, sine) / hn::IfNegativeThenElse(odd, sine, cosine);
  return Patched(
      IsReducible(x), hn::Xor3(ratio, odd, hn::Xor(x, size)), [](auto v) { return std::tan(v); },
      x);
}

template <typename V>
HWY_NOINLINE V Atan2Of(V y, V x) {
  // For 0 <= t <= 1, atan(t) = t + t^3 P(t^2).
  constexpr auto kP = ByPrecision<V>(
      std::array{0.002896782F, -0.016271403F, 0.043053366F, -0.075386465F, 0.10659566F,
                 -0.14209399F, 0.19993566F, -0.33333144F},
      std::array{1.3106193558254215e-05, -0.0001509668996851592, 0.0008257740558800537,
                 -0.0028690956947958067, 0.00716551435101755,    -0.013856385408026027,
                 0.021937452355818676,   -0.02986480256985879,   0.03661692723733751,
                 -0.04217932592624386,   0.047218377792172306,   -0.05253372739169436,
                 0.05880494214893492,    -0.06666398235299568,   0.07692279100136587,
                 -0.09090906936788935,   0.11111111003070182,    -0.14285714282430603,
                 0.19999999999948692,    -0.3333333333333305});
  const V rise = hn::Abs(y);
  const V run = hn::Abs(x);
  const auto is_steep = rise > run;
  const V t = hn::IfThenElse(is_steep, run, rise) / hn::IfThenElse(is_steep, rise, run);
  const V square = t * t;
  V angle = hn::MulAdd(t * square, Polynomial(square, kP), t);
  angle = hn::IfThenElse(is_steep, All<V>(std::numbers::pi / 2) - angle, angle);
  angle = hn::IfThenElse(x < All<V>(0), All<V>(std::numbers::pi) - angle, angle);
  // The quotient of two zeros or two infinities is NaN.
  return Patched(
      t == t, hn::CopySignToAbs(angle, y),  // NOLINT(misc-redundant-expression)
      [](auto a, auto b) { return std::atan2(a, b); }, y, x);
}

// sqrt(1 - x^2)
template <typename V>
HWY_INLINE V OtherLeg(V x) {
  const V one = All<V>(1);
  return hn::Sqrt(HWY_NATIVE_FMA ? hn::NegMulAdd(x, x, one) : (one - x) * (one + x));
}

}  // namespace opkiln::HWY_NAMESPACE::expression
HWY_AFTER_NAMESPACE();
