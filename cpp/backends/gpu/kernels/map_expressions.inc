// The expression for each function of kernels/functions.def, over its operands a, b and c. These
// are Vecs of the kernel's type, in which a bool is 0 or 1, and a half type is a float. A function
// has one line ON_REALS, or a line ON_FLOATS and one ON_INTEGERS as far as it takes those. A
// function of bools alone needs a line ON_INTEGERS. What does not fit a line goes in
// map_functions.inc.
// clang-format off

ON_REALS(Cast, a)  // Loading, rounding and storing do the work.
ON_REALS(Where, Select(a != Zero(), b, c))

ON_REALS(Add, FromRing(ToRing(a) + ToRing(b)))
ON_REALS(Subtract, FromRing(ToRing(a) - ToRing(b)))
ON_REALS(Multiply, Product(a, b))
ON_FLOATS(Divide, a / b)
ON_INTEGERS(TruncateDivide, TruncatedQuotient(a, b))
ON_FLOATS(Pow, FloatPower(a, b))
ON_INTEGERS(Pow, IntegerPower(a, b))
ON_REALS(Maximum, MaxOrNaN(a, b))
ON_REALS(Minimum, MinOrNaN(a, b))

ON_REALS(Equal, Truth(a == b))
ON_REALS(NotEqual, Truth(a != b))
ON_REALS(Less, Truth(a < b))
ON_REALS(LessEqual, Truth(a <= b))

ON_FLOATS(Sqrt, MATH1(sqrt, a))
ON_FLOATS(Log, MATH1(log, a))
ON_FLOATS(Erf, MATH1(erf, a))

ON_REALS(Relu, AtMost(b, Rectified(a)))
ON_REALS(Clip, AtMost(c, AtLeast(b, a)))
ON_FLOATS(LeakyRelu, AtMost(c, Select(a <= Zero(), Select(b == Zero(), Zero(), b * a), a)))
ON_FLOATS(Sigmoid, Sigmoid(a))
ON_FLOATS(HardSigmoid, AtMost(One(), AtLeast(Zero(), a * b + c)))
ON_FLOATS(HardSwish, HardSwish(a))
