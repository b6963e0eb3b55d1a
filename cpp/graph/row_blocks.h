// Runs several steps together, a block of rows at a time, so that what one writes is still in the
// cache when the next reads it. A row is a pixel, a token or what a reduction folds.
//
//   depthwise -> pointwise -> gelu -> pointwise        x / sqrt(sum(x * x, -1))
//
// An array that only those steps use is never whole: each thread holds one block of it. A kernel
// treats a row as it would in the whole array, so the bits are the same.
#pragma once

#include "graph/schedule.h"

namespace opkiln {

// Sets `blocks` in the first of the steps, if it and some after it can run so. Their kernels are
// chosen, and their operands are still PlannedBuffers. Those that become blocks get that role.
void GroupByRows(std::span<Schedule::Step> steps);

// The steps are on the host, and `operands` has those of each, where a block has no buffer. If
// `seconds` is not empty, it gets each step's share of the time.
void RunByRowBlocks(std::span<const Schedule::Step> steps, std::span<const Operands> operands,
                    std::span<double> seconds);

}  // namespace opkiln
