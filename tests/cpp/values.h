// Arrays of any numeric dtype as lists of doubles, so that one reference, with no template, serves
// all dtypes. A complex element is two values.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "arrays.h"
#include "core/scalar.h"

namespace opkiln::test {

using Reals = std::vector<double>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

std::vector<DType> DTypesWhere(const std::function<bool(DType)>& wanted);
inline bool IsReal(DType dtype) { return IsInteger(dtype) || IsFloat(dtype); }

// Dense. Integers wrap, and the half types are rounded by way of float, as in the kernels.
Array ArrayOf(DType dtype, const Ints& shape, const Reals& values);
Scalar ScalarOf(DType dtype, double value);

// Whole numbers of magnitude below 32. Short sums of their products are exact in float, so results
// do not depend on the order of the terms or on fused multiply-adds, and compare bit for bit.
Array WholeNumbers(DType dtype, const Ints& shape, Layout layout, uint64_t seed);

// Dense floats, drawn from NaN, the infinities, the signed zeros and a few others.
Array SpecialValues(DType dtype, const Ints& shape, uint64_t seed);

// In row-major order. The tensor must be dense.
Reals ValuesOf(const Array& x);
Reals ValuesOf(const Tensor& x);

// Both are dense. Bit for bit, except that any NaN matches any other.
testing::AssertionResult SameValues(const Tensor& actual, const Array& expected);

}  // namespace opkiln::test
