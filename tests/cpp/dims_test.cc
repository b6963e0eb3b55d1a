#include "core/dims.h"

#include <gtest/gtest.h>

#include <limits>

#include "arrays.h"

namespace opkiln::test {
namespace {

constexpr int64_t kInt64Max = std::numeric_limits<int64_t>::max();

TEST(Dims, PrintAsPythonTuples) {
  EXPECT_EQ(Join(DimsOf({})), "()");
  EXPECT_EQ(Join(DimsOf({3})), "(3,)");
  EXPECT_EQ(Join(DimsOf({2, 0, 1000})), "(2, 0, 1000)");
}

TEST(Dims, CompareByValue) {
  const Ints dims = {2, 3, 4};
  EXPECT_TRUE(DimsOf(dims) == DimsOf({2, 3, 4}));
  EXPECT_FALSE(DimsOf(dims) == DimsOf({2, 3, 5}));
  EXPECT_FALSE(DimsOf(dims) == DimsOf(dims).Slice(0, 2));
}

TEST(CeilDiv, RoundsUpWithoutOverflow) {
  EXPECT_EQ(CeilDiv(0, 4), 0);
  EXPECT_EQ(CeilDiv(8, 4), 2);
  EXPECT_EQ(CeilDiv(9, 4), 3);
  EXPECT_EQ(CeilDiv(-9, 4), -2);
  EXPECT_EQ(CeilDiv(kInt64Max, 2), int64_t{1} << 62);
}

TEST(CheckedBytes, IsTheSizeOfADenseArray) {
  EXPECT_EQ(CheckedBytes(DimsOf({}), 8), 8);
  EXPECT_EQ(CheckedBytes(DimsOf({2, 3}), 4), 24);
  EXPECT_EQ(CheckedBytes(DimsOf({2, 0, 3}), 4), 0);
  EXPECT_EQ(CheckedBytes(DimsOf({2, 3}), 0), 0);
  EXPECT_EQ(CheckedBytes(DimsOf({kInt64Max}), 1), kInt64Max);
  EXPECT_EQ(CheckedBytes(DimsOf(Ints(kMaxRank, 1)), 2), 2);
}

TEST(CheckedBytes, RefusesShapesThatNoArrayCanHave) {
  EXPECT_THROW(CheckedBytes(DimsOf({2, -1}), 1), ValueError);
  EXPECT_THROW(CheckedBytes(DimsOf({kInt64Max}), 2), ValueError);
  EXPECT_THROW(CheckedBytes(DimsOf(Ints(kMaxRank + 1, 1)), 1), ValueError);
}

TEST(CheckedBytes, RefusesOverflowEvenInAnEmptyArray) {
  EXPECT_THROW(CheckedBytes(DimsOf({0, kInt64Max, 2}), 1), ValueError);
  EXPECT_THROW(CheckedBytes(DimsOf({kInt64Max, 2}), 0), ValueError);
}

TEST(NormalizeAxis, CountsNegativeAxesFromTheEnd) {
  EXPECT_EQ(NormalizeAxis(2, 3), 2);
  EXPECT_EQ(NormalizeAxis(-3, 3), 0);
  for (const int64_t axis : Ints{3, -4, int64_t{1} << 32, -kInt64Max - 1}) {
    EXPECT_THROW(NormalizeAxis(axis, 3), AxisError);
  }
}

}  // namespace
}  // namespace opkiln::test
