// Records what the GPU's selectors launch, for made-up devices. No kernel runs, so arrays need no
// memory.
#pragma once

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

inline constexpr gpu::DeviceFacts kBigGpu = FactsOf(gpu::DeviceKind::kGpu, 128, 1024, 48 << 10);
inline constexpr gpu::DeviceFacts kSmallGpu = FactsOf(gpu::DeviceKind::kGpu, 1, 96, 1 << 10);
inline constexpr gpu::DeviceFacts kProcessor = FactsOf(gpu::DeviceKind::kCpu, 8, 4096, 512 << 10);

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
  void Read(gpu::Pointer, void* dst, int64_t bytes) override {
    std::memset(dst, 0, bytes);
    if (!statuses.empty()) std::memcpy(dst, statuses.data(), std::span(statuses).size_bytes());
  }

  std::vector<gpu::IndexStatus> statuses;  // What Read gives, before zeros.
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

  std::string StridedSum(int64_t rows, int64_t length, int64_t row_stride) {
    const int64_t strides[] = {length * bytes(), row_stride * bytes()};
    const Tensor x = Flat(rows * length);
    return Run(AddNPlan{rows, length, strides, {}, {}, {}}, {x, x}, {x});
  }

  // One function of inputs that all have the type `element`.
  std::string Map(Fn fn, const std::vector<NestLoop>& loops) {
    const std::vector<ScalarType> inputs(InfoOf(fn).arity, element);
    const Instr code[] = {{fn, element, element, {0, 1, 2}}};
    return Run(MapPlan{inputs, {}, code, loops}, std::vector(inputs.size(), Flat(1)), {Flat(1)});
  }

  std::string Add(int64_t count) { return Map(Fn::kAdd, {{count, {bytes(), bytes()}}}); }

  std::string AddBias(int64_t rows, int64_t channels) {
    return Map(Fn::kAdd, {{rows, {channels * bytes(), 0}}, {channels, {bytes(), bytes()}}});
  }

  std::string MatMul(int64_t m, int64_t n, int64_t k, const std::vector<Loop>& batch = {}) {
    return Run(MatMulPlan{m, n, k, batch, k, n}, {Flat(m * k), Flat(k * n)}, {Flat(m * n)});
  }

  std::string Gather(int64_t outer, int64_t length, int64_t run, int64_t count,
                     ScalarType index_type = kInt64) {
    return Run(GatherPlan{outer, length, run * bytes(), count, index_type},
               {Flat(outer * length * run), Flat(count)}, {Flat(outer * count * run)});
  }

  std::string Reduce(int64_t outer, int64_t length, int64_t inner = 1) {
    return Run(ReducePlan{Reduction::kMax, element, outer, length, inner},
               {Flat(outer * length * inner)}, {Flat(outer * inner)});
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
    StridedSum(5, width, -2 * width);
    for (const ScalarType type : {kInt32, kInt64, kUInt64}) Gather(2, 3, width, 5, type);
    for (const int64_t length : {1, 100'000}) {
      Reduce(3, length * width);
      Reduce(1, length, 2 * width);
    }
    Add(width);
    AddBias(5, width);
    AddBias(100'000, width);
    Pool(SquareWindow(1, 32, width, 32, 1));
    Pool(SquareWindow(1, 32, width, 2, 2));
    Pool(SquareWindow(1, 32, width, 2, 2), PoolKind::kMaxAndIndices);
    const Tensor x = Flat(15 * width);
    if (Holds(kRankable, element)) {
      Run(ReducePlan{Reduction::kArgMin, element, 3, 5, width}, {x}, {Flat(3 * width)});
      Run(ScatterPlan{3, 5, width, 5, true, Combine::kAdd}, {x, x}, {x});
      Run(TopKPlan{.rows = 15, .length = width, .k = 1, .largest = true}, {x},
          {Flat(15), Flat(15)});
    }
    if (Holds(kSummable, element)) Run(ScanPlan{3, 5, width, false}, {x}, {x});
    if (Holds(kWideFloats, element)) {
      const NestLoop head{1, {}};
      for (const int64_t keys : {15, 100}) {
        Run(AttentionPlan{15,
                          keys,
                          width,
                          width,
                          {&head, 1},
                          {width, width, width},
                          0,
                          MaskKind::kNone,
                          true,
                          1},
            {x, x, x}, {x});
      }
      Run(ResamplePlan{3, 5, 5, width, 2}, {x, Flat(10), Flat(10)}, {x});
    }
    if (element == kUInt8) {
      const ConvPlan conv{RowsAsPixels(15, width), 1, 1, {}};
      Run(IntegerConvPlan{conv}, {x, x, x, x, x}, {Flat(15)});
    }
    if (element == kFloat32)
      Run(BlockMatMulPlan{15, 1, width, 4, 16, false}, {x, x, x}, {Flat(15)});
    if (!IsFloat(DTypeOf(element))) return;
    Run(NormalizePlan{Normalization::kLayer, 15, width}, {x}, {x});
    for (const int64_t rows : {1, 5}) MatMul(rows, width, 3);
    for (const int64_t groups : {1, 3}) Conv(SquareWindow(1, 32, 6, 3, 1), groups * width, groups);
    for (const int64_t length : {1, 100, 100'000}) Softmax(1, length * width);
    for (const int64_t length : {5, 1000}) Softmax(2, length, 2 * width);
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

 private:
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

}  // namespace opkiln::test::selectors
