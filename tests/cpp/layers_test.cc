// These keep the norms, attention and resizing between guard pages, on inputs whose results are
// plain to see. pytest compares their values in general.
#include <gtest/gtest.h>

#include "ops/network_ops.h"
#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

Array AllOf(DType dtype, const Ints& shape, double value) {
  return ArrayOf(dtype, shape, Reals(DimsOf(shape).Product(), value));
}

void ExpectAllNear(const Tensor& x, double expected) {
  for (const double value : ValuesOf(x)) ASSERT_NEAR(value, expected, 1e-4);
}

TEST(Normalize, TurnsARowOfOneValueIntoTheBias) {
  Sweep sweep("normalize");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const int64_t length : {1, 7, 64, 131}) {
      const Array x = AllOf(dtype, {3, length}, 5);
      const Array bias = AllOf(dtype, {length}, 2);
      sweep.Run(Describe(x), [&](GuardedContext& ctx) {
        const Tensor operands[] = {ctx.Place(x), ctx.Place(bias), ctx.Place(bias)};
        ExpectAllNear(Normalize(ctx, Normalization::kLayer, operands, 1e-5, dtype), 2);
      });
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Attention, GivesTheValueThatAllKeysHave) {
  Sweep sweep("attention");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const int64_t queries : {1, 67}) {
      const Array q = WholeNumbers(dtype, {2, queries, 11}, Layout::kDense, 0);
      const Array k = WholeNumbers(dtype, {1, 101, 11}, Layout::kDense, 1);
      const Array v = AllOf(dtype, {1, 101, 37}, 3);
      const Array mask = WholeNumbers(dtype, {queries, 101}, Layout::kDense, 2);
      sweep.Run(Describe(q), [&](GuardedContext& ctx) {
        const Tensor operands[] = {ctx.Place(q), ctx.Place(k), ctx.Place(v), ctx.Place(mask)};
        ExpectAllNear(Attention(ctx, operands, /*causal=*/true, 0.01, dtype), 3);
      });
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Resize, KeepsAnImageOfOneColour) {
  Sweep sweep("resample");
  for (const ScalarType type : {ScalarType::kUInt8, ScalarType::kFloat32, ScalarType::kFloat64}) {
    for (const int64_t channels : {1, 3, 5, 35}) {
      const Array x = AllOf(DTypeOf(type), {2, 9, 29, channels}, 77);
      for (const Pair size : {Pair{4, 7}, Pair{13, 31}, Pair{9, 2}, Pair{3, 29}}) {
        sweep.Run(Describe(x), [&](GuardedContext& ctx) {
          ExpectAllNear(
              Resize(ctx, ctx.Place(x), size, {Interpolation::kCubic, true, false}, x.dtype), 77);
        });
      }
    }
  }
  sweep.ExpectEveryCandidateRan();
}

}  // namespace
}  // namespace opkiln::test
