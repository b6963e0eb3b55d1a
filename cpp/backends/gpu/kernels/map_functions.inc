// Makes a function such as FnAdd(a, b, c) from each of the expressions, and holds their helpers.

#define Truth(test) Select(test, One(), Zero())

FUNCTION Vec Product(Vec a, Vec b) { return FromRing(ToRing(a) * ToRing(b)); }

FUNCTION bool IsEverywhere(Vec v, Acc value) {
  VecLanes parts;
  parts.whole = v;
  int others = 0;
  UNROLL
  for (int k = 0; k < kWidth; ++k) others |= parts.lanes[k] != value;
  return others == 0;
}

// 1 where a remainder with the sign of the dividend is not one with the sign of the divisor b.
FUNCTION Vec SignsDiffer(Vec rest, Vec b) {
  return Select(rest == Zero(), Zero(), Truth(Truth(rest > Zero()) != Truth(b > Zero())));
}
FUNCTION Vec Floored(Vec rest, Vec b) {
  return Select(SignsDiffer(rest, b) != Zero(), FromRing(ToRing(rest) + ToRing(b)), rest);
}

#if MAY_BE_FLOAT
FUNCTION Vec FloatRemainder(Vec a, Vec b) {
  const Vec rest = MATH2(fmod, a, b);
  return Select(rest == Zero(), MATH2(copysign, Zero(), b), Floored(rest, b));
}

// It comes from the remainder, so that the two agree: 1 // 0.1 is 9.
FUNCTION Vec FloatQuotient(Vec a, Vec b) {
  const Vec rest = MATH2(fmod, a, b);
  const Vec rough = (a - rest) / b - SignsDiffer(rest, b);
  const Vec whole = MATH1(floor, rough);
  const Vec nearest = whole + Truth(rough - whole > (Vec)((Acc)0.5F));
  return Select(b == Zero(), a / b,
                Select(rough == Zero(), MATH2(copysign, Zero(), a / b), nearest));
}

// One huge lane makes PoCL 3.1 reduce the others as if they were huge too, and get them wrong. So
// the others are then computed without it.
FUNCTION Vec IsHuge(Vec x) { return One() - Truth(MATH1(fabs, x) < (Vec)((Acc)0x1p23F)); }
#define PERIODIC(name, x)                                                   \
  (IsEverywhere(IsHuge(x), 0) ? MATH1(name, x)                              \
                              : Select(IsHuge(x) != Zero(), MATH1(name, x), \
                                       MATH1(name, Select(IsHuge(x) != Zero(), Zero(), x))))

// Keeps -inf, times a gate of 0, from giving NaN.
FUNCTION Vec Finite(Vec x) { return AtLeast((Vec)(LowestFinite()), x); }

// A constant that is the sum of three floats, as a float32 kernel may hold no float64 literal.
// `error` is what rounding it to an Acc loses.
FUNCTION Vec SumOfParts(float high, float middle, float low, Vec* error) {
  const Acc whole = (Acc)high + (Acc)middle + (Acc)low;
  *error = (Vec)((Acc)((Acc)high - whole + (Acc)middle + (Acc)low));
  return (Vec)(whole);
}

// x / (1 + exp(-gate)), where the gate has the sign of x, and its size is `size` + `error`. Far
// down the tail the exponential is subnormal before the result is, so it is taken in two halves.
FUNCTION Vec Gated(Vec x, Vec size, Vec error) {
  const Vec is_far = Truth((Vec)Select(x < Zero(), size, Zero()) > (Vec)((Acc)64));
  const Vec rough = Exp(Select(is_far != Zero(), size * (Acc)-0.5F, -size));
  const Vec e = Fma(-error, rough, rough);
  const Vec tail =
      Select(is_far != Zero(), (Vec)(Finite(x) * e * rough), (Vec)(x * e / (One() + e)));
  return Select(x < Zero(), tail, (Vec)(x / (One() + e)));
}

// An exponential multiplies its argument's error by as much as that argument. So in these two, the
// rounding errors on the way to it are carried along.
FUNCTION Vec Gelu(Vec x) {
  Vec root_error;
  const Vec root =
      SumOfParts(0x1.6a09e6p-1F, 0x1.9fcef4p-27F, -0x1.b7ba68p-52F, &root_error);  // Of 1/2.
  const Vec a = -AtLeast((Vec)((Acc)-40), AtMost((Vec)((Acc)40), x));
  const Vec z = a * root;
  const Vec error = Fma(a, root_error, Fma(a, root, -z));
  const Vec slope = z + MATH1(sqrt, Fma(z, z, (Vec)((Acc)1.27F)));  // About that of -log(erfc).
  const Vec half_x = Finite(x) * (Acc)0.5F;
  const Vec y = half_x * MATH1(erfc, z);
  return Select(x < Zero(), MATH2(copysign, Fma(-error * slope, y, y), x), y);
}

