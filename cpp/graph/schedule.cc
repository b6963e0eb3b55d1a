#include "graph/schedule.h"

#include <chrono>
#include <numeric>
#include <utility>

#include "graph/direct_concat.h"
#include "graph/gaps.h"
#include "graph/planner.h"
#include "graph/row_blocks.h"
#include "ops/copy.h"
#include "runtime/device_kernels.h"

namespace opkiln {
namespace {

// Makes `x` result `index`. It is written in place if it is the whole of a temporary.
Tensor IntoResult(PlanningContext& ctx, Tensor x, int64_t index) {
  Require<TypeError>(x.dtype != kObjectType, "an output is not a tensor of numbers");
  const PlannedBuffer& buffer = BufferOf(x);
  if (buffer.role != PlannedBuffer::kTemporary || !IsDense(x) || x.bytes() != buffer.bytes) {
    const PlanningContext::Mark mark = ctx.mark();
    const Tensor source = std::exchange(x, CopyOf(ctx, x, x.dtype));
    ctx.Name(mark, IsDense(source) ? "copy" : "transpose", "");
  }
  BufferOf(x).role = PlannedBuffer::kResult;
  BufferOf(x).place = index;
  return x;
}

// Leaves out those that no result needs, such as one whose output gives only its shape.
std::vector<Schedule::Step> NeededSteps(std::span<const PlannedLaunch> launches) {
  std::vector<Schedule::Step> steps;
  steps.reserve(launches.size());
  for (size_t i = launches.size(); i-- > 0;) {
    const PlannedLaunch& launch = launches[i];
    if (std::ranges::none_of(launch.outputs, [](const Tensor& x) {
          return BufferOf(x).role == PlannedBuffer::kResult || BufferOf(x).uses > 0;
        })) {
      continue;
    }
    for (const Tensors tensors : {launch.inputs, launch.outputs}) {
      for (const Tensor& x : tensors) ++BufferOf(x).uses;
    }
    static_cast<PlannedLaunch&>(steps.emplace_back()) = launch;
  }
  std::ranges::reverse(steps);
  return steps;
}

// The sizes that decide how a product's weights are packed.
std::array<int64_t, 3> PackedSizes(const Plan& plan) {
  if (const auto* product = std::get_if<MatMulPlan>(&plan)) return {product->k, product->n, 1};
  const auto* integer = std::get_if<IntegerConvPlan>(&plan);
  const ConvPlan& conv = integer != nullptr ? integer->conv : std::get<ConvPlan>(plan);
  return {conv.depth(), conv.filters, conv.groups};
}

}  // namespace

Schedule::Schedule(const Graph& graph, Tensors inputs, gpu::Accelerator* device, Budget& budget)
    : device_(device) {
  PlanningContext ctx(budget);
  ctx.is_for_cpu = device == nullptr;
  ctx.precision = graph.precision;
  std::vector<const Tensor*> values(graph.constants.size());
  Planner planner(graph, ctx, values);
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    const Tensor& x = inputs[i];
    planner.Set(graph.inputs[i].value, graph.inputs[i].is_setting
                                           ? ctx.NewConstant(Constant::CopyOf(x, x.dtype))
                                           : ctx.NewInput(x.dtype, x.shape, i));
  }
  for (const Node& node : graph.nodes) planner.Lower(node, /*evaluates=*/false);
  for (const ValueId value : graph.outputs) {
    const Tensor x = IntoResult(ctx, planner.Get(value), std::ssize(results_));
    results_.push_back(DenseTensor(*ctx.lasting, nullptr, x.dtype, x.shape));
  }

  steps_ = NeededSteps(ctx.launches);
  const auto for_each_step = [&](auto member) {
    for (Step& step : steps_) {
      try {
        (this->*member)(step, budget);
      } catch (const std::runtime_error&) {
        RethrowFrom(step.label);
      }
    }
  };
  if (device == nullptr) WriteIntoConcats(steps_, *ctx.lasting);
  if (device == nullptr) for_each_step(&Schedule::KeepUnpacked);
  for_each_step(&Schedule::ChooseKernel);
  for (size_t i = 0; device == nullptr && i < steps_.size(); i += steps_[i].blocks.steps)
    GroupByRows(std::span(steps_).subspan(i));
  PlaceTemporaries();
  for_each_step(&Schedule::ResolveOperands);
  for (Step& step : steps_) {
    step.work = WorkOf(step.plan, step.operands());
    work_ += step.work;
    most_operands_ = std::max(most_operands_, step.inputs.size() + step.outputs.size());
  }
  arena_ = std::move(ctx.lasting);
}

