#include "graph/row_blocks.h"

#include "backends/cpu/kernels.h"

namespace opkiln {
namespace {

constexpr size_t kMaxRowSteps = 8;
constexpr size_t kMaxRowLoops = 4;
constexpr int64_t kRowBlockBytes = int64_t{64} << 10;  // Of one array: a few of those fit L2.
constexpr int64_t kMinRowBlocks = 8;                   // Fewer stay in the cache anyway.

// The elementwise code of a step. A reduction may have none.
template <typename AnyPlan>
auto& CodeOf(AnyPlan& plan) {
  auto* reduce = std::get_if<ReducePlan>(&plan);
  return reduce != nullptr ? reduce->terms : std::get<MapPlan>(plan);
}

int64_t BlockRows(const ReducePlan& first) {
  return RoundUp(kRowBlockBytes / (first.length * DTypeOf(first.type).bytes), 4);
}

// The kernels of such steps allocate nothing, and so cannot throw.
bool GoesByRows(const Schedule::Step& step, int64_t rows) {
  if (const auto* reduce = std::get_if<ReducePlan>(&step.plan)) {
    const int64_t row_bytes = reduce->length * DTypeOf(reduce->type).bytes;
    if (reduce->outer != rows || reduce->inner != 1 || row_bytes > ReducePlan::kPartBytes)
      return false;
    if (reduce->terms.code.empty()) return true;
  } else if (!std::holds_alternative<MapPlan>(step.plan) ||
             !cpu::TakesRowsAsTheyAre(Host::Get().device(), CodeOf(step.plan))) {
    return false;
  }
  const Nest loops = CodeOf(step.plan).loops;
  return loops.size() <= kMaxRowLoops && loops[0].size % rows == 0;
}

// The bytes from one row of an input to the next.
int64_t RowPitch(const Schedule::Step& step, size_t input, int64_t rows) {
  const MapPlan& code = CodeOf(step.plan);
  if (code.code.empty()) return step.inputs[0].bytes() / rows;
  return code.loops[0].size / rows * code.loops[0].stride[input];
}

// Whether each row of an input lies within the same row of what `writer` wrote.
bool ReadsOwnRows(const Schedule::Step& step, size_t input, const Tensor& written, int64_t rows) {
  const Tensor& x = step.inputs[input];
  const int64_t pitch = written.bytes() / rows;
  if (x.offset != written.offset || RowPitch(step, input, rows) != pitch) return false;
  const Nest loops = CodeOf(step.plan).loops;
  int64_t reach = x.dtype.bytes;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (loops[i].stride[input] < 0) return false;
    reach += (loops[i].size / (i == 0 ? rows : 1) - 1) * loops[i].stride[input];
  }
  return reach <= pitch;
}

bool CanFollow(std::span<const Schedule::Step> earlier, const Schedule::Step& step, int64_t rows) {
  if (!GoesByRows(step, rows)) return false;
  for (const Schedule::Step& other : earlier) {
    const Tensor& written = other.outputs[0];
    const void* target = step.outputs[0].buffer;
    if (target == written.buffer || std::ranges::count(other.inputs, target, &Tensor::buffer) > 0)
      return false;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i].buffer == written.buffer && !ReadsOwnRows(step, i, written, rows))
        return false;
    }
  }
  return true;
}

void RunRows(const Schedule::Step& step, const Operands& io, int64_t rows, Range block) {
  Plan plan = step.plan;
  if (auto* reduce = std::get_if<ReducePlan>(&plan)) reduce->outer = block.size();
  NestLoop loops[kMaxRowLoops];
  if (MapPlan& code = CodeOf(plan); !code.code.empty()) {
    code.loops = {loops, std::ranges::copy(code.loops, loops).out};
    loops[0].size = loops[0].size / rows * block.size();
  }
  Tensor inputs[MapPlan::kMaxInputs];
  for (size_t i = 0; i < io.inputs.size(); ++i) {
    inputs[i] = io.inputs[i];
    inputs[i].offset += block.first * RowPitch(step, i, rows);
  }
  Tensor output = io.outputs[0];
  output.offset += block.first * (output.bytes() / rows);
  if (step.on_host) step.on_host->Serial().Run(plan, {{inputs, io.inputs.size()}, One(output)});
}

}  // namespace

size_t CountRowSteps(std::span<const Schedule::Step> steps) {
  const auto* first = std::get_if<ReducePlan>(&steps[0].plan);
  if (first == nullptr || !GoesByRows(steps[0], first->outer) ||
      first->outer < kMinRowBlocks * BlockRows(*first))
    return 1;
  size_t count = 1;
  while (count < std::min(steps.size(), kMaxRowSteps) &&
         CanFollow(steps.first(count), steps[count], first->outer))
    ++count;
  return count;
}

void RunByRowBlocks(std::span<const Schedule::Step> steps, std::span<const Operands> operands) {
  const auto& first = std::get<ReducePlan>(steps[0].plan);
  const int64_t block_rows = BlockRows(first);
  const Cost cost{.cycles = first.length * std::ssize(steps), .grain = block_rows};
  Host::Get().device().ParallelFor(first.outer, cost, [&](int64_t row, int64_t last) {
    for (; row < last; row += block_rows) {
      for (size_t i = 0; i < steps.size(); ++i)
        RunRows(steps[i], operands[i], first.outer, {row, std::min(row + block_rows, last)});
    }
  });
}

}  // namespace opkiln
