#include "backends/cpu/move/shuffle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

namespace opkiln::cpu {
namespace {

constexpr int64_t kMaxStepBytes = 1024;  // Bounds the tables, unless a vector needs more rows.
constexpr size_t kKeptShuffles = 16;

}  // namespace

std::shared_ptr<const Shuffle> Shuffle::For(const MoveKernels& kernels, std::span<const Run> runs,
                                            std::span<const int64_t> source_strides,
                                            std::span<const int64_t> target_strides) {
  thread_local std::array<std::shared_ptr<const Shuffle>, kKeptShuffles> kept;  // Latest first.
  const auto fits = [&](const std::shared_ptr<const Shuffle>& old) {
    return old && &old->kernels_ == &kernels && std::ranges::equal(old->runs_, runs) &&
           std::ranges::equal(old->source_strides_, source_strides) &&
           std::ranges::equal(old->target_strides_, target_strides);
  };
  auto at = static_cast<size_t>(std::ranges::find_if(kept, fits) - kept.begin());
  if (at == kept.size())
    kept[--at].reset(new Shuffle(kernels, runs, source_strides, target_strides));
  // std::rotate would do, but the UBSan of GCC 12 takes its steps back from the end for overruns.
  for (; at > 0; --at) kept[at].swap(kept[at - 1]);
  return kept.front();
}

Shuffle::Shuffle(const MoveKernels& kernels, std::span<const Run> runs,
                 std::span<const int64_t> source_strides, std::span<const int64_t> target_strides)
    : kernels_(kernels),
      runs_(runs.begin(), runs.end()),
      source_strides_(source_strides.begin(), source_strides.end()),
      target_strides_(target_strides.begin(), target_strides.end()) {
  ChooseKernel();
  step_rows_ = ChooseStepRows();
  const int64_t vector_bytes = kernels.vector_bytes;
  const int64_t step_bytes = step_rows_ * std::reduce(target_strides.begin(), target_strides.end());

  int64_t ends[kMaxStreams];
  for (int source = 0; source < std::ssize(source_strides); ++source) {
    ends[source] = SourceExtent(source, step_rows_).end;
  }
  const size_t expected = 4 * CeilDiv(step_bytes, vector_bytes);
  terms_.reserve(expected);
  masks_.reserve(expected * vector_bytes);

  std::vector<ShuffleTerm> origins;  // Of each byte of one target's step.
  for (int target = 0; target < std::ssize(target_strides); ++target) {
    const int64_t bytes = step_rows_ * target_strides[target];
    origins.resize(bytes);
    for (const Run& run : runs) {
      if (run.target != target) continue;
      for (int64_t row = 0; row < step_rows_; ++row) {
        for (int64_t i = 0; i < run.bytes; ++i) {
          origins[row * target_strides[target] + run.target_offset + i] = {
              run.source, row * source_strides[run.source] + run.source_offset + i};
        }
      }
    }
    for (int64_t start = 0; start < bytes; start += vector_bytes) {
      const int64_t offset = std::min(start, bytes - vector_bytes);  // The last may overlap.
      AddVector(target, offset, std::span(origins).subspan(offset, vector_bytes), ends);
    }
  }
}

// Takes the narrowest window that holds what a vector draws from one source. A wider one is slower
// to load, as it mostly crosses a cache line.
void Shuffle::ChooseKernel() {
  int64_t sizes = 4;
  int64_t widest_stride = 0;
  for (const Run& run : runs_) {
    sizes |= run.source_offset | run.target_offset | run.bytes | source_strides_[run.source];
    widest_stride = std::max(widest_stride, std::abs(source_strides_[run.source]));
  }
  const ShuffleKernels& kernels = kernels_.shuffles[std::countr_zero(static_cast<uint64_t>(sizes))];
  const int64_t drawn =
      CeilDiv(widest_stride * kernels_.vector_bytes, std::ranges::min(target_strides_));
  size_t choice = 0;
  while (kShuffleWindow << choice < drawn && choice + 1 < kernels.size() &&
         kernels[choice + 1] != nullptr)
    ++choice;
  kernel_ = kernels[choice];
  window_bytes_ = kShuffleWindow << choice;
}

Shuffle::Extent Shuffle::SourceExtent(int source, int64_t rows) const {
  Extent extent{std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::min()};
  for (const Run& run : runs_) {
    if (run.source != source) continue;
    extent.begin = std::min(extent.begin, run.source_offset);
    extent.end = std::max(extent.end, run.source_offset + run.bytes);
  }
  const int64_t stride = source_strides_[source];
  (stride < 0 ? extent.begin : extent.end) += (rows - 1) * stride;
  if (stride == 0) extent.end = std::max(extent.end, extent.begin + window_bytes_);
  return extent;
}

// A power of two: enough rows to fill a vector of each target and a window of each source, and,
// if the tables stay small, enough that vectors divide each target's step.
int64_t Shuffle::ChooseStepRows() const {
  const int64_t vector_bytes = kernels_.vector_bytes;
  const int64_t row_bytes = std::reduce(target_strides_.begin(), target_strides_.end());
  int64_t rows = 1;
  for (const int64_t stride : target_strides_) {
    while (rows * stride < vector_bytes ||
           (rows * stride % vector_bytes != 0 && 2 * rows * row_bytes <= kMaxStepBytes)) {
      rows *= 2;
    }
  }
  for (int source = 0; source < std::ssize(source_strides_); ++source) {
    for (Extent e = SourceExtent(source, rows); e.end - e.begin < window_bytes_;) {
      rows *= 2;
      e = SourceExtent(source, rows);
    }
  }
  return rows;
}

// Covers the vector greedily: each window starts at the lowest byte that is still missing.
void Shuffle::AddVector(int target, int64_t offset, std::span<ShuffleTerm> origins,
                        std::span<const int64_t> ends) {
  ShuffleVector vector{target, static_cast<int32_t>(offset), 0};
  uint64_t missing = ~uint64_t{0} >> (64 - origins.size());
  while (missing != 0) {
    ShuffleTerm window = origins[std::countr_zero(missing)];
    for (uint64_t rest = missing; rest != 0; rest &= rest - 1) {
      const ShuffleTerm& origin = origins[std::countr_zero(rest)];
      if (origin.source == window.source) window.offset = std::min(window.offset, origin.offset);
    }
    window.offset = std::min(window.offset, ends[window.source] - window_bytes_);

    masks_.resize(masks_.size() + origins.size(), 0x80);
    uint8_t* mask = masks_.data() + masks_.size() - origins.size();
    for (uint64_t rest = missing; rest != 0; rest &= rest - 1) {
      const int i = std::countr_zero(rest);
      const int64_t index = origins[i].offset - window.offset;
      if (origins[i].source != window.source || index >= window_bytes_) continue;
      mask[i] = static_cast<uint8_t>(index);
      missing &= ~(uint64_t{1} << i);
    }
    terms_.push_back(window);
    ++vector.term_count;
  }
  vectors_.push_back(vector);
}

void Shuffle::RunSteps(const std::byte* const* sources, std::byte* const* targets,
                       int64_t first_row, int64_t steps) const {
  Source src[kMaxStreams];
  Target dst[kMaxStreams];
  for (size_t i = 0; i < source_strides_.size(); ++i) {
    src[i] = {sources[i] + first_row * source_strides_[i], step_rows_ * source_strides_[i]};
  }
  for (size_t i = 0; i < target_strides_.size(); ++i) {
    dst[i] = {targets[i] + first_row * target_strides_[i], step_rows_ * target_strides_[i]};
  }
  kernel_({vectors_, terms_.data(), masks_.data()}, src, dst, steps);
}

void Shuffle::operator()(const std::byte* const* sources, std::byte* const* targets,
                         int64_t rows) const {
  if (rows < step_rows_) {
    for (const Run& run : runs_) {
      kernels_.copy_rows({sources[run.source] + run.source_offset, source_strides_[run.source]},
                         {targets[run.target] + run.target_offset, target_strides_[run.target]},
                         run.bytes, rows);
    }
    return;
  }
  const int64_t steps = rows / step_rows_;
  RunSteps(sources, targets, 0, steps);
  // The rows that are left over end a step that overlaps the previous one.
  if (steps * step_rows_ < rows) RunSteps(sources, targets, rows - step_rows_, 1);
}

}  // namespace opkiln::cpu
