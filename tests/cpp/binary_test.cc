#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "ops/network_ops.h"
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

void SweepBinary(Sweep& sweep, BinaryOp op, const Array& a, const Array& b) {
  const Ints shape = CommonShape(a.shape, b.shape);
  const Reals x = BroadcastValues(a, shape);
  const Reals y = BroadcastValues(b, shape);
  Reals values(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    if (op == BinaryOp::kAdd) {
      values[i] = x[i] + y[i];
    } else if (op == BinaryOp::kSubtract) {
      values[i] = x[i] - y[i];
    } else if (op == BinaryOp::kDivide) {
      values[i] = x[i] / y[i];
    } else if (!IsComplex(a.dtype)) {
      values[i] = x[i] * y[i];
    } else if (i % 2 == 0) {
      values[i] = x[i] * y[i] - x[i + 1] * y[i + 1];
      values[i + 1] = x[i] * y[i + 1] + x[i + 1] * y[i];
    }
  }
  const Array expected = ArrayOf(a.dtype, shape, values);
  const std::string what =
      Join("op ", static_cast<int>(op), " of ", Describe(a), " and ", Describe(b));
  sweep.Run(what, [&](GuardedContext& ctx) {
    EXPECT_TRUE(SameValues(Binary(ctx, op, ctx.Place(a), ctx.Place(b), a.dtype), expected));
  });
}

TEST(Binary, BroadcastsRowsOfAnyLength) {
  const std::pair<Ints, Ints> cases[] = {
      {{}, {}},         {{0}, {1}},       {{1}, {7}},          {{17}, {17}},
      {{65}, {}},       {{1155}, {1155}}, {{1155}, {}},        {{3, 700}, {700}},
      {{1500, 3}, {3}}, {{500, 1}, {5}},  {{90, 17}, {90, 1}}, {{3, 1, 4}, {2, 1, 50, 4}}};
  Sweep sweep("binary");
  for (const DType dtype : DTypesWhere(IsNumber)) {
    for (const auto& [a_shape, b_shape] : cases) {
      const Array a = WholeNumbers(dtype, a_shape, Layout::kDense, 1);
      const Array b = WholeNumbers(dtype, b_shape, Layout::kDense, 2);
      SweepBinary(sweep, BinaryOp::kAdd, a, b);
      SweepBinary(sweep, BinaryOp::kMultiply, b, a);
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(Binary, KeepsTheOperandsOfADifferenceOrAQuotientInOrder) {
  const std::pair<Ints, Ints> cases[] = {{{65}, {}}, {{3, 300}, {300}}, {{100, 1}, {5}}};
  Sweep sweep("binary");
  for (const DType dtype : DTypesWhere(IsReal)) {
    for (const auto& [a_shape, b_shape] : cases) {
      const Array a = WholeNumbers(dtype, a_shape, Layout::kDense, 1);
      const Array b = WholeNumbers(dtype, b_shape, Layout::kDense, 2);
      for (const BinaryOp op : {BinaryOp::kSubtract, BinaryOp::kDivide}) {
        if (op == BinaryOp::kDivide && !IsFloat(dtype)) continue;
        SweepBinary(sweep, op, a, b);
        SweepBinary(sweep, op, b, a);
      }
    }
  }
}

TEST(Binary, ReadsEveryLayout) {
  Sweep sweep("binary");
  for (const ScalarType scalar : {ScalarType::kInt8, ScalarType::kComplex64}) {
    for (const Ints& shape : {Ints{150, 3}, Ints{3, 2100}}) {
      const Array b = WholeNumbers(DTypeOf(scalar), shape, Layout::kSliced, 2);
      for (const Layout layout : kLayouts) {
        SweepBinary(sweep, BinaryOp::kMultiply, WholeNumbers(b.dtype, shape, layout, 1), b);
      }
    }
  }
}

TEST(Binary, KeepsNanInfinitiesAndSignedZeros) {
  Sweep sweep("binary");
  for (const DType dtype : DTypesWhere([](DType t) { return IsFloat(t) || IsComplex(t); })) {
    for (const BinaryOp op : {BinaryOp::kAdd, BinaryOp::kMultiply}) {
      SweepBinary(sweep, op, SpecialValues(dtype, {999}, 1), SpecialValues(dtype, {999}, 2));
    }
  }
}

TEST(Binary, ClipsByBoundsThatBroadcast) {
  Sweep sweep("binary");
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
      const Tensor bounds[] = {ctx.Place(low), ctx.Place(high)};
      EXPECT_TRUE(
          SameValues(ClipByArrays(ctx, ctx.Place(x), &bounds[0], &bounds[1], dtype), expected));
    });
  }
}

}  // namespace
}  // namespace opkiln::test
