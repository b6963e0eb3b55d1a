#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "arrays.h"
#include "ops/array_ops.h"
#include "sweep.h"

namespace opkiln::test {
namespace {

// A matrix of bytes, as pieces side by side.
struct Columns {
  int64_t rows;
  Ints widths;
};

std::vector<Columns> ColumnCases() {
  std::vector<Columns> cases = {{0, {2, 3}},
                                {1, {5, 0, 700, 1}},
                                {3, {64, 63, 65}},
                                {5, {3000, 0, 1100}},
                                {17, {9000, 1, 2, 3, 4, 5, 6, 7, 8, 9}},
                                {300, Ints(32, 1)},
                                {300, Ints(33, 2)},
                                {1500, {4, 4, 4}}};
  // Narrow rows, on both sides of the count from which they are shuffled.
  for (const int64_t rows : {255, 256, 321}) {
    for (const Ints& widths : {Ints{1}, Ints{1, 1}, Ints{3, 0, 1}, Ints{12, 4}, Ints{15, 17},
                               Ints{1, 2, 5, 8}, Ints{40, 1, 16}}) {
      cases.push_back({rows, widths});
    }
  }
  // Planes of one item a row, around the sides of a transposition's tile.
  for (const int64_t width : {1, 2, 4, 8}) {
    for (const size_t count : {4, 9, 16, 17}) {
      for (const int64_t rows : {31, 64, 131}) cases.push_back({rows, Ints(count, width)});
    }
  }
  return cases;
}

// Columns [first, last) of a dense matrix of bytes.
Bytes ColumnsOf(const Bytes& matrix, int64_t width, int64_t first, int64_t last) {
  Bytes columns;
  for (auto row = matrix.begin(); row != matrix.end(); row += width) {
    columns.insert(columns.end(), row + first, row + last);
  }
  return columns;
}

void SweepConcat(Sweep& sweep, const std::vector<Array>& arrays) {
  const int64_t rows = arrays[0].shape[0];
  std::vector<Bytes> elements(arrays.size());
  std::ranges::transform(arrays, elements.begin(), Elements);
  Bytes expected;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Bytes& piece : elements) {
      const int64_t width = std::ssize(piece) / rows;
      expected.insert(expected.end(), piece.begin() + row * width,
                      piece.begin() + (row + 1) * width);
    }
  }
  sweep.Run(Join(arrays.size(), " arrays from ", Describe(arrays[0])), [&](GuardedContext& ctx) {
    EXPECT_TRUE(SameBytes(BytesOf(Concat(ctx, ctx.Place(arrays), 1, arrays[0].dtype)), expected));
  });
}

// `indices` ascend or not, from 0 to the width of `x`.
void SweepSplit(Sweep& sweep, const Array& x, const Ints& indices) {
  const Bytes elements = Elements(x);
  std::vector<Bytes> expected;
  for (size_t i = 0; i <= indices.size(); ++i) {
    const int64_t first = i == 0 ? 0 : indices[i - 1];
    const int64_t last = i == indices.size() ? x.shape[1] : indices[i];
    expected.push_back(ColumnsOf(elements, x.shape[1], first, std::max(first, last)));
  }
  sweep.Run(Join(Describe(x), " at ", DimsOf(indices)), [&](GuardedContext& ctx) {
    SplitAt(ctx, ctx.Place(x), indices, 1, x.dtype);
    ASSERT_EQ(ctx.outputs().size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(SameBytes(BytesOf(ctx.outputs()[i]), expected[i])) << "piece " << i;
    }
  });
}

// Those whose rows the kernels read in place, and one that takes a copy.
constexpr Layout kRowLayouts[] = {Layout::kDense, Layout::kSliced, Layout::kFirstReversed,
                                  Layout::kFirstBroadcast, Layout::kStepped};

TEST(Concat, JoinsPiecesOfAnyWidthAndStride) {
  Sweep sweep("concat");
  for (const Columns& columns : ColumnCases()) {
    for (const Layout layout : kRowLayouts) {
      std::vector<Array> arrays(columns.widths.size());
      for (size_t i = 0; i < columns.widths.size(); ++i) {
        arrays[i] = RandomArray(OpaqueOf(1), {columns.rows, columns.widths[i]},
                                i % 2 == 0 ? layout : Layout::kDense, i);
      }
      SweepConcat(sweep, arrays);
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Split, CutsPiecesOfAnyWidthAndStride) {
  Sweep sweep("split");
  for (const Columns& columns : ColumnCases()) {
    Ints ends(columns.widths.size());
    std::partial_sum(columns.widths.begin(), columns.widths.end(), ends.begin());
    for (const Layout layout : kRowLayouts) {
      SweepSplit(sweep, RandomArray(OpaqueOf(1), {columns.rows, ends.back()}, layout, 0),
                 {ends.begin(), ends.end() - 1});
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Split, RepeatsColumnsWhenTheIndicesDescend) {
  Sweep sweep("split");
  for (const int64_t rows : {2, 50, 300}) {
    SweepSplit(sweep, RandomArray(OpaqueOf(1), {rows, 12}, Layout::kDense, 0), {9, 2, 12, 0});
  }
}

}  // namespace
}  // namespace opkiln::test
