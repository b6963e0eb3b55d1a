#include "graph/row_blocks.h"

#include <chrono>
#include <mutex>
#include <numeric>

#include "core/memory.h"
#include "graph/gaps.h"
#include "graph/row_slices.h"

namespace opkiln {
namespace {

using Step = Schedule::Step;

constexpr size_t kMaxRowSteps = 8;
constexpr int64_t kRowBlockBytes = int64_t{64} << 10;  // Of one array: a few of those fit L2.
constexpr int64_t kMaxBlockBytes = int64_t{512} << 10;
constexpr int64_t kMinRowBlocks = 8;  // Fewer stay in the cache anyway, or leave threads idle.

// Whether each row of an input lies within the same row of what another step wrote.
bool ReadsOwnRows(const Tensor& x, int64_t pitch, const Tensor& written, int64_t written_pitch,
                  int64_t rows) {
  int64_t reach = x.offset - written.offset + x.dtype.bytes;
  for (int axis = 0; axis < x.rank(); ++axis)
    reach += (x.shape[axis] - 1) * std::abs(x.strides[axis]);
  return pitch == written_pitch && written.bytes() == rows * pitch && x.offset >= written.offset &&
         reach <= written.bytes();
}

bool CanFollow(std::span<const Step> earlier, std::span<const RowLayout> layouts, const Step& step,
               const RowLayout& layout, int64_t rows) {
  bool is_related = earlier.empty();
  const void* target = step.outputs[0].buffer;
  for (size_t k = 0; k < earlier.size(); ++k) {
    const Tensor& written = earlier[k].outputs[0];
    if (target == written.buffer ||
        std::ranges::count(earlier[k].inputs, target, &Tensor::buffer) > 0)
      return false;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Tensor& x = step.inputs[i];
      if (x.buffer != written.buffer) continue;
      if (!ReadsOwnRows(x, layout.pitches[i], written, layouts[k].output_pitch, rows)) return false;
      is_related = true;
    }
  }
  return is_related;
}

// The blocks that suit one more step, if there are enough of them.
std::optional<RowBlocks> Extended(RowBlocks blocks, const RowLayout& layout, size_t inputs) {
  if (layout.image != 0 && blocks.image != blocks.rows && layout.image != blocks.image)
    return std::nullopt;
  if (layout.image != 0) blocks.image = layout.image;
  blocks.grain = std::lcm(blocks.grain, layout.grain);
  blocks.least = std::max(blocks.least, layout.least);
  blocks.widest = std::max(blocks.widest, layout.output_pitch);
  for (size_t i = 0; i < inputs; ++i) blocks.widest = std::max(blocks.widest, layout.pitches[i]);
  const int64_t wanted = std::max(blocks.least, kRowBlockBytes / blocks.widest);
  blocks.size = std::min(RoundUp(wanted, blocks.grain), blocks.image);
  ++blocks.steps;
  return blocks.size * blocks.widest <= kMaxBlockBytes ? std::optional(blocks) : std::nullopt;
}

// Gives the role of a block to each array that the steps alone use, and a place in a thread's
// memory.
void PlaceBlocks(std::span<const Step> steps, std::span<const RowLayout> layouts,
                 RowBlocks& blocks) {
  Gaps gaps;
  const auto size_of = [&](const PlannedBuffer& buffer) {
    return RoundUp(buffer.bytes / blocks.rows * blocks.size, 64);
  };
  for (size_t k = 0; k < steps.size(); ++k) {
    PlannedBuffer& buffer = BufferOf(steps[k].outputs[0]);
    int64_t uses = 1;
    for (const Step& step : steps.subspan(k + 1))
      uses += std::ranges::count(step.inputs, steps[k].outputs[0].buffer, &Tensor::buffer);
    if (buffer.role == PlannedBuffer::kTemporary && buffer.uses == uses &&
        buffer.bytes == blocks.rows * layouts[k].output_pitch) {
      buffer.role = PlannedBuffer::kBlock;
      buffer.place = gaps.Take(size_of(buffer));
      --buffer.uses;
    }
    for (const Tensor& x : steps[k].inputs) {
      PlannedBuffer& read = BufferOf(x);
      if (read.role == PlannedBuffer::kBlock && --read.uses == 0)
        gaps.GiveBack(read.place, size_of(read));
    }
  }
  blocks.bytes = gaps.size();
}

std::byte* ThreadBlocks(int64_t bytes) {
  thread_local std::shared_ptr<void> memory;
  thread_local int64_t capacity = -1;
  if (bytes > capacity) {
    memory = AllocateAligned(bytes);
    capacity = bytes;
  }
  return static_cast<std::byte*>(memory.get());
}

void RunBlock(const Step& step, const RowLayout& layout, const Operands& io, int64_t rows,
              Range block, std::byte* memory) {
  const auto moved = [&](Tensor x, int64_t pitch) {
    if (x.buffer == nullptr) {
      x.buffer = memory;
    } else if (pitch > 0) {
      x.offset += block.first * pitch;
    }
    return x;
  };
  Tensor inputs[MapPlan::kMaxInputs];
  for (size_t i = 0; i < io.inputs.size(); ++i) inputs[i] = moved(io.inputs[i], layout.pitches[i]);
  RunSlice(step, rows, block, {inputs, io.inputs.size()},
           moved(io.outputs[0], layout.output_pitch));
}

}  // namespace

