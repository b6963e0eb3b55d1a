// Exponentials, logarithms and powers, and the hyperbolic functions that are made of them.
#pragma once

#include "backends/cpu/map/simd/approximation.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE::expression {

// An exponential as (1 + fraction) * 2^n, where `rounded` is n + Rounder().
template <typename V>
struct Exponential {
  V fraction;
  V rounded;
};

// exp(x + correction), for a correction that is far smaller than 1.
template <typename V, typename... Correction>
HWY_INLINE Exponential<V> ExpParts(V x, Correction... correction) {
  using Constants = ExpConstants<hn::TFromV<V>>;
  // exp(r) = 1 + r + r^2 P(r), for |r| <= ln(2) / 2.
  constexpr auto kP =
      ByPrecision<V>(std::array{0.001393371F, 0.008366838F, 0.041666478F, 0.1666654F, 0.5F},
                     std::array{2.51092153493155e-08, 2.762641471429263e-07, 2.755724369975914e-06,
                                2.480150425247671e-05, 0.00019841269886633755,
                                0.0013888888932508947, 0.008333333333321428, 0.041666666666573364,
                                0.16666666666666677, 0.5000000000000006});
  const V rounded = hn::MulAdd(x, All<V>(std::numbers::log2e), Rounder<V>());
  const V n = rounded - Rounder<V>();
  const V exact = hn::NegMulAdd(n, All<V>(Constants::kLn2High), x);
  const V r = hn::NegMulAdd(n, All<V>(Constants::kLn2Low), (exact + ... + correction));
  return {hn::MulAdd(r * r, Polynomial(r, kP), r), rounded};
}

// x * 2^n, rounded once even if 2^n is not a normal number.
template <typename V>
HWY_INLINE V Scaled(V x, V rounded) {
  const V half = hn::MulAdd(rounded - Rounder<V>(), All<V>(0.5), Rounder<V>());
  return x * PowerOfTwo(half) * PowerOfTwo(rounded - (half - Rounder<V>()));
}

// Up to here, exp(x) and exp(-x) are normal numbers.
template <typename V>
HWY_INLINE V ExpLimit() {
  return All<V>(ByPrecision<V>(86, 707));
}
// From here on, exp(x) overflows, and even x * exp(-x) rounds to 0.
template <typename V>
HWY_INLINE V ExpEnd() {
  return All<V>(ByPrecision<V>(120, 760));
}

template <typename V>
HWY_NOINLINE V ExpOfAny(V x) {
  const auto [fraction, rounded] = ExpParts(AtMost(ExpEnd<V>(), AtLeast(hn::Neg(ExpEnd<V>()), x)));
  return Scaled(fraction + All<V>(1), rounded);
}

template <typename V>
HWY_INLINE V ExpOf(V x) {
  if (HWY_UNLIKELY(!hn::AllTrue(hn::DFromV<V>(), hn::Abs(x) < ExpLimit<V>()))) return ExpOfAny(x);
  const auto [fraction, rounded] = ExpParts(x);
  return (fraction + All<V>(1)) * PowerOfTwo(rounded);
}

// For |x| <= ExpLimit().
template <typename V>
HWY_INLINE V QuickExpm1(V x) {
  const auto [fraction, rounded] = ExpParts(x);
  const V power = PowerOfTwo(rounded);
  return hn::MulAdd(fraction, power, power - All<V>(1));
}

template <typename V>
HWY_NOINLINE V Expm1Of(V x) {
  const V quick = hn::CopySign(QuickExpm1(AtLeast(All<V>(-40), x)), x);
  return Patched(x < ExpLimit<V>(), quick, [](auto v) { return std::expm1(v); }, x);
}

template <typename V>
HWY_INLINE V TanhOf(V x) {
  const V size = AtMost(All<V>(20), hn::Abs(x));
  const V e = QuickExpm1(size + size);
  return hn::CopySignToAbs(e / (e + All<V>(2)), x);
}

template <typename V>
HWY_NOINLINE V SinhOf(V x) {
  const V e = QuickExpm1(hn::Abs(x));
  const V quick = hn::CopySignToAbs(All<V>(0.5) * (e + e / (e + All<V>(1))), x);
  return Patched(hn::Abs(x) < ExpLimit<V>(), quick, [](auto v) { return std::sinh(v); }, x);
}

template <typename V>
HWY_NOINLINE V CoshOf(V x) {
  const V e = ExpOf(hn::Abs(x));
  const V quick = hn::MulAdd(All<V>(0.5), e, All<V>(0.5) / e);
  return Patched(hn::Abs(x) < ExpLimit<V>(), quick, [](auto v) { return std::cosh(v); }, x);
}

