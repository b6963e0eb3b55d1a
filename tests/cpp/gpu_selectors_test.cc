// What the GPU's selectors launch, for made-up devices. No kernel runs, so arrays need no memory.
#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <deque>
#include <set>
#include <string>
#include <vector>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"

namespace opkiln::test::selectors {
namespace {

using enum ScalarType;

constexpr gpu::DeviceFacts FactsOf(gpu::DeviceKind kind, int32_t compute_units,
                                   int32_t max_group_size, int64_t local_bytes) {
  gpu::DeviceFacts facts{};
  facts.kind = kind;
  facts.compute_units = compute_units;
  facts.max_group_size = max_group_size;
  facts.local_bytes = local_bytes;
  return facts;
}

constexpr gpu::DeviceFacts kBigGpu = FactsOf(gpu::DeviceKind::kGpu, 128, 1024, 48 << 10);
constexpr gpu::DeviceFacts kSmallGpu = FactsOf(gpu::DeviceKind::kGpu, 1, 96, 1 << 10);
constexpr gpu::DeviceFacts kProcessor = FactsOf(gpu::DeviceKind::kCpu, 8, 4096, 512 << 10);

struct Recorded : gpu::KernelLaunch {
  std::vector<std::byte> params_copy;
  std::vector<gpu::BufferArgument> slots_copy;

  template <typename Params>
  Params As() const {
    Params result;
    std::memcpy(&result, params_copy.data(), sizeof(result));
    return result;
  }
};

class RecordingQueue final : public gpu::Queue {
 public:
  void Launch(const gpu::KernelLaunch& launch) override {
    const auto* params = static_cast<const std::byte*>(launch.params);
    launches.push_back({launch,
                        {params, params + launch.params_bytes},
                        {launch.slots, launch.slots + launch.slot_count}});
  }
  gpu::Pointer Temporary(int64_t bytes, const void*) override {
    temporary_bytes += bytes;
    return gpu::Pointer(&memory_);
  }

  std::vector<Recorded> launches;
  int64_t temporary_bytes = 0;

 private:
  gpu::Memory memory_{};
};

// An unpadded, undilated square window over square images.
Window SquareWindow(int64_t batch, int64_t side, int64_t channels, int64_t size, int64_t stride) {
  const WindowAxis axis{side, (side - size) / stride + 1, size, stride, 1, 0, 0};
  return {batch, axis, axis, channels};
}

// Each op's method returns the candidate that ran, and leaves its launches in `queue`.
class GpuSelectors : public testing::Test {
 protected:
  GpuSelectors() { gpu::RegisterKernels(table); }

  std::string Fill(std::vector<std::byte> item, int64_t count) {
    return Run(FillPlan{item, count}, {}, {Flat(count)});
  }

  std::string Transpose(int64_t rows, int64_t columns) {
    const Loop loops[] = {{columns, {bytes(), rows * bytes()}},
                          {rows, {columns * bytes(), bytes()}}};
    return Run(CopyPlan{bytes(), loops}, {Flat(rows * columns)}, {Flat(rows * columns)});
  }

  // Of `count` arrays of [rows, width], along the last axis.
  template <typename P = ConcatPlan>
  std::string Joined(int64_t count, int64_t rows, int64_t width) {
    const int64_t piece = width * bytes();
    std::vector<Piece> pieces;
    pieces.reserve(count);
    for (int64_t i = 0; i < count; ++i) pieces.push_back({i * piece, piece, piece});
    const P plan{{rows, count * piece, count * piece, pieces}};
    const std::vector<Tensor> parts(count, Flat(rows * width));
    const std::vector<Tensor> whole{Flat(count * rows * width)};
    return std::is_same_v<P, ConcatPlan> ? Run(plan, parts, whole) : Run(plan, whole, parts);
  }

  std::string Sum(int64_t inputs, int64_t count) {
    return Run(AddNPlan{1, count, {}, {}, {}, {}}, std::vector(inputs, Flat(count)), {Flat(count)});
  }

  std::string PaddedSum(int64_t rows, int64_t wide, int64_t narrow) {
    const int64_t lengths[] = {wide, narrow};
    return Run(AddNPlan{rows, wide, {}, lengths, {}, {}}, {Flat(rows * wide), Flat(rows * narrow)},
               {Flat(rows * wide)});
  }

