#include "backends/cpu/kernels.h"
#include "backends/cpu/window/rows.h"

namespace opkiln::cpu {
namespace {

void RunResample(const CpuDevice& device, const ResamplePlan& plan, const Operands& io) {
  const int64_t src_bytes = io.inputs[0].dtype.bytes;
  const int64_t dst_bytes = io.outputs[0].dtype.bytes;
  const ResampleKernels& simd = device.window().resample;
  const auto kernel =
      src_bytes == 8 ? simd.wide : simd.single[src_bytes == 1 ? 1 : 0][dst_bytes == 1 ? 1 : 0];
  const Loop lines{plan.outer,
                   {plan.length * plan.inner * src_bytes, plan.count * plan.inner * dst_bytes}};
  const Cost cost{.cycles = (plan.most_taps + 1) * CeilDiv(plan.inner, 8) + 4};
  device.ParallelFor(plan.outer * plan.count, cost, [&](int64_t first, int64_t last) {
    ForEachLine({&lines, 1}, plan.count, first, last,
                [&](const Odometer& at, int64_t start, int64_t count) {
                  kernel({.plan = plan,
                          .src = Data(io.inputs[0]) + at.offset(0),
                          .dst = Data(io.outputs[0]) + at.offset(1),
                          .spans = Data<TapSpan>(io.inputs[1]),
                          .weights = Data(io.inputs[2]),
                          .outputs = {start, start + count}});
                });
  });
}

}  // namespace

void RegisterResample(CpuTable& table) {
  table.Add<RunResample>("taps", Types<uint8_t>() + kWideFloatTypes);
}

}  // namespace opkiln::cpu
