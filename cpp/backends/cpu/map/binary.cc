#include <optional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/map/rows.h"
#include "backends/cpu/move/copier.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

constexpr int64_t kMaxUngatheredRows = 32;

// The innermost loop, or one step for a scalar.
Loop InnerLoop(const BinaryPlan& plan, int64_t item_bytes) {
  return IterationCount(plan.loops) == 1 ? Loop{1, {item_bytes, item_bytes}} : plan.loops.back();
}

// Shorter rows are quicker to gather into blocks than to take one by one.
int64_t MinRowBytes(const CpuDevice& device, Loops loops, int64_t item_bytes) {
  // The ends of a row are not streamed, and a line written in part is read from memory first.
  if (device.ShouldStream(IterationCount(loops) * item_bytes)) return 8192;
  const Loop& row = loops.back();
  const auto gathered_at_most_once = [&](int i) {
    const int64_t stride = loops[loops.size() - 2].stride[i];
    return stride == 0 || stride == row.size * item_bytes;
  };
  return gathered_at_most_once(0) && gathered_at_most_once(1) ? 2048 : 768;
}

Refusal CheckBinaryRows(const CpuDevice& device, const BinaryPlan& plan, int64_t item_bytes) {
  const Loop inner = InnerLoop(plan, item_bytes);
  const auto [least, most] = std::minmax(inner.stride[0], inner.stride[1]);
  if (most != item_bytes || (least != 0 && least != item_bytes))
    return "the rows are not contiguous";
  if (inner.stride[0] == 0 && !Commutes(plan.op)) return "the first operand is the repeated one";
  return plan.loops.size() <= 1 ||
                 inner.size * item_bytes >= MinRowBytes(device, plan.loops, item_bytes) ||
                 IterationCount(plan.loops) <= kMaxUngatheredRows * inner.size
             ? kAccept
             : "the rows are short";
}

// Each operand's rows are contiguous or one value.
void BinaryByRows(const CpuDevice& device, const BinaryPlan& plan, const Operands& io,
                  BinaryKernel kernel) {
  const int64_t item_bytes = io.outputs[0].dtype.bytes;
  const Loop inner = InnerLoop(plan, item_bytes);
  const Loops outer = plan.loops.first(plan.loops.empty() ? 0 : plan.loops.size() - 1);
  const int a = inner.stride[0] == 0 ? 1 : 0;
  const int b = 1 - a;
  const int64_t count = IterationCount(plan.loops);
  const bool stream = device.ShouldStream(count * item_bytes);
  device.ParallelFor(
      count, {.bytes = 3 * item_bytes, .grain = kLineGrain}, [&](int64_t first, int64_t last) {
        std::byte* dst = Data(io.outputs[0]) + first * item_bytes;
        ForEachLine(outer, inner.size, first, last,
                    [&](const Odometer& at, int64_t start, int64_t n) {
                      const auto operand = [&](int i) {
                        return Data(io.inputs[i]) + at.offset(i) + start * inner.stride[i];
                      };
                      kernel({operand(a), operand(b), dst, inner.stride[b] == 0, stream}, n);
                      dst += n * item_bytes;
                    });
        if (stream) device.move().fence();
      });
}

// Gives one operand's part of each block as a dense row.
class Gatherer {
 public:
  // What a thread keeps from block to block. A bias is gathered only once.
  struct Buffer {
    std::byte* bytes;
    const std::byte* source = nullptr;
    int64_t indices = 0;
  };

  Gatherer(const CpuDevice& device, Loops block, int operand, int64_t item_bytes, int64_t blocks)
      : indices_(block[0].size), run_bytes_(item_bytes), count_(block.size()) {
    for (size_t i = block.size(); i-- > 0; item_bytes *= block[i].size) {
      loops_[i] = {block[i].size, {block[i].stride[operand], item_bytes}};
    }
    size_t dense = count_;
    while (dense > 0 && loops_[dense - 1].stride[kSrc] == loops_[dense - 1].stride[kDst]) --dense;
    if (dense == 0) return;
    if (dense < count_) run_bytes_ = loops_[dense - 1].stride[kDst];
    count_ = dense;
    const CopyPlan plan{.run_bytes = run_bytes_, .loops = {loops_, count_}};
    copier_.emplace(Copier::FirstToAccept(device, plan, blocks), device, plan);
  }

