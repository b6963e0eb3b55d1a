// The expression of each function in kernels/functions.def, on vectors. A half type's are floats.
#pragma once

#include <cmath>

#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE::expression {

// For a function that has no vector form: calls it on each lane.
template <typename Function, typename V>
HWY_NOINLINE V LaneByLane(Function function, V a, V b) {
  const hn::DFromV<V> d;
  HWY_ALIGN hn::TFromV<V> first[hn::MaxLanes(d)];
  HWY_ALIGN hn::TFromV<V> second[hn::MaxLanes(d)];
  hn::Store(a, d, first);
  hn::Store(b, d, second);
  for (size_t i = 0; i < hn::MaxLanes(d); ++i) first[i] = function(first[i], second[i]);
  return hn::Load(d, first);
}

template <typename T>
T TruncatedQuotient(T a, T b) {
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return static_cast<T>(0 - static_cast<uint64_t>(a));  // The lowest value wraps.
  }
  return static_cast<T>(a / b);
}

template <typename T>
T Power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  } else {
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
}

template <typename V, size_t kCount>
HWY_INLINE V Polynomial(V x, const float (&highest_first)[kCount]) {
  const hn::DFromV<V> d;
  V sum = hn::Set(d, highest_first[0]);
  HWY_UNROLL(8)
  for (size_t k = 1; k < kCount; ++k) sum = hn::MulAdd(sum, x, hn::Set(d, highest_first[k]));
  return sum;
}

// Both polynomials are minimax fits, which add a relative error of 2e-8 at most.
template <typename V>
HWY_INLINE V ErrorFunction(V x) {
  const hn::DFromV<V> d;
  if constexpr (std::is_same_v<hn::TFromV<V>, double>) {
    return LaneByLane([](double value, double) { return std::erf(value); }, x, x);
  } else {
    // Below 1, erf(x) = x + x * P(x^2).
    constexpr float kNear[] = {7.853788e-05F, -0.00080101733F, 0.0051883254F, -0.026853811F,
                               0.112835854F,  -0.37612626F,    0.12837917F};
    // From 1 to 4, erf(x) = 1 - exp(Q(x - 1)). From there on, that rounds to 1.
    constexpr float kFar[] = {-0.0011139136F, 0.008942864F, -0.04096601F,
                              -0.8432425F,    -2.6389573F,  -1.8496056F};
    const V one = hn::Set(d, 1);
    const V size = AtMost(hn::Set(d, 4), hn::Abs(x));
    const V near = hn::MulAdd(Polynomial(hn::Mul(size, size), kNear), size, size);
    V scaled[1] = {Polynomial(hn::Sub(hn::Max(size, one), one), kFar)};
    ScaledExp(scaled);
    const V unscale = hn::Set(d, 1.0F / (uint64_t{1} << ExpConstants<float>::kScaleBits));
    const V far = hn::NegMulAdd(scaled[0], unscale, one);
    return hn::CopySignToAbs(hn::IfThenElse(hn::Ge(size, one), far, near), x);
  }
}

template <typename V>
HWY_INLINE V RaisedTo(V a, V b) {
  const hn::DFromV<V> d;
  if (hn::AllTrue(d, hn::Eq(b, hn::Set(d, 2)))) return hn::Mul(a, a);
  return LaneByLane(Power<hn::TFromV<V>>, a, b);
}

template <typename V>
HWY_INLINE V Leak(V x, V slope) {
  const V zero = hn::Zero(hn::DFromV<V>());
  const V leaked = hn::IfThenZeroElse(hn::Eq(slope, zero), hn::Mul(slope, x));
  return hn::IfThenElse(hn::Le(x, zero), leaked, x);
}

// The real part of each number is in an even lane.
template <typename V>
HWY_INLINE V ComplexProduct(V a, V b) {
  const V straight = hn::Mul(a, hn::DupEven(b));
  const V crossed = hn::Mul(hn::Reverse2(hn::DFromV<V>(), a), hn::DupOdd(b));
  return hn::OddEven(hn::Add(straight, crossed), hn::Sub(straight, crossed));
}

// If the sign of an integer type makes no difference to a function, both types share one kernel.
enum class Sign : bool { kMatters, kIgnored };

#define EXPRESSION(Name, sign, parameters, ...)   \
  struct Name {                                   \
    static constexpr Sign kSign = Sign::sign;     \
    template <typename V>                         \
    HWY_INLINE auto operator() parameters const { \
      return __VA_ARGS__;                         \
    }                                             \
  }

EXPRESSION(Cast, kMatters, (V x), x);  // Between float32 and a half type. casts.cc has the rest.
EXPRESSION(Where, kIgnored, (auto condition, V a, V b), hn::IfThenElse(condition, a, b));

EXPRESSION(Add, kIgnored, (V a, V b), hn::Add(a, b));
EXPRESSION(Subtract, kIgnored, (V a, V b), hn::Sub(a, b));
EXPRESSION(Multiply, kIgnored, (V a, V b), hn::Mul(a, b));
EXPRESSION(ComplexMultiply, kMatters, (V a, V b), ComplexProduct(a, b));
EXPRESSION(Divide, kMatters, (V a, V b), hn::Div(a, b));
EXPRESSION(TruncateDivide, kMatters, (V a, V b),
           LaneByLane(TruncatedQuotient<hn::TFromV<V>>, a, b));
EXPRESSION(Pow, kMatters, (V a, V b), RaisedTo(a, b));
EXPRESSION(Maximum, kMatters, (V a, V b), MaxOrNaN(a, b));
EXPRESSION(Minimum, kMatters, (V a, V b), MinOrNaN(a, b));

EXPRESSION(Equal, kIgnored, (V a, V b), hn::Eq(a, b));
EXPRESSION(NotEqual, kIgnored, (V a, V b), hn::Not(hn::Eq(a, b)));  // hn::Ne is false for NaN.
EXPRESSION(Less, kMatters, (V a, V b), hn::Lt(a, b));
EXPRESSION(LessEqual, kMatters, (V a, V b), hn::Le(a, b));

EXPRESSION(Sqrt, kMatters, (V x), hn::Sqrt(x));
EXPRESSION(Log, kMatters, (V x), LaneByLane([](auto v, auto) { return std::log(v); }, x, x));
EXPRESSION(Erf, kMatters, (V x), ErrorFunction(x));

EXPRESSION(Relu, kMatters, (V x, V high), AtMost(high, Rectified(x)));
EXPRESSION(Clip, kMatters, (V x, V low, V high), AtMost(high, AtLeast(low, x)));
EXPRESSION(LeakyRelu, kMatters, (V x, V slope, V high), AtMost(high, Leak(x, slope)));
EXPRESSION(Sigmoid, kMatters, (V x), HWY_NAMESPACE::Sigmoid(x));
EXPRESSION(HardSigmoid, kMatters, (V x, V slope, V offset),
           WithinUnit(hn::Add(hn::Mul(slope, x), offset)));
EXPRESSION(HardSwish, kMatters, (V x), HWY_NAMESPACE::HardSwish(x));

#undef EXPRESSION

}  // namespace opkiln::HWY_NAMESPACE::expression
HWY_AFTER_NAMESPACE();
