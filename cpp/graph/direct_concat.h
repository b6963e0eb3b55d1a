#pragma once

#include "graph/schedule.h"

namespace opkiln {

// Lets each product that only a concat reads write straight into its place there, and drops a
// concat that is left with nothing to do. The steps are for the host, and their operands
// PlannedBuffers.
void WriteIntoConcats(std::vector<Schedule::Step>& steps, Arena& arena);

}  // namespace opkiln
