// The positions of extremes, `top_k`, and running sums.
#include <bit>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/reduce.h"

namespace opkiln::gpu {
namespace {

void LaunchSelect(const GpuDevice& device, int64_t outer, const SelectParams& params, DType dtype,
                  const Pointer (&slots)[3]) {
  const int64_t columns = outer * params.inner.divisor;
  const auto sharing =
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(params.length / 4, 1, kMaxGroupSize));
  device.LaunchGroups(device.ForElements(Body::kSelect, dtype, 1, 0, columns * params.length),
                      params, slots, columns, static_cast<int32_t>(sharing));
}

void RunTopK(const GpuDevice& device, const TopKPlan& plan, const Operands& io) {
  const SelectParams params{.length = plan.length,
                            .inner = DividerOf(1),
                            .k = plan.k,
                            .largest = plan.largest ? 1 : 0,
                            .nan_is_first = plan.largest ? 1 : 0,
                            .has_values = 1};
  LaunchSelect(device, plan.rows, params, io.inputs[0].dtype,
               {io.inputs[0], io.outputs[0], io.outputs[1]});
}

void RunScan(const GpuDevice& device, const ScanPlan& plan, const Operands& io) {
  const ScanParams params{.count = plan.outer * plan.inner,
                          .inner = DividerOf(plan.inner),
                          .length = plan.length,
                          .added = plan.starts_at_zero ? 1 : 0};
  const Pointer slots[] = {io.inputs[0], io.outputs[0]};
  device.LaunchItems(
      device.ForElements(Body::kScan, Wrapping(io.outputs[0].dtype), 1, 0, io.outputs[0].size()),
      params, slots);
}

}  // namespace

void FindExtremes(const GpuDevice& device, const ReducePlan& plan, const Operands& io) {
  const SelectParams params{.length = plan.length,
                            .inner = DividerOf(plan.inner),
                            .k = 1,
                            .largest = plan.kind == Reduction::kArgMax ? 1 : 0,
                            .nan_is_first = 1,
                            .has_values = 0};
  LaunchSelect(device, plan.outer, params, DTypeOf(plan.type),
               {io.inputs[0], Pointer(), io.outputs[0]});
}

void RegisterTopK(GpuTable& table) {
  table.Add<RunTopK>("passes", kWideFloatTypes + Types<int32_t, int64_t, uint64_t>());
}

void RegisterScan(GpuTable& table) {
  table.Add<RunScan>("columns", kWideFloatTypes + Types<int64_t, uint64_t>());
}

}  // namespace opkiln::gpu
