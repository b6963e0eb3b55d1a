// Arithmetic that treats NaN and signed zero alike on every target, as Highway's does not.
#pragma once

#include <array>
#include <numbers>

#include "backends/cpu/simd/target.h"
#include "kernels/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {

// x, unless it is beyond the bound. That is exactly what x86's instructions do.
template <typename V>
HWY_INLINE V AtLeast(V bound, V x) {
  if constexpr (HWY_ARCH_X86 || !hwy::IsFloat<hn::TFromV<V>>()) return hn::Max(bound, x);
  return hn::IfThenElse(hn::Gt(bound, x), bound, x);
}
template <typename V>
HWY_INLINE V AtMost(V bound, V x) {
  if constexpr (HWY_ARCH_X86 || !hwy::IsFloat<hn::TFromV<V>>()) return hn::Min(bound, x);
  return hn::IfThenElse(hn::Lt(bound, x), bound, x);
}

template <typename V>
HWY_INLINE V UnlessNaN(V x, V otherwise) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::Eq(x, x), otherwise, x);
  } else {
    return otherwise;
  }
}

// NaN if either is. Of equals, the first.
template <typename V>
HWY_INLINE V MaxOrNaN(V first, V second) {
  return UnlessNaN(second, AtLeast(second, first));
}
template <typename V>
HWY_INLINE V MinOrNaN(V first, V second) {
  return UnlessNaN(second, AtMost(second, first));
}

template <typename V>
HWY_INLINE V Rectified(V x) {
  const V zero = hn::Zero(hn::DFromV<V>());
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenZeroElse(hn::Le(x, zero), x);
  } else {
    return hn::Max(x, zero);
  }
}

template <typename V>
HWY_INLINE V WithinUnit(V x) {
  const hn::DFromV<V> d;
  return AtMost(hn::Set(d, 1), AtLeast(hn::Zero(d), x));
}

// The first factor is bounded, so that -inf gives a zero.
template <typename V>
HWY_INLINE V HardSwish(V x) {
  const hn::DFromV<V> d;
  const V bounded = AtLeast(hn::Set(d, -3), x);
  const V gate = hn::Mul(hn::Add(bounded, hn::Set(d, 3)), hn::Set(d, hn::TFromV<V>{1} / 6));
  return hn::Mul(bounded, AtMost(hn::Set(d, 1), gate));
}

template <typename V, int kCount>
HWY_INLINE void Activate(Activation activation, V (&v)[kCount]) {
  if (activation == Activation::kNone) return;
  const hn::DFromV<V> d;
  if (activation == Activation::kHardSwish) {
    HWY_UNROLL(32)
    for (int i = 0; i < kCount; ++i) v[i] = HardSwish(v[i]);
    return;
  }
  // Adding +0 turns -0 into +0, and adding -0 changes nothing.
  const V zero = hn::Set(d, activation == Activation::kClip6 ? -0.0F : 0.0F);
  const V high = activation == Activation::kRelu ? hn::Inf(d) : hn::Set(d, 6);
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) v[i] = AtMost(high, AtLeast(hn::Zero(d), hn::Add(v[i], zero)));
}

template <typename Real>
struct ExpConstants;

// The polynomial is a minimax fit, with a relative error of 1e-7.
template <>
struct ExpConstants<float> {
  static constexpr int kScaleBits = 32;
  static constexpr float kLn2High = 0x1.62E4p-1F;
  static constexpr float kLn2Low = 0x1.7F7D1Cp-20F;
  static constexpr std::array kPolynomial{0.008290229F, 0.041898392F, 0.1666764F,
                                          0.49999145F,  0.9999997F,   1.0F};
};

// A fit on Chebyshev nodes, to the last bit.
template <>
struct ExpConstants<double> {
  static constexpr int kScaleBits = 64;
  static constexpr double kLn2High = 0x1.62E42FEEp-1;
  static constexpr double kLn2Low = 0x1.A39EF35793C76p-33;
  static constexpr std::array kPolynomial{2.51092153493155e-08,
                                          2.762641471429263e-07,
                                          2.755724369975914e-06,
                                          2.480150425247671e-05,
                                          0.00019841269886633755,
                                          0.0013888888932508947,
                                          0.008333333333321428,
                                          0.041666666666573364,
                                          0.16666666666666677,
                                          0.5000000000000006,
                                          1.0,
                                          1.0};
};

// exp(x) * 2^kScaleBits for x <= 0, in place. NaN stays NaN. The scale keeps every exponential that
// could round to a subnormal result normal; below those, the result is exactly 0.
template <typename V, int kCount>
HWY_INLINE void ScaledExp(V (&x)[kCount]) {
  using Real = hn::TFromV<V>;
  using Constants = ExpConstants<Real>;
  constexpr int kMantissaBits = hwy::MantissaBits<Real>();
  constexpr int kBias = std::numeric_limits<Real>::max_exponent - 1 + Constants::kScaleBits;
  constexpr Real kLn2 = std::numbers::ln2_v<Real>;
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  // Adding this rounds to an integer n, and leaves the exponent field of the result's power of two
  // in the low bits.
  const V magic = hn::Set(d, static_cast<Real>(uint64_t{3} << (kMantissaBits - 1)) + kBias);

  V power[kCount];
  V sum[kCount];
  HWY_UNROLL(4)
  for (int i = 0; i < kCount; ++i) {
    x[i] = AtLeast(hn::Set(d, -kBias * kLn2), x[i]);
    const V shifted = hn::MulAdd(x[i], hn::Set(d, std::numbers::log2e_v<Real>), magic);
    const V n = hn::Sub(shifted, magic);
    power[i] = hn::BitCast(d, hn::ShiftLeft<kMantissaBits>(hn::BitCast(du, shifted)));
    if constexpr (HWY_NATIVE_FMA && sizeof(Real) == 4) {
      x[i] = hn::NegMulAdd(n, hn::Set(d, kLn2), x[i]);
    } else {
      x[i] = hn::NegMulAdd(n, hn::Set(d, Constants::kLn2Low),
                           hn::NegMulAdd(n, hn::Set(d, Constants::kLn2High), x[i]));
    }
    sum[i] = hn::Set(d, Constants::kPolynomial[0]);
  }
  HWY_UNROLL(12)
  for (size_t k = 1; k < Constants::kPolynomial.size(); ++k) {
    HWY_UNROLL(4)
    for (int i = 0; i < kCount; ++i)
      sum[i] = hn::MulAdd(sum[i], x[i], hn::Set(d, Constants::kPolynomial[k]));
  }
  HWY_UNROLL(4)
  for (int i = 0; i < kCount; ++i) x[i] = hn::Mul(sum[i], power[i]);
}

// With e = exp(-|x|), it is 1 / (1 + e) or e / (1 + e), and neither overflows.
template <typename V>
HWY_INLINE V Sigmoid(V x) {
  using Real = hn::TFromV<V>;
  const hn::DFromV<V> d;
  const V one =
      hn::Set(d, 2 * static_cast<Real>(uint64_t{1} << (ExpConstants<Real>::kScaleBits - 1)));
  V e[1] = {hn::Neg(hn::Abs(x))};
  ScaledExp(e);
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), e[0], one), hn::Add(one, e[0]));
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
