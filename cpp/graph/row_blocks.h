// Runs a reduction over rows, and the steps after it that go by the same rows, a block of rows at a
// time. In x / sqrt(sum(x * x, -1)), a row of x is then still in the cache when it is divided. Each
// kernel treats a row as it would in the whole array, so the bits are the same.
#pragma once

#include "graph/schedule.h"

namespace opkiln {

// How many of the steps, from the first on, can run so. It is at least 1. Their operands are still
// PlannedBuffers.
size_t CountRowSteps(std::span<const Schedule::Step> steps);

// The steps are on the host, and `operands` has those of each.
void RunByRowBlocks(std::span<const Schedule::Step> steps, std::span<const Operands> operands);

}  // namespace opkiln