void GroupByRows(std::span<Step> steps) {
  steps = steps.first(std::min(steps.size(), kMaxRowSteps));
  std::optional<int64_t> rows;
  for (size_t i = 0; !rows && i < steps.size(); ++i) rows = OwnRows(steps[i].plan);
  if (!rows || *rows < kMinRowBlocks) return;
  RowLayout layouts[kMaxRowSteps];
  RowBlocks blocks{.steps = 0, .rows = *rows, .image = *rows};
  RowBlocks best;
  for (const Step& step : steps) {
    const std::optional<RowLayout> layout = LayoutOf(step, *rows);
    if (!layout || !CanFollow(steps.first(blocks.steps), layouts, step, *layout, *rows)) break;
    layouts[blocks.steps] = *layout;
    const std::optional<RowBlocks> longer = Extended(blocks, *layout, step.inputs.size());
    if (!longer) break;
    blocks = *longer;
    if (blocks.steps > 1 && blocks.rows >= kMinRowBlocks * blocks.size) best = blocks;
  }
  if (best.steps == 1) return;
  PlaceBlocks(steps.first(best.steps), layouts, best);
  steps[0].blocks = best;
}

void RunByRowBlocks(std::span<const Step> steps, std::span<const Operands> operands,
                    std::span<double> seconds) {
  using Clock = std::chrono::steady_clock;
  const RowBlocks& blocks = steps[0].blocks;
  RowLayout layouts[kMaxRowSteps];
  for (size_t i = 0; i < steps.size(); ++i)
    layouts[i] = LayoutOf(steps[i], blocks.rows).value_or(RowLayout());

  // The threads share out grains, so that they finish together however few the blocks are.
  const int64_t image_grains = CeilDiv(blocks.image, blocks.grain);
  const int64_t grains = blocks.rows / blocks.image * image_grains;
  const int64_t block_grains = CeilDiv(blocks.size, blocks.grain);
  const CpuDevice device = Host::Get().device();
  const int64_t tasks = std::min(RoundUp(CeilDiv(grains, block_grains), device.threads()), grains);
  const auto row_at = [&](int64_t grain) {
    return grain / image_grains * blocks.image + grain % image_grains * blocks.grain;
  };
  std::mutex mutex;
  std::exception_ptr failure;
  const auto run = [&](Range block, std::byte* memory) {
    for (size_t i = 0; i < steps.size(); ++i) {
      const Clock::time_point start = seconds.empty() ? Clock::time_point() : Clock::now();
      RunBlock(steps[i], layouts[i], operands[i], blocks.rows, block, memory);
      if (seconds.empty()) continue;
      const std::scoped_lock lock(mutex);
      seconds[i] += std::chrono::duration<double>(Clock::now() - start).count();
    }
  };
  device.ParallelFor(tasks, {.bytes = 8 * kRowBlockBytes}, [&](int64_t task, int64_t last) {
    try {
      std::byte* memory = ThreadBlocks(blocks.bytes);
      for (; task < last; ++task) {
        const int64_t end = row_at(grains * (task + 1) / tasks);
        for (int64_t row = row_at(grains * task / tasks), next = 0; row < end; row = next) {
          next = std::min(end, RoundUp(row + 1, blocks.image));
          run({row, next}, memory);
        }
      }
    } catch (const std::exception&) {  // A kernel has run out of memory.
      const std::scoped_lock lock(mutex);
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace opkiln
