// The expression of each function in kernels/functions.def, on vectors. A half type's are floats.
#pragma once

#include "backends/cpu/map/simd/activations.h"
#include "backends/cpu/map/simd/arithmetic.h"
#include "backends/cpu/map/simd/trigonometric.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE::expression {

// If the sign of an integer type makes no difference to a function, both types share one kernel.
enum class Signedness : bool { kMatters, kIgnored };

#define EXPRESSION(Name, sign, parameters, ...)           \
  struct Name {                                           \
    static constexpr Signedness kSign = Signedness::sign; \
    template <typename V>                                 \
    HWY_INLINE auto operator() parameters const {         \
      return __VA_ARGS__;                                 \
    }                                                     \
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
EXPRESSION(FloorDivide, kMatters, (V a, V b), LaneByLane(FlooredQuotient<hn::TFromV<V>>, a, b));
EXPRESSION(Remainder, kMatters, (V a, V b), LaneByLane(FlooredRemainder<hn::TFromV<V>>, a, b));
EXPRESSION(Fmod, kMatters, (V a, V b), LaneByLane(TruncatedRemainder<hn::TFromV<V>>, a, b));
EXPRESSION(Pow, kMatters, (V a, V b), PowerOf(a, b));
EXPRESSION(Maximum, kMatters, (V a, V b), MaxOrNaN(a, b));
EXPRESSION(Minimum, kMatters, (V a, V b), MinOrNaN(a, b));
EXPRESSION(Negative, kIgnored, (V x), Negated(x));
EXPRESSION(Abs, kMatters, (V x), hn::Abs(x));
EXPRESSION(Sign, kMatters, (V x), SignOf(x));

EXPRESSION(BitwiseAnd, kIgnored, (V a, V b), hn::And(a, b));
EXPRESSION(BitwiseOr, kIgnored, (V a, V b), hn::Or(a, b));
EXPRESSION(BitwiseXor, kIgnored, (V a, V b), hn::Xor(a, b));
EXPRESSION(LeftShift, kIgnored, (V a, V b), ShiftedLeft(a, b));
EXPRESSION(RightShift, kMatters, (V a, V b), ShiftedRight(a, b));

EXPRESSION(Equal, kIgnored, (V a, V b), hn::Eq(a, b));
EXPRESSION(NotEqual, kIgnored, (V a, V b), hn::Not(hn::Eq(a, b)));  // hn::Ne is false for NaN.
EXPRESSION(Less, kMatters, (V a, V b), hn::Lt(a, b));
EXPRESSION(LessEqual, kMatters, (V a, V b), hn::Le(a, b));

// Without an instruction for these, Highway loses the sign of a zero.
EXPRESSION(Floor, kMatters, (V x), hn::CopySign(hn::Floor(x), x));
EXPRESSION(Ceil, kMatters, (V x), hn::CopySign(hn::Ceil(x), x));
EXPRESSION(Round, kMatters, (V x), hn::CopySign(hn::Round(x), x));
EXPRESSION(Trunc, kMatters, (V x), hn::CopySign(hn::Trunc(x), x));

EXPRESSION(Sqrt, kMatters, (V x), hn::Sqrt(x));
EXPRESSION(Exp, kMatters, (V x), ExpOf(x));
EXPRESSION(Expm1, kMatters, (V x), Expm1Of(x));
EXPRESSION(Log, kMatters, (V x), LogOf(x));
EXPRESSION(Log1p, kMatters, (V x), Log1pOf(x));
EXPRESSION(Log2, kMatters, (V x), Log2Of(x));
EXPRESSION(Log10, kMatters, (V x), Log10Of(x));
EXPRESSION(Sin, kMatters, (V x), SinOf(x));
EXPRESSION(Cos, kMatters, (V x), CosOf(x));
EXPRESSION(Tan, kMatters, (V x), TanOf(x));
EXPRESSION(Sinh, kMatters, (V x), SinhOf(x));
EXPRESSION(Cosh, kMatters, (V x), CoshOf(x));
EXPRESSION(Tanh, kMatters, (V x), TanhOf(x));
EXPRESSION(Asinh, kMatters, (V x), AsinhOf(x));
EXPRESSION(Acosh, kMatters, (V x), AcoshOf(x));
EXPRESSION(Atanh, kMatters, (V x), AtanhOf(x));
EXPRESSION(Erf, kMatters, (V x), ErfOf(x));
EXPRESSION(Asin, kMatters, (V x), Atan2Of(x, OtherLeg(x)));
EXPRESSION(Acos, kMatters, (V x), Atan2Of(OtherLeg(x), x));
EXPRESSION(Atan, kMatters, (V x), Atan2Of(x, All<V>(1)));
EXPRESSION(Atan2, kMatters, (V y, V x), Atan2Of(y, x));

EXPRESSION(Relu, kMatters, (V x, V high), AtMost(high, Rectified(x)));
EXPRESSION(Clip, kMatters, (V x, V low, V high), AtMost(high, AtLeast(low, x)));
EXPRESSION(LeakyRelu, kMatters, (V x, V slope, V high), AtMost(high, Leak(x, slope)));
EXPRESSION(Sigmoid, kMatters, (V x), HWY_NAMESPACE::Sigmoid(x));
EXPRESSION(HardSigmoid, kMatters, (V x, V slope, V offset),
           WithinUnit(hn::Add(hn::Mul(slope, x), offset)));
EXPRESSION(HardSwish, kMatters, (V x), HWY_NAMESPACE::HardSwish(x));
EXPRESSION(Gelu, kMatters, (V x), GeluOf(x));
EXPRESSION(GeluTanh, kMatters, (V x), GeluTanhOf(x));
EXPRESSION(Silu, kMatters, (V x), SiluOf(x));
EXPRESSION(RoughGelu, kMatters, (V x), RoughGeluOf(x));
EXPRESSION(RoughSilu, kMatters, (V x), RoughSiluOf(x));
EXPRESSION(Softplus, kMatters, (V x), SoftplusOf(x));

#undef EXPRESSION

}  // namespace opkiln::HWY_NAMESPACE::expression
HWY_AFTER_NAMESPACE();
