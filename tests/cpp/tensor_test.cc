#include "core/tensor.h"

#include <gtest/gtest.h>

#include <optional>

#include "views.h"

namespace opkiln::test {
namespace {

std::optional<Ints> BroadcastStrides(const Tensor& x, const Ints& shape) {
  Arena arena;
  const std::optional<Tensor> view = BroadcastTo(arena, x, DimsOf(shape));
  if (!view) return std::nullopt;
  EXPECT_EQ(IntsOf(view->shape), shape);
  EXPECT_EQ(HostAddress(*view), HostAddress(x));
  return IntsOf({view->strides, view->rank()});
}

TEST(IsDense, IgnoresUnitAxesAndEmptyTensors) {
  EXPECT_TRUE(IsDense(FloatView({}, {})));
  EXPECT_TRUE(IsDense(FloatView({2, 1, 3}, {12, 99, 4})));
  EXPECT_TRUE(IsDense(FloatView({2, 0}, {99, 99})));
  EXPECT_FALSE(IsDense(FloatView({2, 3}, {16, 4})));
  EXPECT_FALSE(IsDense(FloatView({2, 3}, {4, 8})));
  EXPECT_FALSE(IsDense(FloatView({3}, {-4}, 8)));
}

TEST(IsAligned, AsksOnlyAPartsAlignmentOfAComplexNumber) {
  EXPECT_FALSE(IsAligned(FloatView({}, {}, 2)));
  FloatView x({}, {}, 4);
  EXPECT_TRUE(IsAligned(x));
  x.dtype = DTypeOf(ScalarType::kComplex64);
  EXPECT_TRUE(IsAligned(x));
  x.dtype = DTypeOf(ScalarType::kFloat64);
  EXPECT_FALSE(IsAligned(x));
}

TEST(RowStride, OfADenseTensorIsTheSizeOfARow) {
  const FloatView x({2, 3, 4}, {48, 16, 4});
  EXPECT_EQ(RowStride(x, 0), 96);
  EXPECT_EQ(RowStride(x, 1), 48);
  EXPECT_EQ(RowStride(x, 2), 16);
  EXPECT_EQ(RowStride(x, 3), 4);
}

TEST(RowStride, FollowsSlicedReversedAndBroadcastRows) {
  EXPECT_EQ(RowStride(FloatView({2, 3, 4}, {60, 20, 4}), 2), 20);
  EXPECT_EQ(RowStride(FloatView({2, 1, 4}, {20, 99, 4}), 2), 20);
  EXPECT_EQ(RowStride(FloatView({3, 4}, {-16, 4}, 32), 1), -16);
  EXPECT_EQ(RowStride(FloatView({2, 3, 4}, {0, 0, 4}), 2), 0);
}

TEST(RowStride, RefusesBrokenOrUnevenRows) {
  EXPECT_FALSE(RowStride(FloatView({3, 4}, {32, 8}), 1));
  EXPECT_FALSE(RowStride(FloatView({2, 3, 4}, {60, 20, 4}), 1));
  EXPECT_FALSE(RowStride(FloatView({2, 3, 4}, {64, 16, 4}), 2));
  EXPECT_FALSE(RowStride(FloatView({2, 3, 4}, {0, 16, 4}), 2));
}

TEST(BroadcastTo, RepeatsMissingAndUnitAxes) {
  EXPECT_EQ(BroadcastStrides(FloatView({3, 1}, {8, 4}, 16), {2, 3, 5}), (Ints{0, 8, 0}));
  EXPECT_EQ(BroadcastStrides(FloatView({}, {}), {2}), Ints{0});
  EXPECT_EQ(BroadcastStrides(FloatView({1}, {4}), {0}), Ints{0});
}

TEST(BroadcastTo, NeverShrinksATensor) {
  EXPECT_FALSE(BroadcastStrides(FloatView({3}, {4}), {1}));
  EXPECT_FALSE(BroadcastStrides(FloatView({3}, {4}), {3, 2}));
  EXPECT_FALSE(BroadcastStrides(FloatView({1, 3}, {12, 4}), {3}));
  EXPECT_FALSE(BroadcastStrides(FloatView({0}, {4}), {1}));
}

}  // namespace
}  // namespace opkiln::test
