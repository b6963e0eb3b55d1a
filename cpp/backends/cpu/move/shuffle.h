#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/device.h"

namespace opkiln::cpu {

// Rearranges narrow rows, of any widths, with whole vectors.
//
// Which byte goes where repeats every few rows: three float32 columns fill 32-byte vectors exactly
// after eight rows. Such a stretch is a step. For each vector of a step, the constructor finds the
// windows of the sources that feed it, and a mask for each. Concat, split, tile, channel
// reversal and narrow transposes differ only in those tables.
class Shuffle {
 public:
  // Limits for callers to check.
  static constexpr int kMaxStreams = 32;  // Sources, and targets.

  static constexpr int64_t kMaxRowBytes = 256;
  static constexpr int64_t kMaxStepRows = 64;

  // The tables take 2 to 40 us to build, which fewer runs would take many calls to repay.
  static bool Repays(const CpuDevice& device, int64_t run_count) {
    return run_count >= (device.ignores_thresholds() ? 256 : 4096);
  }

  // Within each row: target[target_offset + i] = source[source_offset + i] for i < bytes.
  struct Run {
    int source;
    int64_t source_offset;
    int target;
    int64_t target_offset;
    int64_t bytes;

    bool operator==(const Run&) const = default;
  };

  // Targets are dense, and the runs cover their rows. Windows stay between the first and the last
  // byte that a step reads from a source, so a source of stride 0 must be padded to
  // kMaxShuffleWindow. The tables serve any number of rows, so each thread keeps its latest.
  static std::shared_ptr<const Shuffle> For(const MoveKernels& kernels, std::span<const Run> runs,
                                            std::span<const int64_t> source_strides,
                                            std::span<const int64_t> target_strides);

  void operator()(const std::byte* const* sources, std::byte* const* targets, int64_t rows) const;

 private:
  struct Extent {
    int64_t begin;
    int64_t end;
  };

  Shuffle(const MoveKernels& kernels, std::span<const Run> runs,
          std::span<const int64_t> source_strides, std::span<const int64_t> target_strides);

  void ChooseKernel();
  Extent SourceExtent(int source, int64_t rows) const;
  int64_t ChooseStepRows() const;
  void AddVector(int target, int64_t offset, std::span<ShuffleTerm> origins,
                 std::span<const int64_t> ends);
  void RunSteps(const std::byte* const* sources, std::byte* const* targets, int64_t first_row,
                int64_t steps) const;

  const MoveKernels& kernels_;
  ShuffleKernel kernel_;
  int64_t window_bytes_ = kShuffleWindow;
  std::vector<Run> runs_;
  std::vector<int64_t> source_strides_;
  std::vector<int64_t> target_strides_;
  int64_t step_rows_;

  std::vector<ShuffleVector> vectors_;
  std::vector<ShuffleTerm> terms_;
  std::vector<uint8_t> masks_;
};

}  // namespace opkiln::cpu