  std::string Binary(int64_t count, BinaryOp op = BinaryOp::kAdd) {
    const Loop loops[] = {{count, {bytes(), bytes()}}};
    return Run(BinaryPlan{op, loops}, {Flat(count), Flat(count)}, {Flat(count)});
  }

  std::string AddBias(int64_t rows, int64_t channels) {
    const Loop loops[] = {{rows, {channels * bytes(), 0}}, {channels, {bytes(), bytes()}}};
    return Run(BinaryPlan{BinaryOp::kAdd, loops}, {Flat(rows * channels), Flat(channels)},
               {Flat(rows * channels)});
  }

  std::string Relu(int64_t count, int64_t slope_count = 0) {
    const std::vector<double> slopes(slope_count, 0.5);
    const UnaryOp op = slopes.empty() ? UnaryOp::kRelu : UnaryOp::kLeakyRelu;
    return Run(UnaryPlan{op, count, {}, {}, slopes}, {Flat(count)}, {Flat(count)});
  }

  std::string Softmax(int64_t outer, int64_t length, int64_t inner = 1) {
    const Tensor x = Flat(outer * length * inner);
    return Run(SoftmaxPlan{outer, length, inner}, {x}, {x});
  }

  std::string Pool(const Window& window, PoolKind kind = PoolKind::kMax) {
    const std::vector<Tensor> outputs(kind == PoolKind::kMaxAndIndices ? 2 : 1, Images(window));
    return Run(PoolPlan{window, kind}, {Images(window)}, outputs);
  }

  std::string Depthwise(const Window& window, int64_t multiplier = 1) {
    return Run(DepthwisePlan{window, multiplier, Activation::kNone}, {Images(window), Flat(1)},
               {Images(window)});
  }

  std::string Conv(const Window& window, int64_t filters, int64_t groups = 1) {
    const ConvPlan plan{window, groups, filters, {}};
    return Run(plan, {Images(window), Flat(plan.depth() * filters)},
               {Flat(plan.pixels() * filters)});
  }

