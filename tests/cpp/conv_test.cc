#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/network_ops.h"
#include "sweep.h"
#include "values.h"
#include "windows.h"

namespace opkiln::test {
namespace {

// The operands are the images, the weights, and optionally a bias.
Array ExpectedConv(const std::vector<Array>& operands, const Geometry& geometry, int64_t groups,
                   Activation activation) {
  const Window window = geometry.Over(operands[0]);
  const int64_t depth = operands[1].shape[2];
  const int64_t filters = operands[1].shape[3];
  const Reals cells = ValuesOf(operands[0]);
  const Reals weights = ValuesOf(operands[1]);
  const Reals bias = operands.size() > 2 ? ValuesOf(operands[2]) : Reals(filters);
  Reals values;
  for (const Footprint& footprint : FootprintsOf(window)) {
    Reals padded(geometry.size[0] * geometry.size[1] * window.channels);
    for (const Footprint::Tap& tap : footprint.taps) {
      std::copy_n(cells.begin() + (footprint.first_pixel + tap.position) * window.channels,
                  window.channels, padded.begin() + tap.index * window.channels);
    }
    for (int64_t k = 0; k < filters; ++k) {
      const int64_t first_channel = k / (filters / groups) * depth;
      double sum = 0;
      for (int64_t term = 0; term < geometry.size[0] * geometry.size[1] * depth; ++term) {
        sum += padded[term / depth * window.channels + first_channel + term % depth] *
               weights[term * filters + k];
      }
      sum += bias[k];
      if (activation != Activation::kNone && sum <= 0) sum = 0;
      values.push_back(activation == Activation::kRelu6 && sum > 6 ? 6 : sum);
    }
  }
  return ArrayOf(operands[0].dtype,
                 {window.batch, window.rows.output, window.columns.output, filters}, values);
}

void SweepConv(Sweep& sweep, const std::vector<Array>& operands, const Geometry& geometry,
               int64_t groups = 1, Activation activation = Activation::kNone) {
  const Array expected = ExpectedConv(operands, geometry, groups, activation);
  const std::string what =
      Join(Describe(operands[0]), geometry.Name(), ", weights ", DimsOf(operands[1].shape));
  sweep.Run(what, [&](GuardedContext& ctx) {
    const Tensor out =
        Conv(ctx, {ctx.Place(operands), expected.dtype, activation}, geometry.sliding, groups);
    EXPECT_TRUE(SameValues(out, expected));
  });
}

std::vector<Array> ConvOperands(DType dtype, const Geometry& geometry, int64_t batch,
                                int64_t channels, int64_t filters, int64_t groups = 1) {
  const Ints filter = {geometry.size[0], geometry.size[1], channels / groups, filters};
  return {WholeNumbers(dtype, geometry.Shape(batch, channels), Layout::kDense, 1),
          WholeNumbers(dtype, filter, Layout::kDense, 2),
          WholeNumbers(dtype, {filters}, Layout::kDense, 3)};
}

Geometry Pointwise(int64_t pixels) { return {{1, pixels}, {1, 1}, {{1, 1}, {1, 1}, {}}}; }

// Up to 12 pixels read the weights in place, unless a whole vector would pass their end.
TEST(Conv, TilesAnyNumberOfPixelsAndFilters) {
  const Pair cases[] = {{1, 1},  {1, 64}, {2, 2100}, {2, 17}, {3, 48},  {4, 7},   {5, 33},
                        {6, 16}, {7, 65}, {12, 80},  {13, 3}, {17, 49}, {245, 19}};
  Sweep sweep("conv");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const auto& [pixels, filters] : cases) {
      std::vector<Array> operands = ConvOperands(dtype, Pointwise(pixels), 1, 5, filters);
      if (pixels % 3 == 0) operands.pop_back();
      SweepConv(sweep, operands, Pointwise(pixels));
    }
  }
}

// Few channels take a window's row at once, and gather those that cross the border.
TEST(Conv, ReadsNothingOutsideTheImages) {
  const Geometry geometries[] = {{{3, 7}, {3, 3}, {{1, 1}, {1, 1}, kSamePadding}},
                                 {{2, 3}, {3, 7}, {{2, 2}, {1, 1}, kSamePadding}},
                                 {{4, 9}, {2, 3}, {{2, 3}, {3, 2}, {false, {4, 1}, {0, 6}}}}};
  const Pair depths[] = {{1, 1}, {3, 1}, {33, 1}, {6, 3}};
  Sweep sweep("conv");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const Geometry& geometry : geometries) {
      for (const auto& [channels, groups] : depths)
        SweepConv(sweep, ConvOperands(dtype, geometry, 2, channels, 9, groups), geometry, groups);
    }
  }
}

