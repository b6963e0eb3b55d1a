#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"

namespace opkiln::gpu {
namespace {

constexpr int64_t kMinGroupIndices = 4096;
constexpr int64_t kMaxCheckGroups = 256;  // The host reads a status from each.

// Each group has a status of its own, so the first bad index is found without atomics.
void RequireIndicesInRange(const GpuDevice& device, const GatherPlan& plan, Pointer indices) {
  const int64_t per_group = RoundUp(CeilDiv(plan.index_count(), kMaxCheckGroups), kMinGroupIndices);
  const int64_t groups = CeilDiv(plan.index_count(), per_group);
  const int64_t bytes = groups * int64_t{sizeof(IndexStatus)};
  const Pointer slots[] = {indices, device.queue().Temporary(bytes, nullptr)};
  device.LaunchGroups(
      {.body = Body::kCheckIndices,
       .element = plan.index_type,
       .long_index = device.NeedsLongIndex(plan.index_count())},
      CheckIndicesParams{
          .count = plan.index_count(), .per_group = per_group, .length = plan.length},
      slots, groups);
  IndexStatus statuses[kMaxCheckGroups];
  device.queue().Read(slots[1], statuses, bytes);
  for (const IndexStatus& status : std::span(statuses, groups)) {
    if (status.is_bad != 0) FailOnIndex(plan, status.first_bad);
  }
}

void RunGather(const GpuDevice& device, const GatherPlan& plan, const Operands& io) {
  const Pointer slots[] = {io.inputs[0], io.inputs[1], io.outputs[0]};
  if (plan.checks_indices) RequireIndicesInRange(device, plan, slots[1]);
  if (plan.outer == 0 || plan.run_bytes == 0) return;

  const int64_t columns = std::max<int64_t>(plan.columns, 1);
  const KernelId kernel =
      device.ForWords(Body::kGather, plan.run_bytes | slots[0].address() | slots[2].address(),
                      plan.outer * std::max(plan.length * columns, plan.count) * plan.run_bytes);
  const int64_t run = plan.run_bytes / VectorBytes(kernel);
  const int64_t chunk = device.is_cpu() ? kCpuSteps : 1;
  const int64_t chunks = CeilDiv(run, chunk);
  const GatherParams params{.count = plan.outer * plan.count * chunks,
                            .chunks = DividerOf(chunks),
                            .indices = DividerOf(plan.count),
                            .length = plan.length,
                            .run = run,
                            .chunk = chunk,
                            .has_long_indices = plan.index_type != ScalarType::kInt32 ? 1 : 0,
                            .has_own_indices = plan.columns > 0 ? 1 : 0,
                            .columns = DividerOf(columns)};
  device.LaunchItems(kernel, params, slots);
}

}  // namespace

void RegisterGather(GpuTable& table) { table.Add<RunGather>("words", kAnyType); }

}  // namespace opkiln::gpu
