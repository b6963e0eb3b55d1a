#include <gtest/gtest.h>

#include <optional>
#include <vector>

#include "arrays.h"
#include "numbers.h"
#include "ops/array_ops.h"
#include "ops/network_ops.h"
#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

// Left to right, with each product rounded before it is added.
template <typename T>
std::vector<T> SumOf(const std::vector<Array>& arrays, const Reals& weights) {
  std::vector<Accumulator<T>> sums;
  for (size_t input = 0; input < arrays.size(); ++input) {
    const std::vector<T> numbers = NumbersIn<T>(Elements(arrays[input]));
    sums.resize(numbers.size());
    for (size_t i = 0; i < numbers.size(); ++i) {
      Accumulator<T> term = Widened(numbers[i]);
      if (!weights.empty()) term *= static_cast<Accumulator<T>>(weights[input]);
      sums[i] = input == 0 ? term : sums[i] + term;
    }
  }
  std::vector<T> result(sums.size());
  std::ranges::transform(sums, result.begin(), Narrowed<T>);
  return result;
}

Reals WeightsFor(size_t count, double first) {
  Reals weights(count);
  for (size_t i = 0; i < count; ++i) weights[i] = first - 0.3 * static_cast<double>(i);
  return weights;
}

// The first input has `layout`, and the others are dense.
template <typename T>
std::vector<Array> Summands(ScalarType scalar, size_t count, const Ints& shape, Layout layout) {
  std::vector<Array> arrays(count);
  for (size_t i = 0; i < count; ++i) {
    arrays[i] = RandomNumbers<T>(DTypeOf(scalar), shape, i == 0 ? layout : Layout::kDense, i);
  }
  return arrays;
}

template <typename T>
void SweepSum(Sweep& sweep, const std::vector<Array>& arrays, const Reals& weights) {
  const std::vector<T> expected = SumOf<T>(arrays, weights);
  const std::string what =
      Join(arrays.size(), " arrays from ", Describe(arrays[0]), ", ", weights.size(), " weights");
  sweep.Run(what, [&](GuardedContext& ctx) {
    const auto given = weights.empty() ? std::nullopt : std::optional(Weights{weights, {}});
    EXPECT_TRUE(SameNumbers(AddN(ctx, ctx.Place(arrays), given, arrays[0].dtype), expected));
  });
}

