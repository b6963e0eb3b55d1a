#include <gtest/gtest.h>

#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

using enum ScalarType;

// Scatters three rows of updates into four rows, with 70 columns for the threads to share.
void CheckScatter(Sweep& sweep, ScalarType type, Combine combine,
                  double (*combined)(double, double)) {
  constexpr int64_t kColumns = 70;
  const DType dtype = DTypeOf(type);
  Reals given;
  Reals updates;
  Reals indices;
  for (int64_t i = 0; i < 4 * kColumns; ++i) given.push_back(static_cast<double>(i % 5));
  Reals expected = given;
  for (int64_t i = 0; i < 3 * kColumns; ++i) {
    const int64_t column = i % kColumns;
    const int64_t row = (combine == Combine::kReplace ? i / kColumns + column : i / 3) % 4;
    indices.push_back(static_cast<double>(i % 2 == 0 ? row : row - 4));
    updates.push_back(static_cast<double>(i % 3));
    double& item = expected[row * kColumns + column];
    item = combined(item, updates.back());
  }
  const Array arrays[] = {
      ArrayOf(dtype, {4, kColumns}, given), ArrayOf(dtype, {3, kColumns}, updates),
      ArrayOf(DTypeOf(kInt32), {3, kColumns}, indices), ArrayOf(dtype, {4, kColumns}, expected)};
  sweep.Run(Describe(arrays[0]), [&](GuardedContext& ctx) {
    const Tensor out = ctx.Call("scatter_elements",
                                {ctx.Place(arrays[0]), ctx.Place(arrays[1]), ctx.Place(arrays[2])},
                                dtype, {int64_t{0}, static_cast<int64_t>(combine)});
    EXPECT_TRUE(SameBytes(BytesOf(out), BytesOf(ctx.Place(arrays[3]))));
  });
}

TEST(Scatter, ReplacesItemsOfAnyWidth) {
  Sweep sweep("scatter");
  for (const ScalarType type : {kInt8, kFloat16, kFloat32, kInt64})
    CheckScatter(sweep, type, Combine::kReplace, [](double, double b) { return b; });
  sweep.ExpectEveryCandidateRan();
}

TEST(Scatter, CombinesUpdatesThatMeet) {
  Sweep sweep("scatter");
  for (const ScalarType type : {kUInt8, kInt32, kInt64, kUInt64, kFloat16, kFloat32, kFloat64}) {
    CheckScatter(sweep, type, Combine::kAdd, [](double a, double b) { return a + b; });
    CheckScatter(sweep, type, Combine::kMultiply, [](double a, double b) { return a * b; });
    CheckScatter(sweep, type, Combine::kMax, [](double a, double b) { return std::max(a, b); });
    CheckScatter(sweep, type, Combine::kMin, [](double a, double b) { return std::min(a, b); });
  }
}

}  // namespace
}  // namespace opkiln::test