template <typename V>
HWY_INLINE auto IsPositiveNormal(V x) {
  using Limits = std::numeric_limits<hn::TFromV<V>>;
  return hn::And(x >= All<V>(Limits::min()), x <= All<V>(Limits::max()));
}

// A positive normal number as mantissa * 2^exponent, with a mantissa from sqrt(1/2) to sqrt(2).
template <typename V>
struct Factors {
  V mantissa;
  V exponent;
};

template <typename V>
HWY_INLINE Factors<V> FactorsOf(V x) {
  constexpr int kBits = hwy::MantissaBits<hn::TFromV<V>>();
  const hn::DFromV<V> d;
  const auto n = hn::ShiftRight<kBits>(BitsOf(x) - BitsOf(All<V>(std::numbers::sqrt2 / 2)));
  return {hn::BitCast(d, BitsOf(x) - hn::ShiftLeft<kBits>(n)),
          hn::BitCast(d, n + BitsOf(Rounder<V>())) - Rounder<V>()};
}

template <typename V>
HWY_INLINE V LogOfMantissa(V mantissa) {
  // With s = f / (f + 2), log(1 + f) = 2s + s^3 P(s^2), and 2s = f - s f.
  constexpr auto kP = ByPrecision<V>(
      std::array{0.29870573F, 0.3997759F, 0.66666776F},
      std::array{0.14797363507787417, 0.15313895728483762, 0.18183571057438272, 0.2222219842615115,
                 0.28571428744061894, 0.39999999999405483, 0.6666666666666736});
  const V f = mantissa - All<V>(1);
  const V s = f / (mantissa + All<V>(1));
  const V square = s * s;
  return hn::MulAdd(s, hn::MulSub(square, Polynomial(square, kP), f), f);
}

// log(x) + correction, for a positive normal x.
template <typename V, typename... Correction>
HWY_INLINE V QuickLog(V x, Correction... correction) {
  using Constants = ExpConstants<hn::TFromV<V>>;
  const auto [mantissa, exponent] = FactorsOf(x);
  const V low = hn::MulAdd(exponent, All<V>(Constants::kLn2Low),
                           (LogOfMantissa(mantissa) + ... + correction));
  return hn::MulAdd(exponent, All<V>(Constants::kLn2High), low);
}

template <typename V>
HWY_INLINE V LogOf(V x) {
  return Patched(IsPositiveNormal(x), QuickLog(x), [](auto v) { return std::log(v); }, x);
}

template <typename V>
HWY_NOINLINE V Log2Of(V x) {
  const auto [mantissa, exponent] = FactorsOf(x);
  const V quick = hn::MulAdd(LogOfMantissa(mantissa), All<V>(std::numbers::log2e), exponent);
  return Patched(IsPositiveNormal(x), quick, [](auto v) { return std::log2(v); }, x);
}

// With log10(2) in two parts, a power of ten gives an integer.
template <typename V>
HWY_NOINLINE V Log10Of(V x) {
  const V high = All<V>(ByPrecision<V>(0x1.344p-2, 0x1.34413508p-2));
  const V low = All<V>(ByPrecision<V>(0x1.3509f8p-18, 0x1.f79fef311f12bp-34));
  const auto [mantissa, exponent] = FactorsOf(x);
  const V rest = hn::MulAdd(LogOfMantissa(mantissa), All<V>(std::numbers::log10e), exponent * low);
  const V quick = hn::MulAdd(exponent, high, rest);
  return Patched(IsPositiveNormal(x), quick, [](auto v) { return std::log10(v); }, x);
}

// For a finite x > -1. It puts back what rounding 1 + x has lost.
template <typename V>
HWY_INLINE V QuickLog1p(V x) {
  const V sum = x + All<V>(1);
  return hn::CopySign(QuickLog(sum, (x - (sum - All<V>(1))) / sum), x);
}

template <typename V>
HWY_NOINLINE V Log1pOf(V x) {
  return Patched(
      IsPositiveNormal(x + All<V>(1)), QuickLog1p(x), [](auto v) { return std::log1p(v); }, x);
}

inline constexpr double kMostSquared = 1e18;  // Its square is a float32.

template <typename V>
HWY_NOINLINE V AsinhOf(V x) {
  const V one = All<V>(1);
  const V size = hn::Abs(x);
  const V quick = QuickLog1p(size + size * size / (one + hn::Sqrt(hn::MulAdd(size, size, one))));
  return Patched(
      size < All<V>(kMostSquared), hn::CopySign(quick, x), [](auto v) { return std::asinh(v); }, x);
}

