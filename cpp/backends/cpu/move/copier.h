#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/device.h"
#include "backends/cpu/move/shuffle.h"

namespace opkiln::cpu {

// Runs any stretch of a CopyPlan on the calling thread.
//
// A method takes over the plan's innermost loops and copies them as one unit. The next loop out is
// a line of units, which one call of a row kernel handles; an odometer walks the rest.
class Copier {
 public:
  enum class Method : uint8_t {
    kBytes,    // Long runs. A unit is a byte.
    kShuffle,  // A unit is a narrow, dense row of the output.
    kRepeat,   // A unit is a longer row that repeats one small item.
    kRows,     // A unit is a run.
    kTable,    // Short loops. A unit is a list of runs.
  };

  // `uses` is how often the plan will run.
  static Refusal Check(Method method, const CpuDevice& device, const CopyPlan& plan,
                       int64_t uses = 1);
  static Method FirstToAccept(const CpuDevice& device, const CopyPlan& plan, int64_t uses);

  Copier(Method method, const CpuDevice& device, const CopyPlan& plan);

  int64_t unit_count() const { return IterationCount(outer_) * line_.size; }
  int64_t unit_bytes() const { return unit_bytes_; }
  Cost unit_cost() const;

  // Copies units [first, last). `dst_shift` is subtracted from every output offset.
  void operator()(const std::byte* src, std::byte* dst, int64_t first, int64_t last,
                  int64_t dst_shift = 0) const;

 private:
  Method method_;
  const MoveKernels& kernels_;
  int64_t run_bytes_;
  int64_t unit_bytes_;
  Loops outer_;
  Loop line_;
  std::vector<RunOffsets> offsets_;
  std::shared_ptr<const Shuffle> shuffle_;
};

// dst[column][row] = src[row][column], for a matrix that fits the cache.
void TransposeTile(const MoveKernels& kernels, Source src, Target dst, int64_t item_bytes,
                   int64_t rows, int64_t columns);

// The first of the plan's loops from which the output is contiguous.
size_t FirstDenseLoop(const CopyPlan& plan);

inline int64_t TotalBytes(const CopyPlan& plan) {
  return IterationCount(plan.loops) * plan.run_bytes;
}

}  // namespace opkiln::cpu