// The gate is 2 sqrt(2 / pi) (x + 0.044715 x^3).
FUNCTION Vec GeluTanh(Vec x) {
  Vec linear_error;
  Vec cubic_error;
  const Vec linear = SumOfParts(0x1.988454p+0F, -0x1.857936p-25F, 0x1.1a1f96p-53F, &linear_error);
  const Vec cubic = SumOfParts(0x1.2444f2p-4F, 0x1.49b16ap-29F, -0x1.42d908p-54F, &cubic_error);
  const Vec a = AtMost((Vec)((Acc)32), MATH1(fabs, x));
  const Vec square = a * a;
  const Vec term = cubic * square;
  const Vec factor = term + linear;
  const Vec error =
      Fma(cubic, Fma(a, a, -square), Fma(cubic_error, square, Fma(cubic, square, -term))) +
      (AtMost(term, linear) - (factor - AtLeast(term, linear)) + linear_error);
  const Vec gate = a * factor;
  return Gated(x, gate, Fma(a, error, Fma(a, factor, -gate)));
}

FUNCTION Vec FloatPower(Vec a, Vec b) {
  if (IsEverywhere(b, 2)) return a * a;
  return Select(b == (Vec)((Acc)2), a * a, MATH2(pow, a, b));
}

FUNCTION Vec Sigmoid(Vec x) {
  const Vec e = Exp(Select(x < Zero(), x, -x));
  return Select(x < Zero(), e, One()) / (One() + e);
}
#endif

#if MAY_BE_INTEGER
// 1 where v is -1, which an unsigned value never is.
FUNCTION Vec IsMinusOne(Vec v) { return Select(v < Zero(), Truth(v == (Vec)((Acc)-1)), Zero()); }

// A processor traps on dividing by 0, and on dividing the lowest value by -1.
FUNCTION Vec TruncatedQuotient(Vec a, Vec b) {
  const Vec is_special = Select(b == Zero(), One(), IsMinusOne(b));
  const Vec quotient = a / Select(is_special != Zero(), One(), b);
  return Select(is_special != Zero(), Product(a, b), quotient);
}

FUNCTION Vec TruncatedRemainder(Vec a, Vec b) {
  const Vec rest = FromRing(ToRing(a) - ToRing(Product(TruncatedQuotient(a, b), b)));
  return Select(b == Zero(), Zero(), rest);
}

// It equals the count unless that shifts every bit out.
FUNCTION Vec ShiftCount(Vec count) { return count & (Vec)((Acc)(8 * sizeof(Acc) - 1)); }

FUNCTION Vec IntegerPower(Vec a, Vec b) {
  Vec power = One();
  Vec square = a;
  // Of a negative exponent, only whether it is odd matters.
  for (Vec bits = Select(b < Zero(), (Vec)(b & One()), b); !IsEverywhere(bits, 0); bits >>= 1) {
    power = Select((Vec)(bits & One()) != Zero(), Product(power, square), power);
    square = Product(square, square);
  }
  const Vec is_unit = Select(a == One(), One(), IsMinusOne(a));
  return Select(b < Zero(), Product(power, is_unit), power);
}
#endif

#define ON_REALS(Name, expression) \
  FUNCTION Vec Fn##Name(Vec a, Vec b, Vec c) { return expression; }
#if MAY_BE_FLOAT && MAY_BE_INTEGER
#define ON_FLOATS(Name, expression)          \
  FUNCTION Vec Fn##Name(Vec a, Vec b, Vec c) \
    requires(kIsFloat)                       \
  {                                          \
    return expression;                       \
  }
#define ON_INTEGERS(Name, expression)        \
  FUNCTION Vec Fn##Name(Vec a, Vec b, Vec c) \
    requires(!kIsFloat)                      \
  {                                          \
    return expression;                       \
  }
#elif MAY_BE_FLOAT
#define ON_FLOATS ON_REALS
#define ON_INTEGERS(Name, expression)
#else
#define ON_FLOATS(Name, expression)
#define ON_INTEGERS ON_REALS
#endif
#include "backends/gpu/kernels/map_expressions.inc"
