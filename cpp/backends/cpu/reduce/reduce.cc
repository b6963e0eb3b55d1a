#include "backends/cpu/kernels.h"
#include "backends/cpu/reduce/columns.h"
#include "backends/cpu/reduce/rows.h"

namespace opkiln::cpu {
namespace {

// Each lane of a longer row would add too many terms in a row for its rounding error.
constexpr int64_t kMaxMeanRow = 4096;

template <typename Device, typename T>
struct ReduceRowsFunctor {
  using Plan = ReducePlan;
  static Refusal Check(const Device&, const Plan& plan) {
    if (plan.kind != Reduction::kMean) return "it is not a mean";
    if (plan.inner != 1) return "the axis is not the innermost";
    return plan.length <= kMaxMeanRow ? kAccept : "the rows are long";
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const auto means = device.reduce().means.template For<T>().rows;
    const Cost cost{.bytes = plan.length * int64_t{sizeof(T)}, .cycles = 8};
    device.ParallelFor(plan.outer, cost, [&](int64_t first, int64_t last) {
      means(Data<T>(io.inputs[0]) + first * plan.length, plan.length, last - first,
            Data<T>(io.outputs[0]) + first);
    });
  }
};

template <typename Device, typename T>
struct ReduceColumnsFunctor {
  using Plan = ReducePlan;
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const Images<T> x{Data<T>(io.inputs[0]), plan.outer, plan.length, plan.inner};
    if constexpr (!std::is_integral_v<T>) {
      const auto divisor = static_cast<Accumulator<T>>(plan.length);
      if (plan.kind == Reduction::kMean)
        return GlobalMean(device, x, divisor, Data<T>(io.outputs[0]));
    }
    GlobalMax(device, x, Data<T>(io.outputs[0]));
  }
};

}  // namespace

void RegisterReduce(CpuTable& table) {
  table.Add<ReduceRowsFunctor>("rows", kFloatTypes);
  table.Add<ReduceColumnsFunctor>("columns", kRealTypes);
}

}  // namespace opkiln::cpu
