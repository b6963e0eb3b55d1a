#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ops/network_ops.h"
#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

// Along axis 1 of [outer, length, inner].
Reals SoftmaxOf(const Array& x) {
  const int64_t length = x.shape[1];
  const int64_t inner = x.shape[2];
  Reals values = ValuesOf(x);
  for (int64_t row = 0; row < x.shape[0] * inner && length > 0; ++row) {
    double* first = &values[row / inner * length * inner + row % inner];
    double max = -kInf;
    for (int64_t i = 0; i < length; ++i) max = std::max(max, first[i * inner]);
    long double sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += first[i * inner] = std::exp(first[i * inner] - max);
    for (int64_t i = 0; i < length; ++i) first[i * inner] /= static_cast<double>(sum);
  }
  return values;
}

// The documented bound. The half types add one rounding, which may be to a subnormal float16.
double SoftmaxTolerance(DType dtype, double exact) {
  if (exact == 0) return 0;
  if (dtype.scalar == ScalarType::kFloat64) return 1e-12 * exact;
  if (dtype.scalar == ScalarType::kFloat32) return 2e-5 * exact;
  if (dtype.scalar == ScalarType::kBFloat16) return (2e-5 + 0x1p-8) * exact;
  return (2e-5 + 0x1p-11) * std::max(exact, 0x1p-14);
}

testing::AssertionResult NearSoftmax(const Tensor& actual, const Reals& exact) {
  const Reals found = ValuesOf(actual);
  for (size_t i = 0; i < exact.size(); ++i) {
    if (std::isnan(exact[i]) && std::isnan(found.at(i))) continue;
    if (std::abs(found.at(i) - exact[i]) <= SoftmaxTolerance(actual.dtype, exact[i])) continue;
    return testing::AssertionFailure()
           << "value " << i << " is " << found[i] << ", not " << exact[i];
  }
  return testing::AssertionSuccess();
}

void SweepSoftmax(Sweep& sweep, const Array& x) {
  const Reals exact = SoftmaxOf(x);
  Bytes checked;  // Most runs repeat the bits of the last, which need no second look.
  sweep.Run(Describe(x), [&](GuardedContext& ctx) {
    const Tensor out = Softmax(ctx, ctx.Place(x), 1, x.dtype);
    if (SameBytes(BytesOf(out), checked)) return;
    EXPECT_TRUE(NearSoftmax(out, exact));
    checked.assign(BytesOf(out).begin(), BytesOf(out).end());
  });
}

TEST(Softmax, NormalisesRowsOfEveryLengthAndStridedOnes) {
  const Ints shapes[] = {{2, 0, 1},    {1, 1, 1},     {16, 1, 1},  {17, 3, 1},
                         {131, 10, 1}, {65, 32, 1},   {35, 33, 1}, {3, 64, 1},
                         {2, 1155, 1}, {1, 16385, 1}, {3, 5, 2},   {2, 21, 17},
                         {1, 65, 83},  {1, 1100, 3},  {19, 16, 1}, {6, 255, 1}};
  Sweep sweep("softmax");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const Ints& shape : shapes) {
      SweepSoftmax(sweep, WholeNumbers(dtype, shape, Layout::kDense, 0));
    }
  }
  sweep.ExpectEveryCandidateRan();
}

// A strided input is copied to the result, on which the kernel then works.
TEST(Softmax, WorksInPlace) {
  Sweep sweep("softmax");
  for (const ScalarType scalar : {ScalarType::kFloat16, ScalarType::kFloat32}) {
    for (const Ints& shape :
         {Ints{70, 7, 1}, Ints{4, 99, 1}, Ints{21, 31, 1}, Ints{1, 16400, 1}, Ints{1, 300, 19}}) {
      SweepSoftmax(sweep, WholeNumbers(DTypeOf(scalar), shape, Layout::kStepped, 0));
    }
  }
}

TEST(Softmax, ConfinesNanAndInfinitiesToTheirRows) {
  Sweep sweep("softmax");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const Ints& shape : {Ints{99, 1, 1}, Ints{200, 3, 1}, Ints{50, 17, 1}, Ints{2, 3, 99}}) {
      SweepSoftmax(sweep, SpecialValues(dtype, shape, 0));
    }
  }
}

}  // namespace
}  // namespace opkiln::test
