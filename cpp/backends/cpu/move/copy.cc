#include <cstdlib>

#include "backends/cpu/kernels.h"
#include "backends/cpu/move/copier.h"
#include "backends/cpu/move/replicate.h"
#include "backends/cpu/move/streaming.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

Refusal CheckCopyByReplicating(const CpuDevice&, const CopyPlan& plan) {
  return CheckReplicate(plan);
}

void CopyByReplicating(const CpuDevice& device, const CopyPlan& plan, const Operands& io) {
  Replicate(device, plan, Data(io.inputs[0]), Data(io.outputs[0]));
}

// Takes narrow pixels apart into planes, as from NHWC to NCHW, in one pass over the source.
Refusal CheckCopyPlanes(const CpuDevice& device, const CopyPlan& plan) {
  if (!device.move().CanShuffle()) return "the instruction set cannot permute bytes";
  if (plan.loops.size() < 2 || ContiguousSourceLoop(plan) != plan.loops.size() - 2)
    return "it is not a transposition";
  const Loop pixels = plan.loops.back();
  const int64_t pixel_bytes = plan.loops[plan.loops.size() - 2].size * plan.run_bytes;
  if (pixels.stride[kDst] != plan.run_bytes || pixels.stride[kSrc] != pixel_bytes ||
      pixel_bytes >= 16) {
    return "the source is not narrow pixels";
  }
  return pixels.size >= Shuffle::kMaxStepRows && Shuffle::Repays(device, IterationCount(plan.loops))
             ? kAccept
             : "there are few pixels";
}

void CopyPlanes(const CpuDevice& device, const CopyPlan& plan, const Operands& io) {
  const Loops images = plan.loops.first(plan.loops.size() - 2);
  const Loop planes = plan.loops[images.size()];
  const Loop pixels = plan.loops.back();
  const auto count = static_cast<size_t>(planes.size);
  Shuffle::Run runs[Shuffle::kMaxStreams];
  int64_t strides[Shuffle::kMaxStreams];
  for (int i = 0; i < planes.size; ++i) {
    runs[i] = {0, i * plan.run_bytes, i, 0, plan.run_bytes};
    strides[i] = plan.run_bytes;
  }
  const auto shuffle =
      Shuffle::For(device.move(), {runs, count}, {&pixels.stride[kSrc], 1}, {strides, count});
  const auto copy = [&](const Odometer& at, int64_t start, int64_t n) {
    const std::byte* source = Data(io.inputs[0]) + at.offset(kSrc) + start * pixels.stride[kSrc];
    std::byte* targets[Shuffle::kMaxStreams];
    for (int i = 0; i < planes.size; ++i) {
      targets[i] =
          Data(io.outputs[0]) + at.offset(kDst) + i * planes.stride[kDst] + start * plan.run_bytes;
    }
    (*shuffle)(&source, targets, n);
  };
  const Cost cost{.bytes = 2 * pixels.stride[kSrc], .cycles = 1, .grain = kLineGrain};
  device.ParallelFor(IterationCount(images) * pixels.size, cost, [&](int64_t first, int64_t last) {
    ForEachLine(images, pixels.size, first, last, copy);
  });
}

// The source is contiguous along one loop and the output along another. Works in square tiles, so
// that both sides use all of each cache line that they touch.
constexpr int64_t kTransposedTileBytes = 256;  // Along each side.
// With fewer runs, half-filled tiles beat a shuffle, even one whose tables are kept (Zen 3).
constexpr int64_t kMinShuffledRuns = 32768;

Refusal CheckCopyTransposed(const CpuDevice& device, const CopyPlan& plan) {
  const size_t columns = ContiguousSourceLoop(plan);
  if (!IsTransposition(plan)) return "it is not a transposition";
  if (plan.run_bytes >= 64) return "the runs fill cache lines by themselves";
  const int64_t rows = plan.loops.back().size;
  if (rows * plan.loops[columns].size < 64) return "the matrices are small";
  const bool few = IterationCount(plan.loops) < kMinShuffledRuns && !device.ignores_thresholds();
  const bool narrow =
      rows * plan.run_bytes < (few ? 16 : 32) || plan.loops[columns].size * plan.run_bytes < 16;
  return narrow && Copier::Check(Copier::Method::kShuffle, device, plan) == kAccept
             ? "a side is narrower than a vector"
             : kAccept;
}

