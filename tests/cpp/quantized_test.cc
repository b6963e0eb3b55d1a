#include <gtest/gtest.h>

#include <cmath>

#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

using enum ScalarType;

// Whole numbers within [low, low + count), in no order.
Reals Scattered(int64_t size, int low, int count) {
  Reals values;
  for (int64_t i = 0; i < size; ++i)
    values.push_back(static_cast<double>(low + (i * i * 31 + i * 17) % count));
  return values;
}

// Two rows of pixels under a window of three columns, with one cell of padding at each end.
ConvPlan Strips(int64_t length, int64_t channels, int64_t groups, int64_t filters) {
  return {.window = {.batch = 2,
                     .rows = {1, 1, 1, 1, 1, 0, 0},
                     .columns = {length, length, 3, 1, 1, 1, 1},
                     .channels = channels},
          .groups = groups,
          .filters = filters,
          .epilogue = {}};
}

// The same pixels under a window of one. If its terms are whole words, they are read in place.
ConvPlan Points(int64_t length, int64_t channels, int64_t groups, int64_t filters) {
  ConvPlan plan = Strips(length, channels, groups, filters);
  plan.window.columns = {length, length, 1, 1, 1, 0, 0};
  return plan;
}

Reals StripSums(const ConvPlan& plan, const Reals& x, double x_zero, const Reals& weights,
                const Reals& zeros) {
  const int64_t length = plan.window.columns.input;
  const int64_t channels = plan.group_channels();
  Reals sums(plan.pixels() * plan.filters);
  for (int64_t at = 0; at < std::ssize(sums); ++at) {
    const int64_t pixel = at / plan.filters;
    const int64_t filter = at % plan.filters;
    for (int64_t term = 0; term < plan.depth(); ++term) {
      const int64_t step = term / channels - plan.window.columns.before;
      if (pixel % length + step < 0 || pixel % length + step >= length) continue;
      const int64_t channel = filter / plan.group_filters() * channels + term % channels;
      sums[at] += (x[(pixel + step) * plan.window.channels + channel] - x_zero) *
                  (weights[term * plan.filters + filter] - zeros[filter]);
    }
  }
  return sums;
}

// Launches the plan on the arrays, and returns its output's values.
Reals Launched(GuardedContext& ctx, const Plan& plan, const std::vector<Array>& inputs,
               ScalarType type, int64_t size) {
  const int64_t shape[] = {size};
  const Tensor out = ctx.Output(DTypeOf(type), shape, InPlace::kUnsafe);
  ctx.Launch(plan, ctx.Place(inputs), One(out));
  return ValuesOf(out);
}

Array VectorOf(ScalarType type, const Reals& values) {
  return ArrayOf(DTypeOf(type), {std::ssize(values)}, values);
}

void CheckIntegerConv(Sweep& sweep, const ConvPlan& conv, ScalarType x_type,
                      ScalarType weight_type) {
  const int x_low = x_type == kInt8 ? -128 : 0;
  const int low = weight_type == kInt8 ? -128 : 0;
  const Reals x = Scattered(conv.pixels() * conv.window.channels, x_low, 256);
  const Reals weights = Scattered(conv.depth() * conv.filters, low, 256);
  const Reals zeros = Scattered(conv.filters, low + 128, conv.filters % 2 == 0 ? 1 : 50);
  const Reals sums = StripSums(conv, x, 9, weights, zeros);
  const Reals residual = Scattered(std::ssize(sums), x_low, 256);
  Reals bytes;
  for (size_t i = 0; i < sums.size(); ++i) {
    const double own = std::clamp<double>(std::nearbyint((sums[i] + 77) / 2048) + 5, x_low, 100);
    bytes.push_back(
        std::clamp<double>(std::nearbyint((own - 5) / 2 + (residual[i] - 3) / 4) + 7, x_low, 120));
  }
  const std::vector<Array> factors = {VectorOf(x_type, x), VectorOf(weight_type, weights),
                                      VectorOf(kInt32, {9}), VectorOf(kInt32, zeros)};
  std::vector<Array> all = factors;
  all.insert(all.end(), {VectorOf(kFloat32, Reals(conv.filters, 0x1p-11)),
                         VectorOf(kFloat32, Reals(conv.filters, 77)), VectorOf(x_type, residual)});
  const IntegerConvPlan plain{.conv = conv, .has_signed_weights = weight_type == kInt8};
  IntegerConvPlan fused = plain;
  fused.conv.epilogue = {.has_bias = true, .has_residual = true};
  fused.requantization = {5, static_cast<float>(x_low), 100};
  fused.sum = {5, 0.5, 3, 0.25, {7, static_cast<float>(x_low), 120}};
  sweep.Run(Join(conv.window.channels, " channels, ", conv.filters, " filters"),
            [&](GuardedContext& ctx) {
              EXPECT_EQ(Launched(ctx, plain, factors, kInt32, std::ssize(sums)), sums);
              ctx.packs = true;
              EXPECT_EQ(Launched(ctx, fused, all, x_type, std::ssize(sums)), bytes);
            });
}

