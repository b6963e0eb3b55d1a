#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

// An infinity stands for no bound.
Tensor BoundOf(GuardedContext& ctx, DType dtype, double value) {
  if (std::isinf(value)) return kAbsent;
  const Array bound = ArrayOf(dtype, {}, {value});
  return DenseTensor(ctx.arena(), ctx.Place(bound).buffer, dtype, {nullptr, 0});
}

void SweepRelu(Sweep& sweep, const Array& x, const Reals& slopes, double high) {
  Reals values = ValuesOf(x);
  for (size_t i = 0; i < values.size(); ++i) {
    const double slope = slopes[i % slopes.size()];
    if (values[i] <= 0) values[i] = slope == 0 ? 0 : slope * values[i];
    if (values[i] > high) values[i] = high;
  }
  const Array expected = ArrayOf(x.dtype, x.shape, values);
  sweep.Run(Join("relu of ", Describe(x), ", ", slopes.size(), " slopes"),
            [&](GuardedContext& ctx) {
              const Tensor out = ctx.Call("relu", {ctx.Place(x), BoundOf(ctx, x.dtype, high)},
                                          x.dtype, {std::span<const double>(slopes)});
              EXPECT_TRUE(SameValues(out, expected));
            });
}

void SweepClip(Sweep& sweep, const Array& x, double low, double high) {
  Reals values = ValuesOf(x);
  for (double& value : values) {
    if (value < low || std::isnan(low)) value = low;
    if (value > high || std::isnan(high)) value = high;
  }
  const Array expected = ArrayOf(x.dtype, x.shape, values);
  sweep.Run("clip of " + Describe(x), [&](GuardedContext& ctx) {
    const Tensor out = ctx.Call(
        "clip", {ctx.Place(x), BoundOf(ctx, x.dtype, low), BoundOf(ctx, x.dtype, high)}, x.dtype);
    EXPECT_TRUE(SameValues(out, expected));
  });
}

// Zero, negative and above one are among them.
Reals SlopesFor(int64_t channels) {
  Reals slopes(channels);
  for (int64_t c = 0; c < channels; ++c) slopes[c] = 1.5 - 0.5 * static_cast<double>(c % 5);
  return slopes;
}

TEST(Activations, RectifiesAndClipsRowsOfAnyLength) {
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere(IsReal)) {
    for (const int64_t length : {0, 1, 7, 16, 33, 127, 1155}) {
      const Array x = WholeNumbers(dtype, {length}, Layout::kDense, length);
      SweepRelu(sweep, x, {0}, length % 2 == 0 ? kInf : 6);
      SweepClip(sweep, x, 3, 20);
      if (IsFloat(dtype)) SweepRelu(sweep, x, {0.25}, 6);
    }
  }
}

// At these points each curve is exact, or rounds to its limit in every dtype.
TEST(Activations, FollowsEachCurveInRowsOfAnyLength) {
  const Reals points = {kNaN, -kInf, -1024, -0.0, 0, 1024, kInf};
  const std::pair<Fn, Reals> curves[] = {{Fn::kSigmoid, {kNaN, 0, 0, 0.5, 0.5, 1, 1}},
                                         {Fn::kHardSigmoid, {kNaN, 0, 0, 0.75, 0.75, 1, 1}},
                                         {Fn::kHardSwish, {kNaN, -0.0, -0.0, -0.0, 0, 1024, kInf}}};
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const int64_t length : {1, 7, 16, 33, 1155}) {
      const auto cycled = [&](const Reals& cycle) {
        Reals values(length);
        for (size_t i = 0; i < values.size(); ++i) values[i] = cycle[i % cycle.size()];
        return ArrayOf(dtype, {length}, values);
      };
      const Array x = cycled(points);
      for (const auto& curve : curves) {
        const Array expected = cycled(curve.second);
        sweep.Run(Join(InfoOf(curve.first).name, " of ", Describe(x)), [&](GuardedContext& ctx) {
          EXPECT_TRUE(SameValues(
              ctx.Call(InfoOf(curve.first).name, {ctx.Place(x)}, dtype, {0.25, 0.75}), expected));
        });
      }
    }
  }
}

TEST(Activations, GivesEachChannelItsSlope) {
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    for (const Ints& shape : {Ints{9, 1}, Ints{1, 2}, Ints{700, 3}, Ints{65, 17}, Ints{3, 1100}}) {
      for (const Layout layout : {Layout::kDense, Layout::kTransposed}) {
        SweepRelu(sweep, WholeNumbers(dtype, shape, layout, 0), SlopesFor(shape[1]), kInf);
      }
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Activations, GathersAnyLayout) {
  Sweep sweep("map");
  for (const ScalarType scalar : {ScalarType::kInt8, ScalarType::kFloat16, ScalarType::kFloat64}) {
    for (const Ints& shape : {Ints{700, 3}, Ints{2, 1100}}) {
      for (const Layout layout : kLayouts)
        SweepRelu(sweep, WholeNumbers(DTypeOf(scalar), shape, layout, 0), {0}, 6);
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Activations, KeepsNanInfinitiesAndSignedZeros) {
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere(IsFloat)) {
    const Array x = SpecialValues(dtype, {41, 5}, 0);
    for (const Reals& slopes : {Reals{0}, Reals{0.5}, SlopesFor(5)}) {
      SweepRelu(sweep, x, slopes, kInf);
      SweepRelu(sweep, x, slopes, 6);
    }
    SweepClip(sweep, x, 0, kInf);
    SweepClip(sweep, x, -kInf, -0.0);
    SweepClip(sweep, x, 1, -1);
    SweepClip(sweep, x, kNaN, 1);
  }
}

}  // namespace
}  // namespace opkiln::test
