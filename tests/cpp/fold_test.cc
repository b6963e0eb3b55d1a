#include "core/fold.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "arrays.h"

namespace opkiln::test {
namespace {

using LoopList = std::vector<Loop>;
using OffsetPairs = std::vector<std::array<int64_t, 2>>;

LoopList Folded(const Ints& shape, const Ints& a, const Ints& b) {
  Arena arena;
  const Loops loops = Fold(arena, DimsOf(shape), a.data(), b.data());
  return {loops.begin(), loops.end()};
}

// Both operands' offsets at each iteration, by division.
OffsetPairs OffsetsOf(const LoopList& loops) {
  OffsetPairs offsets(IterationCount(loops));
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    int64_t rest = i;
    for (size_t j = loops.size(); j-- > 0; rest /= loops[j].size) {
      offsets[i][0] += rest % loops[j].size * loops[j].stride[0];
      offsets[i][1] += rest % loops[j].size * loops[j].stride[1];
    }
  }
  return offsets;
}

TEST(Fold, MergesAxesThatBothOperandsStepThroughEvenly) {
  EXPECT_EQ(Folded({2, 3, 4}, {48, 16, 4}, {12, 4, 1}), (LoopList{{24, {4, 1}}}));
  EXPECT_EQ(Folded({2, 3}, {0, 0}, {-12, -4}), (LoopList{{6, {0, -4}}}));
}

TEST(Fold, KeepsAxesThatEitherOperandSeparates) {
  EXPECT_EQ(Folded({2, 3}, {16, 4}, {12, 4}), (LoopList{{2, {16, 12}}, {3, {4, 4}}}));
  EXPECT_EQ(Folded({2, 3}, {12, 4}, {16, 4}), (LoopList{{2, {12, 16}}, {3, {4, 4}}}));
}

TEST(Fold, DropsAxesOfSizeOne) {
  EXPECT_EQ(Folded({2, 1, 3}, {12, 99, 4}, {12, -7, 4}), (LoopList{{6, {4, 4}}}));
  EXPECT_TRUE(Folded({1, 1}, {8, 4}, {4, 4}).empty());
  EXPECT_TRUE(Folded({}, {}, {}).empty());
}

TEST(Fold, VisitsTheSameElementsInTheSameOrder) {
  for (const Ints& shape : {Ints{5}, Ints{3, 1, 2}, Ints{2, 3, 4, 2}, Ints{1, 2, 2, 1}}) {
    for (const Layout first : kLayouts) {
      for (const Layout second : kLayouts) {
        const Ints a = RandomArray(OpaqueOf(4), shape, first, 0).strides;
        const Ints b = RandomArray(OpaqueOf(3), shape, second, 0).strides;
        LoopList axes(shape.size());
        for (size_t i = 0; i < shape.size(); ++i) axes[i] = {shape[i], {a[i], b[i]}};
        ASSERT_EQ(OffsetsOf(Folded(shape, a, b)), OffsetsOf(axes));
      }
    }
  }
}

TEST(Odometer, ContinuesFromAnyIteration) {
  const LoopList loops = {{3, {100, -7}}, {2, {0, 1000}}, {4, {-1, 3}}};
  const OffsetPairs expected = OffsetsOf(loops);
  for (int64_t start = 0; start < std::ssize(expected); ++start) {
    Odometer at(loops, start);
    for (int64_t i = start; i < std::ssize(expected); ++i, at.Next()) {
      ASSERT_EQ((Ints{at.offset(0), at.offset(1), at.index(0), at.index(1), at.index(2)}),
                (Ints{expected[i][0], expected[i][1], i / 8, i / 4 % 2, i % 4}));
    }
  }
}

TEST(ForEachLine, CoversAnyRangeWithOneVisitPerLine) {
  constexpr int64_t kLength = 5;
  for (const LoopList& outer : {LoopList{}, LoopList{{2, {15, 0}}, {3, {5, 0}}}}) {
    const int64_t total = IterationCount(outer) * kLength;
    for (int64_t first = 0; first < total; ++first) {
      for (int64_t last = first + 1; last <= total; ++last) {
        int64_t next = first;
        ForEachLine(outer, kLength, first, last,
                    [&](const Odometer& at, int64_t start, int64_t count) {
                      EXPECT_EQ(at.offset(0) + start, next);
                      next += count;
                      EXPECT_TRUE(count > 0 && start + count <= kLength);
                      EXPECT_TRUE(start + count == kLength || next == last);
                    });
        ASSERT_EQ(next, last);
      }
    }
  }
}

}  // namespace
}  // namespace opkiln::test
