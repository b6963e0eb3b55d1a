#include <gtest/gtest.h>

#include <cmath>

#include "ops/network_ops.h"
#include "sweep.h"
#include "values.h"
#include "windows.h"

namespace opkiln::test {
namespace {

void SweepPool(Sweep& sweep, const Array& x, const Geometry& geometry, PoolKind kind) {
  const Window window = geometry.Over(x);
  const Reals cells = ValuesOf(x);
  Reals values;
  Reals positions;
  for (const Footprint& footprint : FootprintsOf(window)) {
    for (int64_t c = 0; c < window.channels; ++c) {
      const auto at = [&](int64_t p) {
        return cells[(footprint.first_pixel + p) * x.shape[3] + c];
      };
      int64_t best = footprint.taps[0].position;
      double sum = -0.0;
      for (const Footprint::Tap& tap : footprint.taps) {
        sum += at(tap.position);
        if (!std::isnan(at(best)) && !(at(tap.position) <= at(best))) best = tap.position;
      }
      const int64_t count =
          kind == PoolKind::kAverage ? std::ssize(footprint.taps) : footprint.padded_count;
      values.push_back(kind >= PoolKind::kAverage ? sum / static_cast<double>(count) : at(best));
      positions.push_back(static_cast<double>(best));
    }
  }
  const Ints shape = {window.batch, window.rows.output, window.columns.output, window.channels};
  const Array expected = ArrayOf(x.dtype, shape, values);
  const Array indices = ArrayOf(DTypeOf(ScalarType::kInt64), shape, positions);
  const std::string what = Join(Describe(x), geometry.Name(), ", kind ", static_cast<int>(kind));
  sweep.Run(what, [&](GuardedContext& ctx) {
    const Tensor out = Pool(ctx, ctx.Place(x), kind, geometry.size, geometry.sliding, x.dtype)[0];
    EXPECT_TRUE(SameValues(out, expected));
    if (kind != PoolKind::kMaxAndIndices) return;
    EXPECT_TRUE(SameValues(ctx.outputs().at(1), indices));
  });
}

constexpr Geometry kSlidingPools[] = {
    {{4, 18}, {2, 2}, {{2, 2}, {1, 1}, {}}},
    {{3, 21}, {3, 3}, {{1, 1}, {1, 1}, kSamePadding}},
    {{6, 24}, {3, 3}, {{2, 2}, {1, 1}, {false, {1, 1}, {1, 1}}, true}},
    {{5, 23}, {2, 3}, {{1, 5}, {2, 3}, {false, {0, 2}, {1, 0}}, true}}};

Geometry GlobalPool(int64_t height, int64_t width) {
  return {{height, width}, {height, width}, {{1, 1}, {1, 1}, {}}};
}

TEST(Pool, FindsTheFirstMaximumOfEachWindow) {
  Sweep sweep("pool");
  for (const DType dtype : DTypesWhere(IsReal)) {
    const auto check = [&](const Geometry& geometry, int64_t channels, PoolKind kind) {
      const Array x = WholeNumbers(dtype, geometry.Shape(2, channels), Layout::kDense, channels);
      SweepPool(sweep, x, geometry, kind);
    };
    for (const Geometry& geometry : kSlidingPools) {
      check(geometry, 3, PoolKind::kMaxAndIndices);
      check(geometry, 67, dtype.bytes == 4 ? PoolKind::kMaxAndIndices : PoolKind::kMax);
    }
    check(GlobalPool(3, 2), 131, PoolKind::kMax);
    check(GlobalPool(17, 19), 5, PoolKind::kMax);
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Pool, AveragesWithAndWithoutThePadding) {
  Sweep sweep("pool");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const Geometry& geometry : kSlidingPools) {
      for (const int64_t channels : {1, 16, 19}) {
        const Array x = WholeNumbers(dtype, geometry.Shape(2, channels), Layout::kDense, channels);
        SweepPool(sweep, x, geometry, PoolKind::kAverage);
        SweepPool(sweep, x, geometry, PoolKind::kAverageWithPad);
      }
    }
  }
}

TEST(Pool, AveragesWidePixelsAndLargeWindows) {
  const std::pair<Geometry, int64_t> cases[] = {
      {GlobalPool(1, 1), 1},     {GlobalPool(7, 7), 35},
      {GlobalPool(3, 3), 4200},  {GlobalPool(1, 257), 67},
      {GlobalPool(131, 127), 1}, {{{34, 35}, {33, 33}, {{1, 1}, {1, 1}, {}}}, 3}};
  Sweep sweep("pool");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const auto& [geometry, channels] : cases) {
      const Array x = WholeNumbers(dtype, geometry.Shape(2, channels), Layout::kDense, 0);
      SweepPool(sweep, x, geometry, PoolKind::kAverage);
    }
  }
}

TEST(Pool, KeepsNanInfinitiesAndSignedZeros) {
  Sweep sweep("pool");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const Geometry& geometry : {kSlidingPools[0], kSlidingPools[2], GlobalPool(2, 2)}) {
      const Array x = SpecialValues(dtype, geometry.Shape(1, 37), 0);
      SweepPool(sweep, x, geometry, PoolKind::kMax);
      SweepPool(sweep, x, geometry, PoolKind::kMaxAndIndices);
      SweepPool(sweep, x, geometry, PoolKind::kAverage);
    }
  }
}

}  // namespace
}  // namespace opkiln::test
