#include <gtest/gtest.h>

#include "ops/network_ops.h"
#include "sweep.h"
#include "values.h"
#include "windows.h"

namespace opkiln::test {
namespace {

// The operands are the images, weights of rank 4, and optionally a bias.
void SweepDepthwise(Sweep& sweep, const std::vector<Array>& operands, const Geometry& geometry,
                    Activation activation) {
  const Array& x = operands[0];
  const Window window = geometry.Over(x);
  const int64_t multiplier = operands[1].shape[3];
  const int64_t channels = window.channels * multiplier;
  const Reals cells = ValuesOf(x);
  const Reals weights = ValuesOf(operands[1]);
  const Reals bias = operands.size() > 2 ? ValuesOf(operands[2]) : Reals(channels);
  Reals values;
  for (const Footprint& footprint : FootprintsOf(window)) {
    for (int64_t c = 0; c < channels; ++c) {
      double sum = bias[c];
      for (const Footprint::Tap& tap : footprint.taps) {
        sum += cells[(footprint.first_pixel + tap.position) * window.channels + c / multiplier] *
               weights[tap.index * channels + c];
      }
      if (activation != Activation::kNone && sum <= 0) sum = 0;
      values.push_back(activation == Activation::kRelu6 && sum > 6 ? 6 : sum);
    }
  }
  const Array expected =
      ArrayOf(x.dtype, {window.batch, window.rows.output, window.columns.output, channels}, values);
  const std::string what = Join(Describe(x), geometry.Name(), ", multiplier ", multiplier);
  sweep.Run(what, [&](GuardedContext& ctx) {
    const Tensor out =
        DepthwiseConv(ctx, {ctx.Place(operands), x.dtype, activation}, geometry.sliding);
    EXPECT_TRUE(SameValues(out, expected));
  });
}

std::vector<Array> WholeOperands(DType dtype, const Geometry& geometry, int64_t channels,
                                 int64_t multiplier) {
  const Ints filter = {geometry.size[0], geometry.size[1], channels, multiplier};
  return {WholeNumbers(dtype, geometry.Shape(2, channels), Layout::kDense, 1),
          WholeNumbers(dtype, filter, Layout::kDense, 2),
          WholeNumbers(dtype, {channels * multiplier}, Layout::kDense, 3)};
}

TEST(Depthwise, TilesWindowsOfWidth3And5And7) {
  Sweep sweep("depthwise");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const int64_t width : {3, 5, 7}) {
      for (const int64_t stride : {1, 2}) {
        // Between them: every size of tile, tiles that overlap, and margins too wide for a tile.
        const Geometry geometries[] = {
            {{2, 25 * stride}, {width, width}, {{stride, stride}, {1, 1}, kSamePadding}},
            {{2, width + 4 * stride}, {2, width}, {{1, stride}, {1, 1}, {}}},
            {{1, 8 * stride}, {1, width}, {{1, stride}, {1, 1}, {false, {1, 8}, {0, 5}}}}};
        for (const Geometry& geometry : geometries) {
          for (const int64_t channels : {5, 19})
            SweepDepthwise(sweep, WholeOperands(dtype, geometry, channels, 1), geometry,
                           Activation::kNone);
        }
      }
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Depthwise, TakesAnyChannelsMultiplierAndDilation) {
  const Geometry geometries[] = {{{3, 23}, {3, 4}, {{1, 1}, {1, 1}, kSamePadding}},
                                 {{4, 33}, {2, 3}, {{2, 3}, {3, 2}, {false, {4, 1}, {0, 6}}}}};
  const Pair depths[] = {{1, 1}, {3, 1}, {16, 1}, {67, 1}, {1, 5}, {3, 2}, {17, 3}, {2, 33}};
  Sweep sweep("depthwise");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const Geometry& geometry : geometries) {
      for (const auto& [channels, multiplier] : depths) {
        std::vector<Array> operands = WholeOperands(dtype, geometry, channels, multiplier);
        if (channels == 3) operands.pop_back();
        SweepDepthwise(sweep, operands, geometry, Activation::kNone);
      }
    }
  }
}

// An infinite weight would make NaN of a padding of zeros.
TEST(Depthwise, SkipsThePaddingAndActivatesSpecialValues) {
  const Geometry geometry{{2, 12}, {3, 3}, {{1, 1}, {1, 1}, kSamePadding}};
  Sweep sweep("depthwise");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    const std::vector<Array> operands = {SpecialValues(dtype, geometry.Shape(1, 35), 1),
                                         SpecialValues(dtype, {3, 3, 35, 1}, 2),
                                         SpecialValues(dtype, {35}, 3)};
    for (const Activation activation : {Activation::kNone, Activation::kRelu, Activation::kRelu6}) {
      SweepDepthwise(sweep, operands, geometry, activation);
    }
  }
}

}  // namespace
}  // namespace opkiln::test
