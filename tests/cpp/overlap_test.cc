#include "core/overlap.h"

#include <gtest/gtest.h>

#include "views.h"

namespace opkiln::test {
namespace {

bool OverlapEitherWay(const Tensor& a, const Tensor& b) {
  EXPECT_EQ(MayOverlap(a, b), MayOverlap(b, a));
  return MayOverlap(a, b);
}

TEST(MayOverlap, IsExactToTheByteAtBothEnds) {
  // Both hold bytes [100, 116).
  for (const FloatView& x : {FloatView({4}, {4}, 100), FloatView({2, 2}, {-8, 4}, 108)}) {
    for (int64_t start = 90; start < 120; ++start) {
      EXPECT_EQ(OverlapEitherWay(x, FloatView({}, {}, start)), start > 96 && start < 116) << start;
    }
  }
}

TEST(MayOverlap, CountsInterleavedTensors) {
  EXPECT_TRUE(OverlapEitherWay(FloatView({4}, {8}, 0), FloatView({4}, {8}, 4)));
}

TEST(MayOverlap, IgnoresEmptyTensorsAndTheLengthOfABroadcast) {
  EXPECT_FALSE(OverlapEitherWay(FloatView({8}, {4}), FloatView({3, 0}, {4, 4}, 8)));
  EXPECT_FALSE(OverlapEitherWay(FloatView({100}, {0}), FloatView({8}, {4}, 4)));
}

TEST(IsSameView, IgnoresOnlyTheStridesOfUnitAxes) {
  const FloatView x({1, 2, 2}, {16, 8, 4});
  EXPECT_TRUE(IsSameView(x, FloatView({1, 2, 2}, {0, 8, 4})));
  EXPECT_FALSE(IsSameView(x, FloatView({1, 2, 2}, {16, 4, 8})));
  EXPECT_FALSE(IsSameView(x, FloatView({1, 2, 2}, {16, 8, 4}, 4)));
  EXPECT_FALSE(IsSameView(x, FloatView({2, 2}, {8, 4})));
  Tensor integers = x.View(x.shape, x.strides);
  integers.dtype = DTypeOf(ScalarType::kInt32);
  EXPECT_FALSE(IsSameView(x, integers));
}

TEST(RepeatsElements, NeedsALongAxisOfStrideZero) {
  EXPECT_TRUE(RepeatsElements(FloatView({2, 3}, {0, 4})));
  EXPECT_FALSE(RepeatsElements(FloatView({1, 3}, {0, 4})));
  EXPECT_FALSE(RepeatsElements(FloatView({2, 0}, {0, 4})));
}

}  // namespace
}  // namespace opkiln::test
