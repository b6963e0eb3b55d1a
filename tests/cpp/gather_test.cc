#include <gtest/gtest.h>

#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

TEST(Gather, TakesRunsOfAnyWidth) {
  const Reals chosen = {4, -5, 0, -1, 2, 2};
  Sweep sweep("gather");
  for (const ScalarType index_type : {ScalarType::kInt8, ScalarType::kInt32, ScalarType::kInt64}) {
    const Array indices = ArrayOf(DTypeOf(index_type), {6}, chosen);
    for (const int64_t width : {1, 2, 3, 4, 8, 67}) {
      const Array x = RandomArray(OpaqueOf(1), {3, 5, width}, Layout::kDense, width);
      Bytes expected;
      for (int64_t table = 0; table < 3; ++table) {
        for (const double index : chosen) {
          const auto run =
              x.storage.begin() + (table * 5 + (static_cast<int64_t>(index) + 5) % 5) * width;
          expected.insert(expected.end(), run, run + width);
        }
      }
      sweep.Run(Describe(x), [&](GuardedContext& ctx) {
        const Tensor out =
            ctx.Call("take", {ctx.Place(x), ctx.Place(indices)}, x.dtype, {int64_t{1}});
        EXPECT_TRUE(SameBytes(BytesOf(out), expected));
      });
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Gather, RefusesAnIndexJustOutOfRange) {
  const Array x = RandomArray(OpaqueOf(4), {5}, Layout::kDense, 0);
  Sweep sweep("gather");
  for (const double bad : {5, -6}) {
    const Array indices = ArrayOf(DTypeOf(ScalarType::kInt64), {2}, {0, bad});
    sweep.Run(Join(bad), [&](GuardedContext& ctx) {
      EXPECT_THROW(ctx.Call("take", {ctx.Place(x), ctx.Place(indices)}, x.dtype, {int64_t{0}}),
                   IndexError);
    });
  }
}

}  // namespace
}  // namespace opkiln::test