// Those that are alive at once lie apart.
void Schedule::PlaceTemporaries() {
  const auto size_of = [](const PlannedBuffer& buffer) {
    return RoundUp(std::clamp<int64_t>(buffer.bytes, 1, int64_t{1} << 62), 64);
  };
  const auto for_each_temporary = [](std::span<const Step> steps, auto visit) {
    for (const Step& step : steps) {
      for (const Tensors tensors : {step.inputs, step.outputs}) {
        for (const Tensor& x : tensors) {
          if (BufferOf(x).role == PlannedBuffer::kTemporary) visit(BufferOf(x));
        }
      }
    }
  };
  Gaps gaps;
  for (size_t i = 0; i < steps_.size(); i += steps_[i].blocks.steps) {
    const std::span<const Step> steps(&steps_[i], steps_[i].blocks.steps);
    for_each_temporary(steps, [&](PlannedBuffer& buffer) {
      if (buffer.place < 0) buffer.place = gaps.Take(size_of(buffer));
    });
    for_each_temporary(steps, [&](PlannedBuffer& buffer) {
      if (--buffer.uses == 0) gaps.GiveBack(buffer.place, size_of(buffer));
    });
  }
  workspace_bytes_ = gaps.size();
}

// Weights that a step reads as they are must not yield to another's packed form, only to be
// restored. A dense copy that a step reads takes the place of its original.
void Schedule::KeepUnpacked(Step& step, Budget& budget) {
  for (const Tensor& x : step.inputs) {
    const std::shared_ptr<Storage>& storage = BufferOf(x).storage;
    if (storage == nullptr || !storage->yields()) continue;
    if (&x == &step.inputs[0] + 1 && WeightFactsOf(step.plan) != nullptr) continue;
    budget.Spend(static_cast<double>(storage->size()));
    storage->YieldTo([bytes = forms_.emplace_back(storage->OnHost())] { return bytes; });
  }
}

void Schedule::ChooseKernel(Step& step, Budget& budget) {
  if (device_ != nullptr)
    return DeviceKernels::Get().RequireSupport(*device_, step.plan, step.operands());
  if (std::holds_alternative<CastPlan>(step.plan)) return;
  WeightFacts* facts = WeightFactsOf(step.plan);
  const bool packs = facts != nullptr && BufferOf(step.inputs[1]).role == PlannedBuffer::kConstant;
  if (packs) {
    facts->is_constant = true;
    facts->half_type = Constant::Of(BufferOf(step.inputs[1]).storage, step.inputs[1]).half_type();
  }
  const Host::Kernel kernel = Host::Get().Select(step.plan, step.operands().scalar());
  step.cpu_kernel = kernel;
  if (!packs || !kernel.prepares()) return;

  const Tensor& given = step.inputs[1];
  // Padding a panel or Winograd's transform can make the packed form this many times as large.
  constexpr double kMostGrowth = 5;
  const auto [k, n, groups] = PackedSizes(step.plan);
  budget.Spend(kMostGrowth * static_cast<double>(k) * static_cast<double>(n + 4 * groups) *
               given.dtype.bytes);
  const Constant weights = Constant::Of(BufferOf(given).storage, given).AsDense(given.dtype);
  const DenseWeights dense = [storage = weights.storage, offset = weights.offset] {
    const Bytes all = storage->OnHost();
    return Bytes(all, static_cast<const std::byte*>(all.get()) + offset);
  };
  const Storage::FormKey key{Storage::kPacked,
                             reinterpret_cast<intptr_t>(&kernel.name()),
                             reinterpret_cast<intptr_t>(kernel.isa()),
                             static_cast<int64_t>(given.dtype.scalar),
                             weights.offset,
                             k,
                             n,
                             groups};
  sources_.push_back(weights.storage);
  forms_.push_back(weights.storage->Form(key, [&] { return kernel.Prepare(step.plan, dense); }));
  step.prepared = forms_.back().get();
  if (kernel.restores() && weights.CanYield()) {
    weights.storage->YieldTo([kernel, plan = step.plan, packed = forms_.back()] {
      return Host::Get().WithCurrentThreads(kernel).Restore(plan, packed.get());
    });
  }
}

