#include <cmath>

#include "backends/cpu/kernels.h"

namespace opkiln::cpu {
namespace {

template <typename Device, typename T>
struct ScatterFunctor {
  using Plan = ScatterPlan;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

  // Only updates in one column can meet, so threads share the columns.
  template <typename Combined>
  static void Run(const Device& device, const Plan& plan, const Operands& io, Combined combined) {
    const Loop images{plan.outer, {plan.count * plan.inner, plan.length * plan.inner}};
    const Cost cost{.cycles = plan.count, .grain = std::min(plan.inner, kLineGrain)};
    device.ParallelFor(plan.outer * plan.inner, cost, [&](int64_t first, int64_t last) {
      const T* updates = Data<T>(io.inputs[0]);
      const int64_t* indices = Data<int64_t>(io.inputs[1]);
      ForEachLine({&images, 1}, plan.inner, first, last,
                  [&](const Odometer& at, int64_t start, int64_t columns) {
                    T* target = Data<T>(io.outputs[0]) + at.offset(1) + start;
                    for (int64_t i = 0; i < plan.count; ++i) {
                      const int64_t row = at.offset(0) + i * plan.inner + start;
                      for (int64_t c = 0; c < columns; ++c) {
                        T& item =
                            target[indices[plan.has_own_indices ? row + c : i] * plan.inner + c];
                        item = static_cast<T>(combined(item, updates[row + c]));
                      }
                    }
                  });
    });
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    if constexpr (Holds(kRankable, kScalarTypeOf<T>)) {
      switch (plan.combine) {
        case Combine::kAdd:
          return Run(device, plan, io, std::plus<Wrapping>());
        case Combine::kMultiply:
          return Run(device, plan, io, std::multiplies<Wrapping>());
        case Combine::kMax:
          return Run(device, plan, io, [](T a, T b) { return b > a || std::isnan(b) ? b : a; });
        case Combine::kMin:
          return Run(device, plan, io, [](T a, T b) { return b < a || std::isnan(b) ? b : a; });
        case Combine::kReplace:
          break;
      }
    }
    if constexpr (std::is_unsigned_v<T>) Run(device, plan, io, [](T, T update) { return update; });
  }
};

}  // namespace

void RegisterScatter(CpuTable& table) {
  table.Add<ScatterFunctor>(
      "columns",
      kWideFloatTypes + Types<uint8_t, uint16_t, uint32_t, uint64_t, int32_t, int64_t>());
}

}  // namespace opkiln::cpu
