#include "backends/cpu/move/copier.h"

#include <cstdlib>
#include <optional>

namespace opkiln::cpu {
namespace {

constexpr int64_t kMinLongRunBytes = 2048;
constexpr int64_t kMaxShuffledRunBytes = 31;  // From 32 on, plain moves fill their vectors.

constexpr int64_t kMinLineLength = 16;  // Shorter lines spend their time in the odometer.
constexpr int64_t kMaxTableRuns = 256;
constexpr int64_t kMinRepeats = 4;

// The loop that counts a shuffle's rows: the outermost that is long, and narrow on both sides.
std::optional<size_t> FindShuffleLine(const CopyPlan& plan) {
  for (size_t i = FirstDenseLoop(plan); i < plan.loops.size(); ++i) {
    const Loop& loop = plan.loops[i];
    const int64_t src_stride = std::abs(loop.stride[kSrc]);
    const int64_t runs = loop.stride[kDst] / plan.run_bytes;
    // With a window for every run, a shuffle is no better than moving the runs one by one.
    if (loop.size >= Shuffle::kMaxStepRows && loop.stride[kDst] <= Shuffle::kMaxRowBytes &&
        src_stride > 0 && src_stride < runs * kShuffleWindow) {
      return i;
    }
  }
  return std::nullopt;
}

// The outermost loop always stays outside the table, so that a caller can cut it short.
size_t FindTableLine(const CopyPlan& plan) {
  size_t line = plan.loops.size() - 1;
  for (int64_t runs = 1; line > 0 && runs * plan.loops[line].size <= kMaxTableRuns; --line) {
    runs *= plan.loops[line].size;
  }
  return line;
}

std::vector<RunOffsets> ListRuns(Loops loops) {
  std::vector<RunOffsets> offsets(IterationCount(loops));
  size_t count = 1;
  for (size_t i = loops.size(); i-- > 0;) {
    const size_t total = count * loops[i].size;
    for (size_t j = count; j < total; ++j) {
      offsets[j] = {offsets[j - count].src + loops[i].stride[kSrc],
                    offsets[j - count].dst + loops[i].stride[kDst]};
    }
    count = total;
  }
  return offsets;
}

}  // namespace

void TransposeTile(const MoveKernels& kernels, Source src, Target dst, int64_t item_bytes,
                   int64_t rows, int64_t columns) {
  if (kernels.transpose(src, dst, item_bytes, rows, columns)) return;
  if (rows >= columns) {
    for (int64_t c = 0; c < columns; ++c) {
      kernels.copy_rows({src.data + c * item_bytes, src.stride}, {dst.Row(c), item_bytes},
                        item_bytes, rows);
    }
  } else {
    for (int64_t r = 0; r < rows; ++r) {
      kernels.copy_rows({src.Row(r), item_bytes}, {dst.data + r * item_bytes, dst.stride},
                        item_bytes, columns);
    }
  }
}

size_t FirstDenseLoop(const CopyPlan& plan) {
  size_t first = plan.loops.size();
  for (int64_t bytes = plan.run_bytes; first > 0 && plan.loops[first - 1].stride[kDst] == bytes;) {
    bytes *= plan.loops[--first].size;
  }
  return first;
}

Refusal Copier::Check(Method method, const CpuDevice& device, const CopyPlan& plan, int64_t uses) {
  if (method == Method::kBytes) {
    return plan.loops.empty() || plan.run_bytes >= kMinLongRunBytes
               ? kAccept
               : "the contiguous runs are short";
  }
  if (plan.loops.empty()) return "the array is one run";
  const Loop& inner = plan.loops.back();
  switch (method) {
    case Method::kShuffle: {
      if (!device.move().CanShuffle()) return "the instruction set cannot permute bytes";
      if (plan.run_bytes > kMaxShuffledRunBytes) return "the runs fill vectors by themselves";
      if (IsEveryOther(inner.stride[kSrc], inner.stride[kDst], plan.run_bytes) &&
          inner.size * plan.run_bytes > Shuffle::kMaxRowBytes)
        return "it takes every other item of long rows";
      const std::optional<size_t> line = FindShuffleLine(plan);
      if (!line) return "no long axis has narrow rows";
      return Shuffle::Repays(device, uses * IterationCount(plan.loops)) ? kAccept
                                                                        : "there are few rows";
    }
    case Method::kRepeat:
      if (device.move().repeat_rows == nullptr) return "the instruction set cannot permute bytes";
      if (inner.stride[kSrc] != 0 || inner.stride[kDst] != plan.run_bytes ||
          plan.run_bytes > kShuffleWindow) {
        return "the rows do not repeat a small item";
      }
      return inner.size >= kMinRepeats && inner.size * plan.run_bytes >= kShuffleWindow
                 ? kAccept
                 : "the rows are short";
    case Method::kRows:
      return plan.loops.size() == 1 || inner.size >= kMinLineLength ||
                     IterationCount(plan.loops) <= 64
                 ? kAccept
                 : "the last axis is short";
    default:
      return kAccept;
  }
}

Copier::Method Copier::FirstToAccept(const CpuDevice& device, const CopyPlan& plan, int64_t uses) {
  using enum Method;
  for (const Method method : {kBytes, kShuffle, kRepeat, kRows}) {
    if (Check(method, device, plan, uses) == kAccept) return method;
  }
  return kTable;
}

Copier::Copier(Method method, const CpuDevice& device, const CopyPlan& plan)
    : method_(method), kernels_(device.move()), run_bytes_(plan.run_bytes) {
  if (method == Method::kBytes) {
    unit_bytes_ = 1;
    outer_ = plan.loops;
    line_ = {plan.run_bytes, {1, 1}};
    return;
  }
  size_t line = plan.loops.size() - 1;
  if (method == Method::kShuffle) line = FindShuffleLine(plan).value_or(line);
  if (method == Method::kTable) line = FindTableLine(plan);
  if (method == Method::kRepeat && line > 0) --line;
  outer_ = plan.loops.first(line);
  line_ = plan.loops[line];
  const Loops inner = plan.loops.subspan(line + 1);
  unit_bytes_ = IterationCount(inner) * run_bytes_;

  if (method == Method::kTable || method == Method::kShuffle) offsets_ = ListRuns(inner);
  if (method == Method::kShuffle) {
    std::vector<Shuffle::Run> runs;
    runs.reserve(offsets_.size());
    for (const RunOffsets& run : offsets_) runs.push_back({0, run.src, 0, run.dst, run_bytes_});
    shuffle_ = Shuffle::For(kernels_, runs, std::span(&line_.stride[kSrc], 1),
                            std::span(&line_.stride[kDst], 1));
  }
}

Cost Copier::unit_cost() const {
  const bool by_run = method_ == Method::kRows || method_ == Method::kTable;
  return {.bytes = 2 * unit_bytes_,
          .cycles = by_run ? unit_bytes_ / run_bytes_ : 0,
          .grain = unit_bytes_ <= Shuffle::kMaxRowBytes ? kLineGrain : 1};
}

void Copier::operator()(const std::byte* src, std::byte* dst, int64_t first, int64_t last,
                        int64_t dst_shift) const {
  ForEachLine(
      outer_, line_.size, first, last, [&](const Odometer& at, int64_t start, int64_t count) {
        const Source from{src + at.offset(kSrc) + start * line_.stride[kSrc], line_.stride[kSrc]};
        const Target to{dst + (at.offset(kDst) + start * line_.stride[kDst] - dst_shift),
                        line_.stride[kDst]};
        switch (method_) {
          case Method::kBytes:
            return kernels_.copy(from.data, to.data, count);
          case Method::kShuffle:
            return (*shuffle_)(&from.data, &to.data, count);
          case Method::kRepeat:
            if (unit_bytes_ > run_bytes_)
              return kernels_.repeat_rows(from, run_bytes_, to, unit_bytes_, count);
            // The whole plan is one repeating row, and this is a stretch of it.
            if (count * run_bytes_ >= kShuffleWindow) {
              return kernels_.repeat_rows(from, run_bytes_, to, count * run_bytes_, 1);
            }
            [[fallthrough]];
          case Method::kRows:
            return kernels_.copy_rows(from, to, run_bytes_, count);
          case Method::kTable:
            return kernels_.copy_runs(from, to, offsets_, run_bytes_, count);
        }
      });
}

}  // namespace opkiln::cpu