void Schedule::ResolveOperands(Step& step, Budget& budget) {
  for (const std::span<Tensor> tensors : {step.inputs, step.outputs}) {
    for (Tensor& x : tensors) {
      const PlannedBuffer& buffer = BufferOf(x);
      Place& place = places_.emplace_back(Place{{}, buffer.role, buffer.place, nullptr});
      const bool is_packed = step.prepared != nullptr && &x == &step.inputs[1];
      if (buffer.role == PlannedBuffer::kConstant && !is_packed) {
        if (device_ != nullptr || buffer.storage->held() == nullptr)
          budget.Spend(static_cast<double>(buffer.storage->size()));
        sources_.push_back(buffer.storage);
        place.constant = const_cast<void*>(forms_.emplace_back(buffer.storage->On(device_)).get());
      }
      x.buffer = static_cast<gpu::Memory*>(&place);
    }
  }
}

void Schedule::Run(WorkspacePool& workspaces, Tensors inputs, Tensors results,
                   std::span<double> seconds) const {
  using Clock = std::chrono::steady_clock;
  const auto finished = [&] {
    if (device_ != nullptr) device_->Finish();
    return Clock::now();
  };
  Workspace workspace =
      workspace_bytes_ > 0 ? workspaces.Take(device_, workspace_bytes_) : Workspace();
  Arena arena;
  const std::span<Tensor> bound = arena.New<Tensor>(most_operands_);
  const auto bind = [&](Tensors planned, Tensor* first) {
    Tensor* next = first;
    for (const Tensor& x : planned) {
      const auto& place = *static_cast<const Place*>(static_cast<const gpu::Memory*>(x.buffer));
      *next = x;
      if (place.role == PlannedBuffer::kConstant) {
        next->buffer = place.constant;
      } else if (place.role == PlannedBuffer::kTemporary || place.role == PlannedBuffer::kBlock) {
        next->buffer = place.role == PlannedBuffer::kBlock ? nullptr : workspace.memory.get();
        next->offset += place.index;
      } else {
        const Tensor& given = (place.role == PlannedBuffer::kInput ? inputs : results)[place.index];
        next->buffer = given.buffer;
        next->offset += given.offset;
      }
      ++next;
    }
    return Tensors(first, next);
  };

  InterruptCheck interrupt(device_);
  Clock::time_point start = seconds.empty() ? Clock::time_point() : finished();
  const auto lap = [&] {
    const Clock::time_point end = finished();
    return std::chrono::duration<double>(end - std::exchange(start, end)).count();
  };
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    if (step.blocks.steps > 1) {
      const Arena::Scope scope(arena);
      const std::span<const Step> steps(&step, step.blocks.steps);
      const std::span<Operands> operands = arena.New<Operands>(steps.size());
      for (size_t k = 0; k < steps.size(); ++k) {
        operands[k] = {bind(steps[k].inputs, arena.New<Tensor>(steps[k].inputs.size()).data()),
                       bind(steps[k].outputs, arena.New<Tensor>(1).data()), steps[k].prepared};
      }
      const std::span<double> shares = seconds.empty() ? seconds : seconds.subspan(i, steps.size());
      RunByRowBlocks(steps, operands, shares);
      if (!shares.empty()) {
        const double scale = lap() / std::reduce(shares.begin(), shares.end());
        for (double& share : shares) share *= scale;
      }
      i += steps.size() - 1;
      for (const Step& done : steps) interrupt.After(done.work);
      continue;
    }
    const Operands io{bind(step.inputs, bound.data()),
                      bind(step.outputs, bound.data() + step.inputs.size()), step.prepared};
    try {
      if (step.cpu_kernel) {
        Host::Get().WithCurrentThreads(*step.cpu_kernel).Run(step.plan, io);
      } else {
        RunPlan(device_, step.plan, io);
      }
    } catch (const IndexError&) {
      RethrowFrom(step.label);
    }
    if (i + 1 < steps_.size()) interrupt.After(step.work);
    if (!seconds.empty()) seconds[i] = lap();
  }
  if (workspace.memory != nullptr) workspaces.GiveBack(std::move(workspace));
}

std::string Schedule::KernelName(const Step& step) const {
  if (device_ != nullptr) return DeviceKernels::Get().Name(*device_, step.plan, step.operands());
  return step.cpu_kernel ? step.cpu_kernel->name() : Host::kCastName;
}

std::string Schedule::Explain(const Step& step) const {
  return ExplainPlan(device_, step.plan, step.operands());
}

}  // namespace opkiln