// T is the type of the lanes: unsigned for integers, and the parts for complex numbers.
template <typename T>
void SweepSums(ScalarType scalar) {
  Sweep sweep("add_n");
  const auto check = [&](size_t count, const Ints& shape, Layout layout) {
    const std::vector<Array> arrays = Summands<T>(scalar, count, shape, layout);
    SweepSum<T>(sweep, arrays, {});
    if (!std::is_integral_v<T>) SweepSum<T>(sweep, arrays, WeightsFor(count, 0.7));
  };
  for (const int64_t length : {0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 257, 1155}) {
    check(2, {length}, Layout::kDense);
  }
  for (const size_t count : {1, 8, 9, 17}) check(count, {387}, Layout::kDense);
  // The running sum of more inputs than one pass takes is kept block by block.
  check(9, {20'001 / DTypeOf(scalar).bytes}, Layout::kDense);
  for (const Layout layout : kLayouts) check(3, {3, 131}, layout);
}

// Every bit pattern is one operand. The other is its neighbour, which makes ties and overflows, or
// random.
template <typename Half>
void SweepEveryHalf(ScalarType scalar) {
  Sweep sweep("add_n");
  const auto patterns_from = [&](int first) {
    Array x = RandomArray(DTypeOf(scalar), {1 << 16}, Layout::kDense, 0);
    for (size_t i = 0; i < 1 << 16; ++i) {
      const auto bits = static_cast<uint16_t>(first + i);
      std::memcpy(&x.storage[2 * i], &bits, 2);
    }
    return x;
  };
  const Array all = patterns_from(0);
  SweepSum<Half>(sweep, {all}, {0.5});
  SweepSum<Half>(sweep, {all, patterns_from(1)}, {});
  SweepSum<Half>(sweep, {all, RandomArray(all.dtype, all.shape, Layout::kDense, 1)}, {});
}

template <typename T>
void SweepSpecialValues(ScalarType scalar) {
  using Limits = std::numeric_limits<T>;
  const T values[] = {0,
                      -T{0},
                      1,
                      Limits::denorm_min(),
                      Limits::max(),
                      Limits::infinity(),
                      -Limits::infinity(),
                      Limits::quiet_NaN()};
  std::vector<Array> arrays = Summands<T>(scalar, 2, {67}, Layout::kDense);
  for (size_t i = 0; i < 67; ++i) {
    std::memcpy(&arrays[0].storage[i * sizeof(T)], &values[i % 8], sizeof(T));
    std::memcpy(&arrays[1].storage[i * sizeof(T)], &values[i / 8 % 8], sizeof(T));
  }
  Sweep sweep("add_n");
  SweepSum<T>(sweep, arrays, {});
  SweepSum<T>(sweep, arrays, {0.0, -1.0});
}

TEST(AddN, WrapsIntegers) {
  SweepSums<uint8_t>(ScalarType::kInt8);
  SweepSums<uint16_t>(ScalarType::kUInt16);
  SweepSums<uint32_t>(ScalarType::kInt32);
  SweepSums<uint64_t>(ScalarType::kUInt64);
}

TEST(AddN, SumsFloatsLeftToRight) {
  SweepSums<float>(ScalarType::kFloat32);
  SweepSums<double>(ScalarType::kFloat64);
  SweepSums<float>(ScalarType::kComplex64);
}

TEST(AddN, AccumulatesHalvesInFloat) {
  SweepSums<Float16>(ScalarType::kFloat16);
  SweepSums<BFloat16>(ScalarType::kBFloat16);
}

TEST(AddN, RoundsEveryHalfToNearestEven) {
  SweepEveryHalf<Float16>(ScalarType::kFloat16);
  SweepEveryHalf<BFloat16>(ScalarType::kBFloat16);
}

TEST(AddN, KeepsNanInfinitiesSubnormalsAndSignedZeros) {
  SweepSpecialValues<float>(ScalarType::kFloat32);
  SweepSpecialValues<double>(ScalarType::kFloat64);
}

TEST(AddN, MultipliesByComplexWeights) {
  Sweep sweep("add_n");
  const Reals real = WeightsFor(3, 0.7);
  const Reals imaginary = WeightsFor(3, -0.2);
  for (const Ints& shape : {Ints{1, 1}, Ints{1, 513}, Ints{5, 333}}) {
    const auto arrays = Summands<double>(ScalarType::kComplex128, 3, shape, Layout::kSliced);
    std::vector<double> expected(2 * shape[0] * shape[1]);
    for (size_t input = 0; input < arrays.size(); ++input) {
      const std::vector<double> x = NumbersIn<double>(Elements(arrays[input]));
      for (size_t i = 0; i < x.size(); i += 2) {
        expected[i] += real[input] * x[i] - imaginary[input] * x[i + 1];
        expected[i + 1] += real[input] * x[i + 1] + imaginary[input] * x[i];
      }
    }
    sweep.Run(Describe(arrays[0]), [&](GuardedContext& ctx) {
      const Tensor sum = AddN(ctx, ctx.Place(arrays), Weights{real, imaginary}, arrays[0].dtype);
      EXPECT_TRUE(SameNumbers(sum, expected));
    });
    SweepSum<double>(sweep, arrays, real);
  }
  sweep.ExpectEveryCandidateRan("add_n.padded");
}

void SweepPaddedSum(Sweep& sweep, DType dtype, int64_t rows, const Ints& widths, int64_t channels) {
  const int64_t parts = IsComplex(dtype) ? 2 : 1;
  std::vector<Array> arrays;
  Reals sums(rows * channels * parts);
  for (const int64_t width : widths) {
    arrays.push_back(WholeNumbers(dtype, {rows, width}, Layout::kDense, arrays.size()));
    const Reals terms = ValuesOf(arrays.back());
    for (int64_t i = 0; i < std::ssize(terms); ++i) {
      sums[i / (width * parts) * channels * parts + i % (width * parts)] += terms[i];
    }
  }
  const Array expected = ArrayOf(dtype, {rows, channels}, sums);
  sweep.Run(Join(rows, " rows of ", dtype, DimsOf(widths)), [&](GuardedContext& ctx) {
    EXPECT_TRUE(SameValues(AddPadded(ctx, ctx.Place(arrays), channels, dtype), expected));
    EXPECT_EQ(ctx.launched().back(), "add_n.padded");
  });
}

TEST(AddPadded, CountsMissingChannelsAsZero) {
  Sweep sweep("add_n");
  for (const DType dtype : DTypesWhere(IsNumber)) {
    SweepPaddedSum(sweep, dtype, 1, {1}, 2);
    SweepPaddedSum(sweep, dtype, 700, {3, 0, 1}, 3);
    SweepPaddedSum(sweep, dtype, 67, {16, 24}, 33);
    SweepPaddedSum(sweep, dtype, 9, {9, 8, 7, 6, 5, 4, 3, 2, 1, 10}, 10);  // Takes two passes.
    SweepPaddedSum(sweep, dtype, 2, {4100, 5, 1030}, 4100);                // Rows of several tiles.
  }
}

}  // namespace
}  // namespace opkiln::test
