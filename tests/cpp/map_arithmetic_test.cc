#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "ops/map.h"
#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

Reals BroadcastValues(Array x, const Ints& shape) {
  x.strides.insert(x.strides.begin(), shape.size() - x.shape.size(), 0);
  x.shape.insert(x.shape.begin(), shape.size() - x.shape.size(), 1);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (x.shape[i] == 1) x.strides[i] = 0;
  }
  x.shape = shape;
  return ValuesOf(x);
}

Ints CommonShape(const Ints& a, const Ints& b) {
  if (a.size() < b.size()) return CommonShape(b, a);
  Ints shape = a;
  for (size_t i = 1; i <= b.size(); ++i) {
    if (a[a.size() - i] == 1) shape[a.size() - i] = b[b.size() - i];
  }
  return shape;
}

void SweepBinary(Sweep& sweep, Fn op, const Array& a, const Array& b) {
  const Ints shape = CommonShape(a.shape, b.shape);
  const Reals x = BroadcastValues(a, shape);
  const Reals y = BroadcastValues(b, shape);
  Reals values(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    if (op == Fn::kAdd) {
      values[i] = x[i] + y[i];
    } else if (op == Fn::kSubtract) {
      values[i] = x[i] - y[i];
    } else if (op == Fn::kDivide) {
      values[i] = x[i] / y[i];
    } else if (!IsComplex(a.dtype)) {
      values[i] = x[i] * y[i];
    } else if (i % 2 == 0) {
      values[i] = x[i] * y[i] - x[i + 1] * y[i + 1];
      values[i + 1] = x[i] * y[i + 1] + x[i + 1] * y[i];
    }
  }
  const Array expected = ArrayOf(a.dtype, shape, values);
  const std::string what = Join(InfoOf(op).name, " of ", Describe(a), " and ", Describe(b));
  sweep.Run(what, [&](GuardedContext& ctx) {
    EXPECT_TRUE(
        SameValues(ctx.Call(InfoOf(op).name, {ctx.Place(a), ctx.Place(b)}, a.dtype), expected));
  });
}

TEST(Map, BroadcastsRowsOfAnyLength) {
  const std::pair<Ints, Ints> cases[] = {
      {{}, {}},         {{0}, {1}},       {{1}, {7}},          {{17}, {17}},
      {{65}, {}},       {{1155}, {1155}}, {{1155}, {}},        {{3, 700}, {700}},
      {{1500, 3}, {3}}, {{500, 1}, {5}},  {{90, 17}, {90, 1}}, {{3, 1, 4}, {2, 1, 50, 4}}};
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere(IsNumber)) {
    for (const auto& [a_shape, b_shape] : cases) {
      const Array a = WholeNumbers(dtype, a_shape, Layout::kDense, 1);
      const Array b = WholeNumbers(dtype, b_shape, Layout::kDense, 2);
      SweepBinary(sweep, Fn::kAdd, a, b);
      SweepBinary(sweep, Fn::kMultiply, b, a);
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Map, KeepsTheOperandsOfADifferenceOrAQuotientInOrder) {
  const std::pair<Ints, Ints> cases[] = {{{65}, {}}, {{3, 300}, {300}}, {{100, 1}, {5}}};
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere(IsReal)) {
    for (const auto& [a_shape, b_shape] : cases) {
      const Array a = WholeNumbers(dtype, a_shape, Layout::kDense, 1);
      const Array b = WholeNumbers(dtype, b_shape, Layout::kDense, 2);
      for (const Fn op : {Fn::kSubtract, Fn::kDivide}) {
        if (op == Fn::kDivide && !IsFloat(dtype)) continue;
        SweepBinary(sweep, op, a, b);
        SweepBinary(sweep, op, b, a);
      }
    }
  }
}

TEST(Map, ReadsEveryLayout) {
  Sweep sweep("map");
  for (const ScalarType scalar : {ScalarType::kInt8, ScalarType::kComplex64}) {
    for (const Ints& shape : {Ints{150, 3}, Ints{3, 2100}}) {
      const Array b = WholeNumbers(DTypeOf(scalar), shape, Layout::kSliced, 2);
      for (const Layout layout : kLayouts) {
        SweepBinary(sweep, Fn::kMultiply, WholeNumbers(b.dtype, shape, layout, 1), b);
      }
    }
  }
}

TEST(Map, KeepsNanInfinitiesAndSignedZeros) {
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere([](DType t) { return IsFloat(t) || IsComplex(t); })) {
    for (const Fn op : {Fn::kAdd, Fn::kMultiply}) {
      SweepBinary(sweep, op, SpecialValues(dtype, {999}, 1), SpecialValues(dtype, {999}, 2));
    }
  }
}

