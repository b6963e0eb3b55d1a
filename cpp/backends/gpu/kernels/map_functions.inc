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

// 2 sqrt(2 / pi) (x + 0.044715 x^3). A float32 kernel may hold no float64 literal, hence the sums.
FUNCTION Vec GeluGate(Vec x) {
  const Acc slope = (Acc)0x1.988454p+0F + (Acc)-0x1.857936p-25F + (Acc)0x1.p-52F;
  return x * slope * (One() + x * x * ((Acc)44715 / (Acc)1000000));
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
