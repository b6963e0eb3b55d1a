#include <utility>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"

namespace opkiln::gpu {
namespace {

constexpr int64_t kMaxItemRow = 32;  // A longer row gives each lane of a small group an element.
constexpr int64_t kMinPartLength = 4096;  // Fills a group's lanes four times.
constexpr int64_t kMaxParts = 1024;       // Every group reads all of its row's sums.

int64_t ElementCount(const SoftmaxPlan& plan) { return plan.outer * plan.length * plan.inner; }

Refusal CheckItemRows(const GpuDevice&, const SoftmaxPlan& plan) {
  if (plan.inner != 1) return "the axis is not the innermost";
  return plan.length <= kMaxItemRow ? kAccept : "the rows are long";
}

void RunItems(const GpuDevice& device, const SoftmaxPlan& plan, const Operands& io) {
  const Pointer slots[] = {io.inputs[0], io.outputs[0]};
  const KernelId kernel =
      device.ForElements(Body::kSoftmaxItems, io.outputs[0].dtype, plan.inner,
                         slots[0].address() | slots[1].address(), ElementCount(plan));
  const int64_t vectors = plan.inner / kernel.width;
  device.LaunchItems(
      kernel, SoftmaxParams{plan.outer * vectors, plan.length, DividerOf(vectors), 0, kWholeRows},
      slots);
}

void LaunchParts(const GpuDevice& device, const SoftmaxPlan& plan, const Operands& io,
                 int64_t part_length) {
  const DType dtype = io.outputs[0].dtype;
  const int64_t parts = CeilDiv(plan.length, part_length);
  const int64_t groups = plan.outer * parts;
  const Pointer slots[] = {
      io.inputs[0], io.outputs[0],
      parts > 1 ? device.queue().Temporary(2 * groups * AccumulatorBytes(dtype), nullptr)
                : Pointer()};
  const KernelId kernel =
      device.ForElements(Body::kSoftmaxGroups, dtype, plan.length,
                         slots[0].address() | slots[1].address(), ElementCount(plan));
  const int32_t group_size = part_length <= int64_t{512} * kernel.width ? 32 : kMaxGroupSize;
  SoftmaxParams params{groups, plan.length, DividerOf(parts), part_length,
                       parts > 1 ? kSumParts : kWholeRows};
  device.LaunchGroups(kernel, params, slots, groups, group_size);
  params.phase = kScaleParts;
  if (parts > 1) device.LaunchGroups(kernel, params, slots, groups, group_size);
}

Refusal CheckHugeRows(const GpuDevice& device, const SoftmaxPlan& plan) {
  if (plan.inner != 1) return "the axis is not the innermost";
  if (plan.length < 4 * kMinPartLength) return "one group takes a row quickly";
  return plan.outer < 4 * device.units() ? kAccept : "there are rows for all groups";
}

void RunHugeRows(const GpuDevice& device, const SoftmaxPlan& plan, const Operands& io) {
  LaunchParts(device, plan, io, RoundUp(CeilDiv(plan.length, kMaxParts), kMinPartLength));
}

Refusal CheckLongRows(const GpuDevice&, const SoftmaxPlan& plan) {
  return plan.inner == 1 ? kAccept : "the axis is not the innermost";
}

void RunLongRows(const GpuDevice& device, const SoftmaxPlan& plan, const Operands& io) {
  LaunchParts(device, plan, io, plan.length);
}

constexpr int64_t kColumnPart = 32;

Refusal CheckFewColumns(const GpuDevice& device, const SoftmaxPlan& plan) {
  if (device.is_cpu()) return "the device is a CPU";
  if (plan.length < 4 * kColumnPart) return "the axis is short";
  return plan.outer * plan.inner < device.parallelism() ? kAccept
                                                        : "there are columns for all items";
}

void RunFewColumns(const GpuDevice& device, const SoftmaxPlan& plan, const Operands& io) {
  const DType dtype = io.outputs[0].dtype;
  const KernelId kernel = device.ForElements(Body::kSoftmaxParts, dtype, 1, 0, ElementCount(plan));
  Pointer slots[] = {io.inputs[0], io.outputs[0], Pointer(), Pointer()};
  const auto launch = [&](int64_t length, Long phase) {
    const int64_t items = plan.outer * CeilDiv(length, kColumnPart) * plan.inner;
    if (phase != kScaleParts)
      slots[3] = device.queue().Temporary(2 * items * AccumulatorBytes(dtype), nullptr);
    device.LaunchItems(
        kernel, SoftmaxParams{items, length, DividerOf(plan.inner), kColumnPart, phase}, slots, 64);
    slots[2] = std::exchange(slots[3], Pointer());
  };
  for (int64_t length = plan.length; length > 1; length = CeilDiv(length, kColumnPart))
    launch(length, length == plan.length ? kSumParts : kMergeParts);
  launch(plan.length, kScaleParts);
}

}  // namespace

void RegisterSoftmax(GpuTable& table) {
  table.Add<RunItems, CheckItemRows>("short", kFloatTypes);
  table.Add<RunHugeRows, CheckHugeRows>("huge", kFloatTypes);
  table.Add<RunLongRows, CheckLongRows>("long", kFloatTypes);
  table.Add<RunFewColumns, CheckFewColumns>("columns", kFloatTypes);
  table.Add<RunItems>("strided", kFloatTypes);
}

}  // namespace opkiln::gpu