void CopyTransposed(const CpuDevice& device, const CopyPlan& plan, const Operands& io) {
  const size_t column_loop = ContiguousSourceLoop(plan);
  const Loop rows = plan.loops.back();
  const Loop columns = plan.loops[column_loop];
  const int64_t side = std::clamp<int64_t>(kTransposedTileBytes / plan.run_bytes, 16, 128);
  const int64_t area = side * side;
  // A tile of a thin matrix is as much longer as it is thinner.
  const int64_t tile_rows = std::min(rows.size, RoundUp(area / std::min(side, columns.size), side));
  const int64_t tile_columns =
      std::min(columns.size, RoundUp(area / std::min(side, rows.size), side));

  Loop order[kMaxRank];
  size_t count = 0;
  for (size_t i = 0; i + 1 < plan.loops.size(); ++i) {
    if (i != column_loop) order[count++] = plan.loops[i];
  }
  const auto tiles_of = [](const Loop& loop, int64_t tile) {
    return Loop{CeilDiv(loop.size, tile), {tile * loop.stride[kSrc], tile * loop.stride[kDst]}};
  };
  order[count] = tiles_of(columns, tile_columns);
  order[count + 1] = tiles_of(rows, tile_rows);
  const Loops tiles(order, count + 2);

  const std::byte* src = Data(io.inputs[0]);
  std::byte* dst = Data(io.outputs[0]);
  // This counts half of the bytes that move. Neighbouring tiles share lines of the output, which
  // makes threads lose on matrices of a size at which a copy gains.
  const Cost cost{.bytes = CeilDiv(TotalBytes(plan), IterationCount(tiles))};
  device.ParallelFor(IterationCount(tiles), cost, [&](int64_t first, int64_t last) {
    for (Odometer at(tiles, first); first < last; ++first, at.Next()) {
      TransposeTile(device.move(), {src + at.offset(kSrc), rows.stride[kSrc]},
                    {dst + at.offset(kDst), columns.stride[kDst]}, plan.run_bytes,
                    std::min(tile_rows, rows.size - at.index(count + 1) * tile_rows),
                    std::min(tile_columns, columns.size - at.index(count) * tile_columns));
    }
  });
}

// Small items, apart in the source, go to rows that are apart in the output, as when a stepped
// slice is padded or joined. A shuffle needs a dense output, so it fills a buffer, from which whole
// rows move.
class StagedRows {
 public:
  explicit StagedRows(const CopyPlan& plan) : plan_(plan), line_(FirstDenseLoop(plan) - 1) {
    std::ranges::copy(plan.loops, loops_);
    loops_[line_].stride[kDst] = plan.run_bytes * IterationCount(plan.loops.subspan(line_ + 1));
  }

  Loops outer() const { return plan_.loops.first(line_); }
  const Loop& line() const { return plan_.loops[line_]; }
  // One line of rows, into the buffer.
  CopyPlan gather() const {
    return {.run_bytes = plan_.run_bytes, .loops = {loops_ + line_, plan_.loops.size() - line_}};
  }

 private:
  const CopyPlan& plan_;
  size_t line_;
  Loop loops_[kMaxRank];
};

// Longer rows of every other item are quicker through the vector loop of `rows`.
constexpr int64_t kMaxStagedEveryOtherBytes = 160;

