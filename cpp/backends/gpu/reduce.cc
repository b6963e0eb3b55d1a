#include "backends/gpu/reduce.h"

#include <bit>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/map.h"

namespace opkiln::gpu {
namespace {

constexpr int64_t kMinItemTerms = 4;  // Fewer do not repay an item's share of the barriers.
// Each gives the items of a GPU's group 16 vectors apiece.
constexpr int64_t kMinRowPartTerms = 4096;
constexpr int64_t kMinColumnPartTerms = 512;
constexpr int64_t kMaxReduceParts = 1024;
constexpr int64_t kCpuGroupTerms = 1024;  // Repays the start of a group on a CPU.

KernelId ReduceKernel(const GpuDevice& device, const ReducePlan& plan, const Operands& io,
                      int64_t run, int64_t addresses) {
  const bool wraps = plan.kind == Reduction::kSum || plan.kind == Reduction::kProduct;
  const DType dtype = wraps ? Wrapping(io.outputs[0].dtype) : io.outputs[0].dtype;
  KernelId kernel = device.ForRuns(Body::kReduce, dtype, run, 0, addresses,
                                   plan.outer * plan.length * plan.inner);
  const int64_t local_bytes = AccumulatorBytes(dtype) * kernel.width * kMaxGroupSize;
  if (!device.is_cpu() && local_bytes > device.facts().local_bytes) kernel.width = 1;
  return kernel;
}

// The tasks that a group takes, if each has `terms` terms.
int64_t GroupTasks(const GpuDevice& device, const ReduceParams& params, int64_t terms) {
  const auto floor = [](int64_t n) {
    return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(n, 1, kMaxGroupSize)));
  };
  if (device.is_cpu()) return floor(kCpuGroupTerms / terms);
  const int64_t sharing = floor(terms / kMinItemTerms);
  if (params.is_rows != 0) return kMaxGroupSize / sharing;
  // Neighbouring items read neighbouring columns, up to a cache line of them or more. They share a
  // task only as far as the device would otherwise be idle.
  const int64_t wanted = floor(device.parallelism() / params.tasks);
  return std::max(kMaxGroupSize / std::min(sharing, wanted),
                  floor(std::min<int64_t>(params.vectors.divisor, 8)));
}

// With several parts, one launch reduces each part, and a second combines them.
void LaunchReduce(const GpuDevice& device, const ReducePlan& plan, const Operands& io,
                  KernelId kernel, bool is_rows, bool splits) {
  const DType dtype = io.outputs[0].dtype;
  const int64_t vectors = is_rows ? 1 : CeilDiv(plan.inner, kernel.width);
  const int64_t terms = is_rows ? plan.length / kernel.width : plan.length;
  int64_t least = is_rows ? kMinRowPartTerms : kMinColumnPartTerms;
  // Shorter parts keep a GPU's units busy when there are few.
  if (!device.is_cpu() && plan.outer * vectors * terms < kMinRowPartTerms * device.units())
    least /= 4;
  const int64_t part_terms = splits ? RoundUp(CeilDiv(terms, kMaxReduceParts), least) : terms;
  const int64_t parts = CeilDiv(terms, part_terms);
  ReduceParams params{.tasks = plan.outer * parts * vectors,
                      .group_tasks = 0,
                      .phase = parts > 1 ? kReduceParts : kReduceWhole,
                      .vectors = DividerOf(vectors),
                      .parts = DividerOf(parts),
                      .terms = terms,
                      .part_terms = std::min(part_terms, terms),
                      .length = plan.length,
                      .inner = plan.inner,
                      .is_rows = is_rows ? 1 : 0,
                      .kind = static_cast<Long>(plan.kind),
                      .divisor = BitsOf(plan.divisor, dtype)};
  const int64_t partial_bytes = params.tasks * kernel.width * AccumulatorBytes(dtype);
  const Pointer slots[] = {
      io.inputs[0], io.outputs[0],
      parts > 1 ? device.queue().Temporary(partial_bytes, nullptr) : Pointer()};
  const auto launch = [&] {
    params.group_tasks = GroupTasks(device, params, params.part_terms);
    device.LaunchGroups(kernel, params, slots, CeilDiv(params.tasks, params.group_tasks));
  };
  launch();
  if (parts == 1) return;
  params.tasks = plan.outer * vectors;
  params.phase = kCombineParts;
  params.parts = DividerOf(1);
  params.terms = params.part_terms = parts;
  launch();
}

Refusal CheckReduceRows(const GpuDevice&, const ReducePlan& plan) {
  if (GivesPositions(plan.kind)) return "it gives positions";
  return plan.inner == 1 ? kAccept : "the axis is not the innermost";
}

// How a row is shared out does not depend on the number of rows, and so nor do its bits.
void RunReduceRows(const GpuDevice& device, const ReducePlan& plan, const Operands& io) {
  const KernelId kernel = ReduceKernel(device, plan, io, plan.length, AddressesOf(io.inputs));
  LaunchReduce(device, plan, io, kernel, /*is_rows=*/true,
               /*splits=*/true);
}

Refusal CheckReduceColumns(const GpuDevice&, const ReducePlan& plan) {
  return GivesPositions(plan.kind) ? "it gives positions" : kAccept;
}

Refusal CheckPositions(const GpuDevice&, const ReducePlan& plan) {
  return GivesPositions(plan.kind) ? kAccept : "it gives no positions";
}

// Terms that have code go through memory.
template <auto kReduce>
void WithTerms(const GpuDevice& device, const ReducePlan& plan, const Operands& io) {
  if (plan.terms.code.empty()) return kReduce(device, plan, io);
  const Tensor terms = MapToTemporary(device, plan.terms, io.inputs);
  kReduce(device, plan, {One(terms), io.outputs});
}

}  // namespace

void ReduceColumns(const GpuDevice& device, const ReducePlan& plan, const Operands& io) {
  const KernelId kernel =
      ReduceKernel(device, plan, io, plan.inner, AddressesOf(io.inputs) | AddressesOf(io.outputs));
  LaunchReduce(device, plan, io, kernel, /*is_rows=*/false,
               /*splits=*/plan.outer * plan.inner / kernel.width < device.parallelism());
}

void RegisterReduce(GpuTable& table) {
  table.Add<WithTerms<FindExtremes>, CheckPositions>("positions", kAnyType);
  table.Add<WithTerms<RunReduceRows>, CheckReduceRows>("rows", kAnyType);
  table.Add<WithTerms<ReduceColumns>, CheckReduceColumns>("columns", kAnyType);
}

}  // namespace opkiln::gpu