  // Reaches every candidate that `element` has, if the device's limits allow.
  void RunEveryOp(int64_t width) {
    Fill({std::byte{1}}, width);
    Fill({std::byte{1}, std::byte{2}, std::byte{3}}, width);
    Transpose(64, 64 * width);
    Transpose(2, width);
    Joined(3, 5, width);
    Joined<SplitPlan>(3, 5, width);
    Joined(2, 64, 4096 * width);
    Joined<SplitPlan>(2, 64, 4096 * width);
    Sum(40, width);
    PaddedSum(5, 2 * width, width);
    Binary(width);
    Binary(width, BinaryOp::kMaximum);
    Binary(width, BinaryOp::kSubtract);
    AddBias(5, width);
    AddBias(1000, width);
    Relu(width);
    Pool(SquareWindow(1, 32, width, 32, 1));
    Pool(SquareWindow(1, 32, width, 2, 2));
    Pool(SquareWindow(1, 32, width, 2, 2), PoolKind::kMaxAndIndices);
    if (!IsFloat(DTypeOf(element))) return;
    Relu(4 * width, 2 * width);
    Binary(width, BinaryOp::kDivide);
    Run(UnaryPlan{UnaryOp::kSigmoid, width, {}, {}, {}}, {Flat(width)}, {Flat(width)});
    for (const int64_t groups : {1, 3}) Conv(SquareWindow(1, 32, 6, 3, 1), groups * width, groups);
    for (const int64_t length : {1, 100, 100'000}) Softmax(1, length * width);
    Softmax(2, 5, 2 * width);
    for (const int64_t stride : {1, 2, 3}) Depthwise(SquareWindow(1, 32, width, 3, stride));
  }

  const Recorded& only() const {
    EXPECT_EQ(queue.launches.size(), 1U);
    return queue.launches.at(0);
  }

  gpu::DeviceFacts facts = kBigGpu;
  gpu::GpuDevice::Pretence pretence;
  ScalarType element = kFloat32;
  int64_t offset = 0;  // Of every tensor in its buffer, in elements.

  gpu::GpuTable table;
  RecordingQueue queue;
  std::set<std::string> chosen;

 private:
  int64_t bytes() const { return DTypeOf(element).bytes; }

  // The selectors take no more from a tensor than its address, dtype and size.
  Tensor Flat(int64_t count) {
    return {&memory_, offset * bytes(), DTypeOf(element), Dims(&sizes_.emplace_back(count), 1),
            nullptr};
  }
  Tensor Images(const Window& w) {
    return Flat(w.batch * w.rows.input * w.columns.input * w.channels);
  }

  std::string Run(const Plan& plan, const std::vector<Tensor>& inputs,
                  const std::vector<Tensor>& outputs) {
    queue.launches.clear();
    queue.temporary_bytes = 0;
    const gpu::GpuDevice device(facts, queue, pretence);
    const auto* candidate = table.Select(device, plan, element, [](const auto&, Refusal) {});
    if (candidate == nullptr) return "none";
    candidate->run(device, plan, {inputs, outputs});
    EXPECT_FALSE(queue.launches.empty()) << candidate->name;
    for (const Recorded& launch : queue.launches) ExpectLaunchable(launch, candidate->name);
    chosen.insert(candidate->name);
    return candidate->name;
  }

  void ExpectLaunchable(const Recorded& launch, const std::string& name) const {
    SCOPED_TRACE(Join(name, " of ", DTypeOf(element), " x ", int{launch.kernel.width}));
    EXPECT_TRUE(gpu::Exists(launch.kernel));
    EXPECT_GT(launch.count, 0);
    EXPECT_TRUE(std::has_single_bit<uint32_t>(launch.group_size));
    EXPECT_LE(launch.group_size, facts.max_group_size);
    // OpenCL promises 1024 bytes of arguments, and a slot is a buffer and an offset.
    EXPECT_LE(launch.params_bytes + 16 * launch.slot_count, 1024);
  }

  gpu::Memory memory_{nullptr, 4096};
  std::deque<int64_t> sizes_;
};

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
  EXPECT_EQ(chosen, std::set(table.names().begin(), table.names().end()));
}

TEST_F(GpuSelectors, OfferNoKernelForADtypeThatAnOpLacks) {
  element = kComplex64;
  EXPECT_EQ(Binary(8), "none");
  EXPECT_EQ(Joined(2, 4, 4), "concat.words");
  element = kInt32;
  EXPECT_EQ(Softmax(4, 4), "none");
}

TEST_F(GpuSelectors, ChooseElementwiseCandidatesByShape) {
  EXPECT_EQ(Binary(100), "binary.flat");
  EXPECT_EQ(AddBias(100, 3), "binary.broadcast");
  EXPECT_EQ(Sum(3, 100), "add_n.lanes");
  EXPECT_EQ(PaddedSum(10, 8, 4), "add_n.padded");
  EXPECT_EQ(Relu(96, 1), "unary.uniform");
  EXPECT_EQ(Relu(96, 8), "unary.channels");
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
  EXPECT_EQ(AddBias(kRows, 3), "binary.broadcast");
  EXPECT_EQ(only().count, 3 * kRows);
  Joined(3, kRows, 1);
  EXPECT_EQ(only().count, 3 * kRows);
  facts = kProcessor;
  EXPECT_EQ(AddBias(kRows, 3), "binary.narrow");
  EXPECT_EQ(only().count, 3 * kRows / gpu::kCpuSteps);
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
    Relu(count);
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
  Relu(kWhole + 3);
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
  EXPECT_TRUE(only().kernel.long_index);
  Joined(2, int64_t{1} << 30, 1);
  EXPECT_TRUE(only().kernel.long_index);
}

TEST_F(GpuSelectors, CutAHugeDenseArrayIntoStretchesWithShortIndices) {
  constexpr int64_t kCount = (int64_t{1} << 32) + 5;
  Binary(kCount);
  int64_t done = 0;
  for (const Recorded& launch : queue.launches) {
    EXPECT_FALSE(launch.kernel.long_index);
    EXPECT_EQ(launch.slots_copy[2].offset, done * 4);
    done += launch.count * launch.kernel.width;
  }
  EXPECT_EQ(done, kCount);
  EXPECT_LE(queue.launches.size(), 6U);
}

TEST_F(GpuSelectors, ShapeGroupsForTheKindOfDevice) {
  const auto group_sizes = [&] {
    Relu(1 << 20);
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