Refusal CheckCopyStaged(const CpuDevice& device, const CopyPlan& plan) {
  const size_t dense = FirstDenseLoop(plan);
  if (dense == 0 || dense == plan.loops.size()) return "the output is not rows with gaps between";
  if (plan.run_bytes > 4) return "the runs are wide";
  const Loop& inner = plan.loops.back();
  if (IsEveryOther(inner.stride[kSrc], inner.stride[kDst], plan.run_bytes) &&
      inner.size * plan.run_bytes > kMaxStagedEveryOtherBytes) {
    return "it takes every other item, and the rows fill vectors";
  }
  const StagedRows staged(plan);
  if (staged.gather().loops[0].stride[kDst] > Shuffle::kMaxRowBytes) return "the rows are long";
  return Copier::Check(Copier::Method::kShuffle, device, staged.gather(),
                       IterationCount(staged.outer()));
}

void CopyStaged(const CpuDevice& device, const CopyPlan& plan, const Operands& io) {
  const StagedRows staged(plan);
  const CopyPlan dense = staged.gather();
  const Copier gather(Copier::Method::kShuffle, device, dense);
  const Loop line = staged.line();
  const int64_t row_bytes = dense.loops[0].stride[kDst];
  const int64_t units = gather.unit_count() / line.size;  // In a row.
  const int64_t block = RoundUp(kStagingBytes / row_bytes, Shuffle::kMaxStepRows);
  const auto copy = [&](const Odometer& at, int64_t row, int64_t count) {
    const std::byte* src = Data(io.inputs[0]) + at.offset(kSrc);
    const Target dst{Data(io.outputs[0]) + at.offset(kDst), line.stride[kDst]};
    std::byte* buffer = ThreadScratch();
    for (const int64_t end = row + count; row < end; row += block) {
      const int64_t rows = std::min(block, end - row);
      gather(src, buffer, row * units, (row + rows) * units, row * row_bytes);
      device.move().copy_rows({buffer, row_bytes}, dst.From(row), row_bytes, rows);
    }
  };
  const Cost cost{.bytes = 4 * row_bytes, .cycles = 2, .grain = kLineGrain};
  device.ParallelFor(IterationCount(staged.outer()) * line.size, cost,
                     [&](int64_t first, int64_t last) {
                       ForEachLine(staged.outer(), line.size, first, last, copy);
                     });
}

template <Copier::Method kMethod>
void CopyBy(const CpuDevice& device, const CopyPlan& plan, const Operands& io) {
  const Copier copy(kMethod, device, plan);
  const std::byte* src = Data(io.inputs[0]);
  std::byte* dst = Data(io.outputs[0]);
  const bool stream = device.ShouldStream(TotalBytes(plan)) && FirstDenseLoop(plan) == 0;
  device.ParallelFor(copy.unit_count(), copy.unit_cost(), [&](int64_t first, int64_t last) {
    WriteRows(device.move(), stream, dst, copy.unit_bytes(), first, last,
              [&](std::byte* to, int64_t begin, int64_t end) {
                copy(src, to, begin, end, begin * copy.unit_bytes());
              });
  });
}

template <Copier::Method kMethod>
Refusal CheckCopyBy(const CpuDevice& device, const CopyPlan& plan) {
  return Copier::Check(kMethod, device, plan);
}

}  // namespace

void RegisterCopy(CpuTable& table) {
  using enum Copier::Method;
  table.Add<CopyByReplicating, CheckCopyByReplicating>("replicate", kAnyType);
  table.Add<CopyBy<kBytes>, CheckCopyBy<kBytes>>("bytes", kAnyType);
  table.Add<CopyPlanes, CheckCopyPlanes>("planes", kAnyType);
  table.Add<CopyTransposed, CheckCopyTransposed>("transpose", kAnyType);
  table.Add<CopyBy<kShuffle>, CheckCopyBy<kShuffle>>("shuffle", kAnyType);
  table.Add<CopyBy<kRepeat>, CheckCopyBy<kRepeat>>("repeat", kAnyType);
  table.Add<CopyStaged, CheckCopyStaged>("staged", kAnyType);
  table.Add<CopyBy<kRows>, CheckCopyBy<kRows>>("rows", kAnyType);
  table.Add<CopyBy<kTable>, CheckCopyBy<kTable>>("table", kAnyType);
}

}  // namespace opkiln::cpu