TEST(Conv, SplitsALongSumIntoBlocks) {
  const std::pair<Geometry, int64_t> cases[] = {
      {Pointwise(2), 515},
      {Pointwise(5), 515},
      {Pointwise(13), 515},
      {{{2, 7}, {2, 11}, {{1, 1}, {1, 1}, kSamePadding}}, 31},
      {{{2, 7}, {5, 5}, {{1, 1}, {2, 2}, kSamePadding}}, 2}};
  Sweep sweep("conv");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const auto& [geometry, channels] : cases) {
      for (const int64_t filters : {1, 17}) {
        SweepConv(sweep, ConvOperands(dtype, geometry, 1, channels, filters), geometry, 1,
                  Activation::kRelu);
      }
    }
  }
}

TEST(Conv, MultipliesThePaddingAndActivatesSpecialValues) {
  const Geometry geometry{{2, 12}, {1, 2}, {{1, 1}, {1, 1}, kSamePadding}};
  Sweep sweep("conv");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    const std::vector<Array> operands = {SpecialValues(dtype, geometry.Shape(1, 1), 1),
                                         SpecialValues(dtype, {1, 2, 1, 35}, 2),
                                         SpecialValues(dtype, {35}, 3)};
    for (const Activation activation : {Activation::kNone, Activation::kRelu, Activation::kRelu6})
      SweepConv(sweep, operands, geometry, 1, activation);
  }
}

// With few pixels, the lanes after a strip's last filter hold other weights.
TEST(Conv, KeepsASpecialWeightToItsOwnFilter) {
  Sweep sweep("conv");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const int64_t filters : {3, 19}) {
      std::vector<Array> operands = ConvOperands(dtype, Pointwise(5), 1, 259, filters);
      Reals weights = ValuesOf(operands[1]);
      for (size_t i = 0; i < weights.size(); i += filters) weights[i] = NAN;
      operands[1] = ArrayOf(dtype, operands[1].shape, weights);
      SweepConv(sweep, operands, Pointwise(5));
    }
  }
}

// Only a recorded program launches such a plan.
TEST(Conv, AddsAResidualBeforeTheActivation) {
  Sweep sweep("conv");
  for (const ScalarType scalar : {ScalarType::kFloat32, ScalarType::kFloat64}) {
    for (const auto& [pixels, filters] : {Pair{1, 3}, Pair{7, 65}, Pair{13, 19}}) {
      const Geometry geometry = Pointwise(pixels);
      std::vector<Array> operands = ConvOperands(DTypeOf(scalar), geometry, 1, 259, filters);
      const Array sums = ExpectedConv(operands, geometry, 1, Activation::kNone);
      operands.push_back(WholeNumbers(sums.dtype, sums.shape, Layout::kDense, 4));
      Reals values = ValuesOf(sums);
      for (size_t i = 0; const double added : ValuesOf(operands.back())) {
        values[i] = std::max(0.0, values[i] + added);
        ++i;
      }
      const Array expected = ArrayOf(sums.dtype, sums.shape, values);
      const ConvPlan plan{.window = geometry.Over(operands[0]),
                          .groups = 1,
                          .filters = filters,
                          .epilogue = {true, true, Activation::kRelu}};
      sweep.Run(Describe(expected), [&](GuardedContext& ctx) {
        const Tensor out = ctx.Scratch(expected.dtype, DimsOf(expected.shape));
        ctx.Launch(plan, ctx.Place(operands), One(out));
        EXPECT_TRUE(SameValues(out, expected));
      });
    }
  }
}

// As in a program, which gives the kernel its weights ahead. Winograd's method is not exact.
TEST(Conv, RunsOnPreparedWeights) {
  const DType dtype = DTypeOf(ScalarType::kFloat32);
  const Geometry geometries[] = {{{22, 23}, {3, 3}, {{1, 1}, {1, 1}, kSamePadding}},
                                 {{9, 7}, {3, 3}, {{1, 1}, {1, 1}, {false, {0, 4}, {1, 0}}}}};
  Sweep sweep("conv");
  for (const Geometry& geometry : geometries) {
    const std::vector<Array> operands = ConvOperands(dtype, geometry, 1, 35, 37);
    const Array expected = ExpectedConv(operands, geometry, 1, Activation::kRelu);
    const Reals values = ValuesOf(expected);
    const double tolerance = 1e-5 * std::ranges::max(values);
    const ConvPlan plan{.window = geometry.Over(operands[0]),
                        .groups = 1,
                        .filters = 37,
                        .epilogue = {.has_bias = true, .activation = Activation::kRelu},
                        .weights = {.is_constant = true}};
    sweep.Run(Describe(expected), [&](GuardedContext& ctx) {
      const Tensor out = ctx.Scratch(dtype, DimsOf(expected.shape));
      ctx.Launch(plan, ctx.Place(operands), One(out));
      double excess = 0;
      for (size_t i = 0; i < values.size(); ++i)
        excess += std::max(std::abs(Data<float>(out)[i] - values[i]) - tolerance, 0.0);
      EXPECT_EQ(excess, 0);
    });
  }
  sweep.ExpectEveryCandidateRan("conv.bfloat16");
}

}  // namespace
}  // namespace opkiln::test