TEST(IntegerConv, GivesTheSameIntegersOnEachInstructionSet) {
  Sweep sweep("integer_conv");
  for (const ConvPlan& conv :
       {Strips(1, 1, 1, 1), Strips(7, 5, 1, 18), Strips(31, 43, 1, 87), Strips(5, 6, 2, 50),
        Strips(19, 3, 3, 3), Strips(4, 70, 70, 70), Points(53, 44, 1, 86), Points(7, 24, 2, 20),
        Points(7, 6, 1, 20), Points(7, 8, 1, 9)}) {
    for (const ScalarType x_type : {kUInt8, kInt8}) {
      for (const ScalarType weight_type : {kUInt8, kInt8})
        CheckIntegerConv(sweep, conv, x_type, weight_type);
    }
  }
  sweep.ExpectEveryCandidateRan();
}

// Two products of 255 pass 16 bits once their weights add up to more than 128 in size.
TEST(IntegerConv, DoesNotSaturateOnARarePairOfLargeWeights) {
  Sweep sweep("integer_conv");
  const ConvPlan conv = Strips(13, 64, 2, 90);
  const Reals x(conv.pixels() * conv.window.channels, 255);
  const Reals zeros(conv.filters, 0);
  for (const auto& [first, second] :
       {std::pair{64, 64}, {64, 65}, {127, 127}, {-64, -64}, {-128, -1}, {-128, -128}}) {
    Reals weights = Scattered(conv.depth() * conv.filters, -64, 129);
    for (const int64_t at : {int64_t{0}, 34 * conv.filters + 44, 95 * conv.filters - 1}) {
      weights[at] = first;
      weights[at + conv.filters] = second;
    }
    const Reals sums = StripSums(conv, x, 0, weights, zeros);
    const std::vector<Array> factors = {VectorOf(kUInt8, x), VectorOf(kInt8, weights),
                                        VectorOf(kInt32, {0}), VectorOf(kInt32, zeros)};
    sweep.Run(Join(first, " and ", second), [&](GuardedContext& ctx) {
      ctx.packs = true;
      const IntegerConvPlan plan{.conv = conv, .has_signed_weights = true};
      EXPECT_EQ(Launched(ctx, plan, factors, kInt32, std::ssize(sums)), sums);
    });
  }
}

TEST(BFloat16Conv, IsExactOnSmallWholeNumbers) {
  Sweep sweep("conv");
  bool ran = false;
  for (ConvPlan conv : {Strips(7, 9, 1, 25), Strips(31, 43, 1, 87), Strips(5, 22, 2, 50)}) {
    conv.weights = {.is_constant = true, .precision = Precision::kFast};
    const Reals x = Scattered(conv.pixels() * conv.window.channels, -100, 200);
    const Reals weights = Scattered(conv.depth() * conv.filters, -100, 200);
    const Reals sums = StripSums(conv, x, 0, weights, Reals(conv.filters));
    const std::vector<Array> inputs = {VectorOf(kFloat32, x), VectorOf(kFloat32, weights)};
    sweep.Run(Join(conv.filters, " filters"), [&](GuardedContext& ctx) {
      EXPECT_EQ(Launched(ctx, conv, inputs, kFloat32, std::ssize(sums)), sums);
      ran = ran || ctx.launched()[0] == "conv.bfloat16";
    });
  }
  EXPECT_TRUE(ran);
}

TEST(BlockMatMul, WidensEachCodeWithItsBlock) {
  Sweep sweep("block_matmul");
  for (const BlockMatMulPlan& plan :
       {BlockMatMulPlan{1, 21, 40, 4, 16, true}, BlockMatMulPlan{1, 3, 16, 8, 16, false},
        BlockMatMulPlan{7, 70, 301, 4, 128, false}, BlockMatMulPlan{13, 9, 35, 8, 8, true}}) {
    const int64_t blocks = CeilDiv(plan.k, plan.block);
    const Reals a = Scattered(plan.m * plan.k, -5, 11);
    const Reals codes = Scattered(blocks * plan.block * plan.n, 0, (1 << plan.bits) - 1);
    const Reals scales = Scattered(blocks * plan.n, -3, 7);
    const Reals zeros =
        Scattered(blocks * plan.n, static_cast<int>(plan.plain_zero()), plan.has_zeros ? 5 : 1);
    Reals words(codes.size() / plan.word_terms());
    Reals sums(plan.m * plan.n);
    for (int64_t at = 0; at < plan.k * plan.n; ++at) {
      const int64_t term = at / plan.n;
      const int64_t column = at % plan.n;
      const int64_t block = term / plan.block * plan.n + column;
      words[term / plan.word_terms() * plan.n + column] +=
          std::ldexp(codes[at], static_cast<int>(term % plan.word_terms()) * plan.bits);
      for (int64_t row = 0; row < plan.m; ++row)
        sums[row * plan.n + column] +=
            a[row * plan.k + term] * (codes[at] - zeros[block]) * scales[block];
    }
    std::vector<Array> inputs = {VectorOf(kFloat32, a), VectorOf(kUInt32, words),
                                 VectorOf(kFloat32, scales)};
    if (plan.has_zeros) inputs.push_back(VectorOf(kFloat32, zeros));
    sweep.Run(Join(plan.m, " by ", plan.n), [&](GuardedContext& ctx) {
      EXPECT_EQ(Launched(ctx, plan, inputs, kFloat32, std::ssize(sums)), sums);
    });
  }
  sweep.ExpectEveryCandidateRan();
}

}  // namespace
}  // namespace opkiln::test
