#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"

namespace opkiln::gpu {
namespace {

static_assert(kScatterAdds == static_cast<int>(Combine::kAdd) &&
              kScatterMin == static_cast<int>(Combine::kMin));

void RunScatter(const GpuDevice& device, const ScatterPlan& plan, const Operands& io) {
  const int64_t runs = plan.combine == Combine::kReplace ? plan.count : 1;
  const ScatterParams params{.count = plan.outer * runs * plan.inner,
                             .inner = DividerOf(plan.inner),
                             .runs = DividerOf(runs),
                             .run = plan.count / runs,
                             .length = plan.length,
                             .has_own_indices = plan.has_own_indices ? 1 : 0,
                             .combine = static_cast<Long>(plan.combine)};
  const int64_t reach = plan.outer * std::max(plan.length, plan.count) * plan.inner;
  const Pointer slots[] = {io.inputs[0], io.inputs[1], io.outputs[0]};
  device.LaunchItems(device.ForElements(Body::kScatter, io.inputs[0].dtype, 1, 0, reach), params,
                     slots);
}

}  // namespace

void RegisterScatter(GpuTable& table) {
  table.Add<RunScatter>(
      "columns",
      kWideFloatTypes + Types<uint8_t, uint16_t, uint32_t, uint64_t, int32_t, int64_t>());
}

}  // namespace opkiln::gpu