  // `indices` is how many steps of the block's outermost loop there are.
  const std::byte* operator()(const std::byte* source, int64_t indices, Buffer& buffer) const {
    if (!copier_) return source;
    if (source != buffer.source || indices > buffer.indices) {
      (*copier_)(source, buffer.bytes, 0, indices*(copier_->unit_count() / indices_));
      buffer.source = source;
      buffer.indices = indices;
    }
    return buffer.bytes;
  }

 private:
  int64_t indices_;
  int64_t run_bytes_;
  size_t count_;
  Loop loops_[kMaxRank];
  std::optional<Copier> copier_;
};

// Cuts the output into blocks that fit L1, and lays out densely each operand that is not so there.
void BinaryByBlocks(const CpuDevice& device, const BinaryPlan& plan, const Operands& io,
                    BinaryKernel kernel) {
  const int64_t item_bytes = io.outputs[0].dtype.bytes;
  Loop loops[kMaxRank] = {InnerLoop(plan, item_bytes)};
  std::ranges::copy(plan.loops, loops);
  const size_t rank = std::max<size_t>(plan.loops.size(), 1);
  size_t cut = rank - 1;
  int64_t inner = 1;  // Elements per step of the cut loop.
  for (; cut > 0 && inner * loops[cut].size * item_bytes <= kStagingBytes; --cut)
    inner *= loops[cut].size;
  const Loop line = loops[cut];
  int64_t step = std::min(kStagingBytes / (inner * item_bytes), line.size);
  if (step > kLineGrain && step < line.size) step -= step % kLineGrain;
  const int64_t per_line = CeilDiv(line.size, step);
  const Loops outer(loops, cut);
  const int64_t blocks = IterationCount(outer) * per_line;

  loops[cut].size = step;
  const Loops block(loops + cut, rank - cut);
  const auto gatherer = [&](int i) {
    return Gatherer(device, block, i, item_bytes, line.stride[i] == 0 ? blocks / per_line : blocks);
  };
  const Gatherer gather[] = {gatherer(0), gatherer(1)};
  const bool stream = device.ShouldStream(IterationCount(plan.loops) * item_bytes);
  device.ParallelFor(
      blocks, {.bytes = 3 * step * inner * item_bytes}, [&](int64_t first, int64_t last) {
        Gatherer::Buffer buffers[] = {{ThreadScratch()}, {ThreadScratch() + kStagingBytes}};
        std::byte* dst =
            Data(io.outputs[0]) +
            (first / per_line * line.size + first % per_line * step) * inner * item_bytes;
        ForEachLine(
            outer, per_line, first, last, [&](const Odometer& at, int64_t start, int64_t count) {
              for (int64_t index = start * step; count > 0; --count, index += step) {
                const int64_t indices = std::min(step, line.size - index);
                const auto operand = [&](int i) {
                  return gather[i](Data(io.inputs[i]) + at.offset(i) + index * line.stride[i],
                                   indices, buffers[i]);
                };
                kernel({operand(0), operand(1), dst, false, stream}, indices * inner);
                dst += indices * inner * item_bytes;
              }
            });
        if (stream) device.move().fence();
      });
}

template <typename Device, typename T>
struct BinaryRowsFunctor {
  using Plan = BinaryPlan;
  static Refusal Check(const Device& device, const Plan& plan) {
    return CheckBinaryRows(device, plan, sizeof(T));
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    BinaryByRows(device, plan, io,
                 device.map().elementwise.template For<T>().binary[static_cast<int>(plan.op)]);
  }
};

template <typename Device, typename T>
struct BinaryFunctor {
  using Plan = BinaryPlan;
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    BinaryByBlocks(device, plan, io,
                   device.map().elementwise.template For<T>().binary[static_cast<int>(plan.op)]);
  }
};

}  // namespace

void RegisterBinary(CpuTable& table) {
  table.Add<BinaryRowsFunctor>("rows", kIntegerTypes + kFloatTypes + kComplexTypes);
  table.Add<BinaryFunctor>("staged", kIntegerTypes + kFloatTypes + kComplexTypes);
}

}  // namespace opkiln::cpu
