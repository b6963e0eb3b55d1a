#include <gtest/gtest.h>

#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

// Both have rank 3, and a batch of 1 broadcasts.
Array ExpectedProducts(const Array& a, const Array& b) {
  const Ints shape{std::max(a.shape[0], b.shape[0]), a.shape[1], b.shape[2]};
  const int64_t k = a.shape[2];
  const Reals left = ValuesOf(a);
  const Reals right = ValuesOf(b);
  Reals sums;
  for (int64_t item = 0; item < shape[0]; ++item) {
    for (int64_t row = 0; row < shape[1]; ++row) {
      for (int64_t column = 0; column < shape[2]; ++column) {
        double& sum = sums.emplace_back();
        for (int64_t i = 0; i < k; ++i) {
          sum += left[(item % a.shape[0] * shape[1] + row) * k + i] *
                 right[(item % b.shape[0] * k + i) * shape[2] + column];
        }
      }
    }
  }
  return ArrayOf(a.dtype, shape, sums);
}

void SweepMatMul(Sweep& sweep, const Array& a, const Array& b, bool packs = false) {
  const Array expected = ExpectedProducts(a, b);
  sweep.Run(Describe(a) + " times " + Describe(b), [&](GuardedContext& ctx) {
    ctx.packs = packs;
    EXPECT_TRUE(SameValues(ctx.Call("matmul", {ctx.Place(a), ctx.Place(b)}, a.dtype), expected));
  });
}

TEST(MatMul, ReadsBatchesOfEveryLayout) {
  Sweep sweep("matmul");
  for (const ScalarType scalar : {ScalarType::kFloat16, ScalarType::kFloat32}) {
    for (const Layout layout : kLayouts) {
      for (const int64_t m : {1, 5, 14}) {
        const auto make = [&](const Ints& shape) {
          return WholeNumbers(DTypeOf(scalar), shape, layout, m);
        };
        SweepMatMul(sweep, make({3, m, 9}), make({3, 9, 19}));
        SweepMatMul(sweep, make({1, m, 9}), make({3, 9, 2}));
        SweepMatMul(sweep, make({3, m, 260}), make({1, 260, 3}));
      }
    }
  }
  sweep.ExpectEveryCandidateRan("matmul.bfloat16");
}

TEST(MatMul, RunsOnAPackedMatrixWithAnyNumberOfRows) {
  Sweep sweep("matmul");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    const Array b = WholeNumbers(dtype, {1, 300, 83}, Layout::kDense, 1);
    for (const int64_t m : {1, 7, 25})
      SweepMatMul(sweep, WholeNumbers(dtype, {1, m, 300}, Layout::kSliced, 2), b, /*packs=*/true);
  }
}

}  // namespace
}  // namespace opkiln::test
