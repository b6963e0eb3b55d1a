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

#if MAY_BE_FLOAT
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
