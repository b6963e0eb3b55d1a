// What the GPU's selectors launch for the kernels that have no file of their own.
#include "gpu_selectors.h"

namespace opkiln::test::selectors {
namespace {

TEST_F(GpuSelectors, LaunchOnlyKernelsThatExistAndReachEveryCandidate) {
  for (const gpu::DeviceFacts& device : {kBigGpu, kSmallGpu, kProcessor}) {
    facts = device;
    for (int scalar = static_cast<int>(kInt8); scalar <= static_cast<int>(kFloat64); ++scalar) {
      element = static_cast<ScalarType>(scalar);
      for (int variant = 0; variant < 4; ++variant) {
        pretence.huge = (variant & 1) != 0;
        offset = variant / 2;
        for (const int64_t width : {1, 2, 4, 8, 16, 64}) RunEveryOp(width);
      }
    }
  }
  for (const std::string& name : table.names()) {
    EXPECT_TRUE(chosen.contains(name)) << name;
  }
}

TEST_F(GpuSelectors, OfferNoKernelForADtypeThatAnOpLacks) {
  element = kComplex64;
  EXPECT_EQ(Sum(2, 8), "none");
  EXPECT_EQ(Joined(2, 4, 4), "concat.words");
  element = kInt32;
  EXPECT_EQ(Softmax(4, 4), "none");
}

TEST_F(GpuSelectors, ChooseSumsByLayout) {
  EXPECT_EQ(Sum(3, 100), "add_n.lanes");
  EXPECT_EQ(PaddedSum(10, 8, 4), "add_n.padded");
  EXPECT_EQ(StridedSum(10, 8, -12), "add_n.rows");
  EXPECT_EQ(only().As<gpu::AddNParams>().strides[1], -12 / 4);
  StridedSum(10, 8, 9);
  EXPECT_EQ(only().kernel.width, 1);
  StridedSum(10, 8, int64_t{1} << 28);
  EXPECT_TRUE(only().kernel.long_index);
  StridedSum(3, 8, int64_t{1} << 31);
  ASSERT_EQ(queue.launches.size(), 3U);
  EXPECT_EQ(queue.launches[2].slots_copy[3].offset, int64_t{2} * 4 << 31);
}

TEST_F(GpuSelectors, JoinRowsThatAreAnyDistanceApart) {
  const auto concat = [&](int64_t row_stride) {
    const Piece pieces[] = {{0, 16, 16}, {16, 16, row_stride}};
    return Run(ConcatPlan{{3, 32, 32, pieces}}, {Flat(1), Flat(1)}, {Flat(1)});
  };
  const auto split = [&](int64_t rows, int64_t row_stride) {
    const Piece pieces[] = {{0, 16, 16}, {16, 16, 16}};
    return Run(SplitPlan{{rows, 32, row_stride, pieces}}, {Flat(1)}, {Flat(1), Flat(1)});
  };
  for (const gpu::DeviceFacts& device : {kBigGpu, kProcessor}) {
    facts = device;
    EXPECT_EQ(concat(-20), "concat.words");
    EXPECT_EQ(gpu::VectorBytes(only().kernel), 4);
    EXPECT_EQ(only().As<gpu::JoinParams>().strides[1], -5);
    concat(-(int64_t{1} << 30) - 1);
    EXPECT_TRUE(only().kernel.long_index);
    EXPECT_EQ(concat(int64_t{1} << 31), "concat.copies");
    for (const int64_t row_stride : {0, -32}) {
      split(3, row_stride);
      EXPECT_FALSE(only().kernel.long_index);
      split(int64_t{1} << 30, row_stride);
      EXPECT_TRUE(only().kernel.long_index);
    }
  }
}

TEST_F(GpuSelectors, SplitTheSumsOfAProductOnlyIfItHasFewTiles) {
  EXPECT_EQ(MatMul(1000, 64, 64, {{7, {0, 4}}}), "matmul.tiles");
  EXPECT_EQ(only().count, 7 * CeilDiv(1000, gpu::kProductTileRows));
  EXPECT_EQ(MatMul(32, 64, 1 << 14), "matmul.tiles");
  ASSERT_EQ(queue.launches.size(), 2U);
  EXPECT_GE(queue.launches[0].count, facts.compute_units);
  EXPECT_EQ(MatMul(1, 64, 64), "matmul.vector");
  EXPECT_EQ(MatMul(1000, 8, 64), "matmul.direct");
  facts = kProcessor;
  EXPECT_EQ(MatMul(1000, 64, 64), "matmul.direct");
}

TEST_F(GpuSelectors, FitAProductsVectorsAndIndicesToItsBatch) {
  MatMul(5, 8, 3, {{2, {4, 96}}});
  EXPECT_EQ(only().kernel.width, 4);
  MatMul(5, 8, 3, {{2, {0, 100}}});
  EXPECT_EQ(only().kernel.width, 1);
  MatMul(5, 8, 3, {{2, {-(int64_t{1} << 32), 0}}});
  EXPECT_TRUE(only().kernel.long_index);
  MatMul(5, 8, 3, std::vector<Loop>(gpu::kMaxLoops + 1, {2, {0, 0}}));
  ASSERT_EQ(queue.launches.size(), 2U);
  EXPECT_EQ(queue.launches[1].slots_copy[4].offset, 5 * 8 * 4 << gpu::kMaxLoops);
}

TEST_F(GpuSelectors, CheckIndicesBeforeGathering) {
  EXPECT_EQ(Gather(1, 100, 384, 10'000), "gather.words");
  ASSERT_EQ(queue.launches.size(), 2U);
  EXPECT_EQ(queue.launches[0].kernel.body, gpu::Body::kCheckIndices);
  EXPECT_EQ(queue.launches[1].count, 10'000 * 384 / 4);
  Gather(0, 100, 384, 5);
  EXPECT_EQ(only().kernel.body, gpu::Body::kCheckIndices);

  queue.statuses = {{0, 0}, {1, -101}, {1, 100}};
  try {
    Gather(1, 100, 384, 10'000);
    ADD_FAILURE() << "no error";
  } catch (const IndexError& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("indices holds -101,"));
  }
  EXPECT_EQ(only().kernel.body, gpu::Body::kCheckIndices);
}

TEST_F(GpuSelectors, ShareARowOutByItsLengthAlone) {
  for (const int64_t rows : {1, 100'000}) {
    EXPECT_EQ(Reduce(rows, 4), "reduce.rows");
    EXPECT_EQ(only().As<gpu::ReduceParams>().group_tasks, gpu::kMaxGroupSize);
    Reduce(rows, 384);
    EXPECT_EQ(only().As<gpu::ReduceParams>().group_tasks, 16);
    Reduce(rows, 1 << 23);
    ASSERT_EQ(queue.launches.size(), 2U);
    EXPECT_GE(queue.launches[0].count, 512 * rows);
  }
}

TEST_F(GpuSelectors, SplitColumnsOnlyToOccupyTheDevice) {
  EXPECT_EQ(Reduce(1, 100'000, 32), "reduce.columns");
  ASSERT_EQ(queue.launches.size(), 2U);
  EXPECT_GE(queue.launches[0].count, facts.compute_units);
  Reduce(1, 1000, 1 << 19);
  EXPECT_EQ(only().As<gpu::ReduceParams>().group_tasks, gpu::kMaxGroupSize);
}

TEST_F(GpuSelectors, SplatOnlyAnItemThatDividesAWord) {
  EXPECT_EQ(Fill({std::byte{7}, std::byte{7}, std::byte{7}}, 64), "fill.splat");
  EXPECT_EQ(Fill({std::byte{1}, std::byte{2}, std::byte{3}}, 64), "fill.replicate");
}

TEST_F(GpuSelectors, TransposeInTilesOnlyWhereTheyFit) {
  EXPECT_EQ(Transpose(64, 65), "copy.transpose");
  EXPECT_EQ(only().count, 2 * 3);
  EXPECT_EQ(Transpose(3, 1000), "copy.words");
  for (const gpu::DeviceFacts& device : {kSmallGpu, kProcessor}) {
    facts = device;
    EXPECT_EQ(Transpose(64, 65), "copy.words");
  }
}

TEST_F(GpuSelectors, GiveOnlyAProcessorsItemsManyRows) {
  constexpr int64_t kRows = 1 << 16;
  Joined(3, kRows, 1);
  EXPECT_EQ(only().count, 3 * kRows);
  facts = kProcessor;
  Joined(3, kRows, 1);
  EXPECT_EQ(only().count, 3 * kRows / gpu::kCpuSteps);
}

TEST_F(GpuSelectors, CopyLargePiecesSinglyOnlyOnAProcessor) {
  EXPECT_EQ(Joined(3, 1024, 1024), "concat.words");
  facts = kProcessor;
  EXPECT_EQ(Joined(3, 1024, 1024), "concat.copies");
  EXPECT_EQ(Joined<SplitPlan>(3, 1024, 1024), "split.copies");
  EXPECT_EQ(Joined(1000, 1, 64), "concat.words");
}

TEST_F(GpuSelectors, ChooseSoftmaxByRowLength) {
  EXPECT_EQ(Softmax(1000, 32), "softmax.short");
  EXPECT_EQ(Softmax(1000, 33), "softmax.long");
  EXPECT_EQ(only().group_size, 32);
  EXPECT_EQ(Softmax(1000, 8192), "softmax.long");
  EXPECT_EQ(only().group_size, gpu::kMaxGroupSize);
  EXPECT_EQ(Softmax(4, 21, 4096), "softmax.strided");
}

TEST_F(GpuSelectors, SplitSoftmaxRowsOnlyToOccupyTheDevice) {
  EXPECT_EQ(Softmax(8, 50257), "softmax.huge");
  EXPECT_EQ(queue.launches.size(), 2U);
  facts = kSmallGpu;
  EXPECT_EQ(Softmax(8, 50257), "softmax.long");
  EXPECT_EQ(only().count, 8);
}

TEST_F(GpuSelectors, ReduceAGlobalPoolInGroupsOnlyToOccupyTheDevice) {
  const Window global = SquareWindow(1, 7, 512, 7, 1);
  EXPECT_EQ(Pool(global, PoolKind::kAverage), "pool.global");
  EXPECT_EQ(Pool(global, PoolKind::kMaxAndIndices), "pool.indices");
  EXPECT_EQ(Pool(SquareWindow(1024, 7, 512, 7, 1)), "pool.sliding");
  EXPECT_EQ(Pool(SquareWindow(1, 7, 512, 3, 2)), "pool.sliding");
  for (const gpu::DeviceFacts& device : {kSmallGpu, kProcessor}) {
    facts = device;
    EXPECT_EQ(Pool(global), "pool.sliding");
  }
}

TEST_F(GpuSelectors, TileOnlyPlain3x3Convolutions) {
  EXPECT_EQ(Depthwise(SquareWindow(1, 18, 8, 3, 1)), "depthwise.3x3");
  EXPECT_EQ(only().kernel.variant, 1);
  EXPECT_EQ(only().count, (16 / gpu::kTileRows) * (16 / gpu::kTileColumns) * (8 / 4));
  EXPECT_EQ(Depthwise(SquareWindow(1, 18, 8, 3, 2)), "depthwise.3x3s2");
  EXPECT_EQ(only().kernel.variant, 2);
  EXPECT_EQ(Depthwise(SquareWindow(1, 18, 8, 5, 1)), "depthwise.general");
  EXPECT_EQ(Depthwise(SquareWindow(1, 18, 8, 3, 1), 2), "depthwise.general");
  EXPECT_EQ(only().kernel.width, 1);
}

TEST_F(GpuSelectors, ConvolveInLocalMemoryOnlyWhereItPays) {
  const Window window = SquareWindow(1, 34, 64, 3, 1);
  EXPECT_EQ(Conv(window, 64), "conv.tiles");
  EXPECT_EQ(Conv(window, 3), "conv.direct");
  EXPECT_EQ(Conv(window, 64, 32), "conv.direct");
  for (const gpu::DeviceFacts& device : {kSmallGpu, kProcessor}) {
    facts = device;
    EXPECT_EQ(Conv(window, 64), "conv.direct");
  }
}

TEST_F(GpuSelectors, TakeTheWidestVectorThatSuitsTheDevice) {
  const auto width = [&](const gpu::DeviceFacts& device, ScalarType scalar, int64_t count) {
    facts = device;
    element = scalar;
    Sum(2, count);
    EXPECT_EQ(only().count * only().kernel.width, count);
    return int{only().kernel.width};
  };
  EXPECT_EQ(width(kBigGpu, kFloat32, 64), 4);
  EXPECT_EQ(width(kBigGpu, kUInt8, 64), 16);
  EXPECT_EQ(width(kProcessor, kFloat32, 64), 16);
  EXPECT_EQ(width(kProcessor, kFloat64, 64), 4);
  EXPECT_EQ(width(kProcessor, kFloat32, 68), 4);
  EXPECT_EQ(width(kProcessor, kFloat32, 65), 1);
  offset = 4;
  EXPECT_EQ(width(kProcessor, kFloat32, 64), 4);
  offset = 1;
  EXPECT_EQ(width(kBigGpu, kFloat32, 64), 1);
}

TEST_F(GpuSelectors, MoveTheWidestWordThatDividesThePieces) {
  element = kUInt8;
  for (const int64_t piece : {1, 2, 4, 8, 16, 64}) {
    Joined(2, 10, 3 * piece);
    EXPECT_EQ(gpu::VectorBytes(only().kernel), std::min<int64_t>(piece, 16));
  }
  facts = kProcessor;
  Joined(2, 10, 192);
  EXPECT_EQ(gpu::VectorBytes(only().kernel), 64);
}

TEST_F(GpuSelectors, GiveALargeArraysRaggedEndItsOwnLaunch) {
  constexpr int64_t kWhole = 1 << 20;
  Sum(2, kWhole + 3);
  ASSERT_EQ(queue.launches.size(), 2U);
  EXPECT_EQ(queue.launches[0].count * queue.launches[0].kernel.width, kWhole);
  EXPECT_EQ(queue.launches[0].kernel.width, 4);
  EXPECT_EQ(queue.launches[1].count, 3);
  EXPECT_EQ(queue.launches[1].slots_copy[0].offset, kWhole * 4);
}

TEST_F(GpuSelectors, UseLongIndicesOnlyPastTheReachOfShortOnes) {
  constexpr int64_t kRows = gpu::GpuDevice::kMaxShortReach / 4;
  AddBias(kRows, 4);
  EXPECT_FALSE(only().kernel.long_index);
  AddBias(kRows + 1, 4);
  EXPECT_TRUE(only().kernel.long_index);
  Softmax(kRows + 1, 4);
  EXPECT_TRUE(only().kernel.long_index);
  Pool(SquareWindow(1 << 10, 1 << 10, 4, 2, 2));
  EXPECT_TRUE(only().kernel.long_index);
  Conv(SquareWindow(1, 1 << 10, 1, 1, 1), 1 << 12);
  EXPECT_TRUE(only().kernel.long_index);
  Conv(SquareWindow(1, 1, 1 << 20, 1, 1), 1 << 12);
  EXPECT_TRUE(queue.launches[0].kernel.long_index);
  Joined(2, int64_t{1} << 30, 1);
  EXPECT_TRUE(only().kernel.long_index);
}

TEST_F(GpuSelectors, ShapeGroupsForTheKindOfDevice) {
  const auto group_sizes = [&] {
    Sum(2, 1 << 20);
    const int32_t of_items = only().group_size;
    Softmax(1000, 8192);
    return std::pair(of_items, only().group_size);
  };
  EXPECT_EQ(group_sizes(), std::pair(256, 256));
  facts = kSmallGpu;
  EXPECT_EQ(group_sizes(), std::pair(64, 64));
  facts = kProcessor;
  EXPECT_EQ(group_sizes(), std::pair(256, 1));
  pretence.gpu = true;
  EXPECT_EQ(group_sizes(), std::pair(256, 256));
}

TEST_F(GpuSelectors, TakeManyInputsInFewLaunches) {
  const int64_t launches = CeilDiv(1000, gpu::kMaxPieces);
  Joined(1000, 1, 64);
  EXPECT_EQ(std::ssize(queue.launches), launches);
  Joined<SplitPlan>(1000, 7, 3);
  EXPECT_EQ(std::ssize(queue.launches), launches);
  Sum(1000, 64);
  EXPECT_EQ(std::ssize(queue.launches), launches);
}

TEST_F(GpuSelectors, CarryAHalfSumBetweenLaunchesInFloat) {
  element = kFloat16;
  Sum(gpu::kMaxPieces, 64);
  EXPECT_EQ(only().As<gpu::AddNParams>().carries_out, 0);
  EXPECT_EQ(queue.temporary_bytes, 0);
  Sum(gpu::kMaxPieces + 1, 64);
  ASSERT_EQ(queue.launches.size(), 2U);
  EXPECT_EQ(queue.temporary_bytes, 64 * 4);
  const auto first = queue.launches[0].As<gpu::AddNParams>();
  const auto last = queue.launches[1].As<gpu::AddNParams>();
  EXPECT_TRUE(first.carries_in == 0 && first.carries_out == 1);
  EXPECT_TRUE(last.carries_in == 1 && last.carries_out == 0 && last.term_count == 1);
}

// Errors would show first on either side of the largest multiples.
TEST(GpuDivider, IsExactBelowTwoToThe31) {
  constexpr int64_t kTop = (int64_t{1} << 31) - 1;
  std::vector<int64_t> divisors;
  for (int64_t d = 1; d <= kTop; d += 1 + d / 1000) divisors.push_back(d);
  for (int64_t power = 2; power < kTop; power *= 2)
    divisors.insert(divisors.end(), {power, power + 1, 2 * power - 1});
  for (const int64_t d : divisors) {
    const gpu::Divider divider = gpu::DividerOf(d);
    for (const int64_t n : {int64_t{0}, d - 1, d, kTop / d * d - 1, kTop / d * d, kTop}) {
      const auto high = static_cast<uint32_t>(static_cast<uint64_t>(n) * divider.magic >> 32);
      ASSERT_EQ((high + static_cast<uint32_t>(n)) >> divider.shift, n / d) << n << " / " << d;
    }
  }
}

}  // namespace
}  // namespace opkiln::test::selectors
