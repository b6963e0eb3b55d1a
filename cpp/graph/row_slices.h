// A step as rows, and the launch for some of them.
#pragma once

#include "graph/schedule.h"

namespace opkiln {

// How many rows a step has. Elementwise code can be cut anywhere, and has no number of its own.
std::optional<int64_t> OwnRows(const Plan& plan);

struct RowLayout {
  static constexpr int64_t kWindowed = -1;  // A row reads its neighbours' inputs too.

  int64_t pitches[MapPlan::kMaxInputs];  // From row to row of each input, in bytes.
  int64_t output_pitch;
  int64_t grain = 1;  // A slice starts at a multiple of this within its image.
  int64_t image = 0;  // If not 0, no slice crosses a multiple of this.
  int64_t least = 1;  // A shorter slice would not repay reading the weights.
};

// Nothing if the step cannot be cut into `rows`.
std::optional<RowLayout> LayoutOf(const Schedule::Step& step, int64_t rows);

// Runs some of the `rows` on the calling thread. The operands start at the first of them, but for
// a windowed input, which is whole.
void RunSlice(const Schedule::Step& step, int64_t rows, Range slice, std::span<Tensor> inputs,
              const Tensor& output);

}  // namespace opkiln