TEST(Map, ClipsByBoundsThatBroadcast) {
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere(IsReal)) {
    const auto make = [&](const Ints& shape, uint64_t seed) {
      return IsFloat(dtype) ? SpecialValues(dtype, shape, seed)
                            : WholeNumbers(dtype, shape, Layout::kDense, seed);
    };
    const Array x = make({41, 19}, 1);
    const Array low = make({19}, 2);
    const Array high = make({41, 19}, 3);
    const Reals lows = BroadcastValues(low, x.shape);
    const Reals highs = ValuesOf(high);
    Reals values = ValuesOf(x);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] < lows[i] || std::isnan(lows[i])) values[i] = lows[i];
      if (values[i] > highs[i] || std::isnan(highs[i])) values[i] = highs[i];
    }
    const Array expected = ArrayOf(dtype, x.shape, values);
    sweep.Run(Describe(x), [&](GuardedContext& ctx) {
      const Tensor out = ctx.Call("clip", {ctx.Place(x), ctx.Place(low), ctx.Place(high)}, dtype);
      EXPECT_TRUE(SameValues(out, expected));
    });
  }
}

TEST(Map, CastsBetweenAllRealTypes) {
  Sweep sweep("map");
  for (const DType from : DTypesWhere(IsReal)) {
    Reals values(131);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 100);
    const Array x = ArrayOf(from, {131}, values);
    for (const DType to : DTypesWhere(IsReal)) {
      sweep.Run(Join(from, " to ", to), [&](GuardedContext& ctx) {
        EXPECT_TRUE(
            SameValues(ctx.Call("astype", {ctx.Place(x)}, from, {to}), ArrayOf(to, {131}, values)));
      });
    }
  }
}

TEST(Map, ChoosesByAComparison) {
  Sweep sweep("map");
  for (const DType dtype : DTypesWhere(IsReal)) {
    for (const int64_t length : {1, 7, 33, 1155}) {
      const Array a = WholeNumbers(dtype, {length}, Layout::kDense, 1);
      const Array b = WholeNumbers(dtype, {length}, Layout::kDense, 2);
      Reals least = ValuesOf(a);
      std::ranges::transform(least, ValuesOf(b), least.begin(), std::ranges::min);
      sweep.Run(Describe(a), [&](GuardedContext& ctx) {
        const Tensor x = ctx.Place(a);
        const Tensor y = ctx.Place(b);
        const Tensor chosen = ctx.Call("where", {ctx.Call("less", {x, y}, dtype), x, y}, dtype);
        EXPECT_TRUE(SameValues(chosen, ArrayOf(dtype, {length}, least)));
      });
    }
  }
}

// (x + column) * row - x * 2, with x of another type. The rows are longer than a block, or narrow.
TEST(Map, RunsSeveralInstructionsInOneLaunch) {
  constexpr ScalarType kType = ScalarType::kFloat32;
  Sweep sweep("map");
  for (const Ints& shape : {Ints{3, 2500}, Ints{900, 3}}) {
    const Array x = WholeNumbers(DTypeOf(ScalarType::kInt8), shape, Layout::kSliced, 1);
    const Array column = WholeNumbers(DTypeOf(kType), {shape[0], 1}, Layout::kDense, 2);
    const Array row = WholeNumbers(DTypeOf(ScalarType::kFloat16), {shape[1]}, Layout::kDense, 3);
    Reals values = ValuesOf(x);
    const Reals added = BroadcastValues(column, shape);
    const Reals factors = BroadcastValues(row, shape);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = (values[i] + added[i]) * factors[i] - values[i] * 2;
    sweep.Run(Describe(x), [&](GuardedContext& ctx) {
      const Tensor inputs[] = {ctx.Place(x), ctx.Place(column), ctx.Place(row)};
      MapCode code(ctx);
      const auto input = [&](int i) { return code.Input(inputs[i], inputs[i].dtype); };
      const MapValue wide = code.Cast(input(0), kType);
      const MapValue sum = code.Apply(Fn::kAdd, kType, wide, input(1));
      const MapValue product = code.Apply(Fn::kMultiply, kType, sum, input(2));
      const MapValue twice = code.Apply(Fn::kMultiply, kType, wide, code.Factor(2, DTypeOf(kType)));
      const Tensor out =
          code.Launch(code.Apply(Fn::kSubtract, kType, product, twice), DimsOf(shape));
      EXPECT_TRUE(SameValues(out, ArrayOf(DTypeOf(kType), shape, values)));
      EXPECT_EQ(ctx.launched().size(), 1);
    });
  }
  sweep.ExpectEveryCandidateRan();
}

}  // namespace
}  // namespace opkiln::test
