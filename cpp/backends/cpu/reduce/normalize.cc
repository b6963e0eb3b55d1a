#include "backends/cpu/kernels.h"
#include "backends/cpu/reduce/rows.h"

namespace opkiln::cpu {
namespace {

template <typename Device, typename T>
struct NormalizeFunctor {
  using Plan = NormalizePlan;
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const auto kernel =
        device.reduce().normalize.template For<T>().by_kind[static_cast<int>(plan.kind)];
    const Cost cost{.bytes = 2 * plan.length * int64_t{sizeof(T)}, .cycles = plan.length / 2 + 64};
    device.ParallelFor(plan.rows, cost, [&](int64_t first, int64_t last) {
      kernel({.src = Data<T>(io.inputs[0]) + first * plan.length,
              .dst = Data<T>(io.outputs[0]) + first * plan.length,
              .weight = plan.has_weight ? Data<T>(io.inputs[1]) : nullptr,
              .bias = plan.has_bias ? Data<T>(io.inputs.back()) : nullptr,
              .count = last - first,
              .length = plan.length,
              .epsilon = plan.epsilon,
              .max = device.reduce().softmax.template For<T>().max});
    });
  }
};

}  // namespace

void RegisterNormalize(CpuTable& table) { table.Add<NormalizeFunctor>("rows", kFloatTypes); }

}  // namespace opkiln::cpu