template <typename V>
HWY_NOINLINE V AcoshOf(V x) {
  const V t = x - All<V>(1);
  const V quick = QuickLog1p(t + hn::Sqrt(hn::MulAdd(t, t, t + t)));
  return Patched(
      hn::And(x >= All<V>(1), x < All<V>(kMostSquared)), quick,
      [](auto v) { return std::acosh(v); }, x);
}

template <typename V>
HWY_NOINLINE V AtanhOf(V x) {
  const V size = hn::Abs(x);
  const V quick = All<V>(0.5) * QuickLog1p((size + size) / (All<V>(1) - size));
  return Patched(size < All<V>(1), hn::CopySign(quick, x), [](auto v) { return std::atanh(v); }, x);
}

// (mantissa * 2^exponent)^power in float64, to 1e-8 and within float32's reach. So a power that
// float32 can hold, as it can 3^3, comes out exactly.
template <typename V>
HWY_INLINE V WidePower(V mantissa, V exponent, V power) {
  // log2(m) = s P(s^2), with s = (m - 1) / (m + 1). 2^r = 1 + r Q(r), for |r| <= 1/2.
  constexpr std::array kP{0.34072519814640884, 0.4116729922784462, 0.5770835802282286,
                          0.9617966733679516, 2.8853900817900637};
  constexpr std::array kQ{1.5310081137434083e-05, 0.00015467364972894892, 0.0013333450560411967,
                          0.009618035958600904,   0.055504109412154126,   0.24022651084149668,
                          0.6931471805459305};
  const V one = All<V>(1);
  const V s = (mantissa - one) / (mantissa + one);
  const V logarithm = power * hn::MulAdd(s, Polynomial(s * s, kP), exponent);
  const V bounded = hn::Min(hn::Max(logarithm, All<V>(-200)), All<V>(200));
  const V rounded = bounded + Rounder<V>();
  const V r = bounded - (rounded - Rounder<V>());
  return hn::MulAdd(r, Polynomial(r, kQ), one) * PowerOfTwo(rounded);
}

// For a positive normal base and a finite power, in float32.
template <typename V>
HWY_INLINE V QuickPower(V base, V power) {
  const hn::DFromV<V> d;
  const hn::Half<decltype(d)> half;
  const hn::Repartition<double, decltype(d)> wide;
  const auto [mantissa, exponent] = FactorsOf(base);
  const auto lower = WidePower(hn::PromoteLowerTo(wide, mantissa),
                               hn::PromoteLowerTo(wide, exponent), hn::PromoteLowerTo(wide, power));
  const auto upper = WidePower(hn::PromoteUpperTo(wide, mantissa),
                               hn::PromoteUpperTo(wide, exponent), hn::PromoteUpperTo(wide, power));
  return hn::Combine(d, hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
}

// Zeros and negative bases are common enough to stay in vectors.
template <typename V>
HWY_NOINLINE V PowerOfAny(V base, V power) {
  const V zero = All<V>(0);
  const V size = hn::Abs(base);
  const V rounded = power + Rounder<V>();
  const auto is_integer = rounded - Rounder<V>() == power;
  const auto vanishes = hn::And(base == zero, power > zero);
  const V sign = hn::IfThenElseZero(is_integer, hn::And(SignIfOdd(rounded), base));
  const V quick = hn::Or(hn::IfThenZeroElse(vanishes, QuickPower(size, power)), sign);
  const auto has_power = hn::And(IsPositiveNormal(size), hn::Or(base > zero, is_integer));
  return Patched(
      hn::And(hn::Or(has_power, vanishes), hn::Abs(power) < All<V>(0x1p22)), quick,
      [](auto a, auto b) { return std::pow(a, b); }, base, power);
}

template <typename V>
HWY_INLINE V FloatPower(V base, V power) {
  const hn::DFromV<V> d;
  const auto squares = power == All<V>(2);
  if (hn::AllTrue(d, squares)) return base * base;
  V result;
  if constexpr (kIsSingle<V>) {
    const auto is_plain = hn::And(IsPositiveNormal(base), hn::Abs(power) < All<V>(0x1p22));
    result =
        HWY_LIKELY(hn::AllTrue(d, is_plain)) ? QuickPower(base, power) : PowerOfAny(base, power);
  } else {
    result = LaneByLane([](double a, double b) { return std::pow(a, b); }, base, power);
  }
  return hn::IfThenElse(squares, base * base, result);
}

}  // namespace opkiln::HWY_NAMESPACE::expression
HWY_AFTER_NAMESPACE();
