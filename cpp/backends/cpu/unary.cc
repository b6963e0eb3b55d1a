#include <vector>

#include "backends/cpu/kernels.h"

namespace opkiln::cpu {
namespace {

// Element i takes slopes[i % period], or the plan's one slope if `slopes` is null.
template <typename T>
void MapRows(const CpuDevice& device, const UnaryPlan& plan, const Operands& io,
             const Accumulator<T>* slopes, int64_t period) {
  const auto kernel = device.simd<T>().unary[static_cast<int>(plan.op)];
  const auto slope = static_cast<Accumulator<T>>(plan.slopes.empty() ? 0 : plan.slopes[0]);
  const bool stream = device.ShouldStream(plan.count * int64_t{sizeof(T)});
  const Cost cost{.bytes = 2 * sizeof(Accumulator<T>),
                  .cycles = plan.op == UnaryOp::kSigmoid ? 1 : 0,
                  .grain = kLineGrain};
  device.ParallelFor(plan.count, cost, [&](int64_t first, int64_t last) {
    for (int64_t phase = first < period ? first : first % period; first < last; phase = 0) {
      const int64_t n = std::min(period - phase, last - first);
      kernel({Data<T>(io.inputs[0]) + first, Data<T>(io.outputs[0]) + first, plan.low, plan.high,
              slope, slopes == nullptr ? nullptr : slopes + phase, stream,
              static_cast<Accumulator<T>>(plan.offset)},
             n);
      first += n;
    }
    if (stream) device.move().fence();
  });
}

template <typename Device, typename T>
struct UnaryUniformFunctor {
  using Plan = UnaryPlan;
  static Refusal Check(const Device&, const Plan& plan) {
    return plan.slopes.size() <= 1 ? kAccept : "each channel has its own slope";
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    MapRows<T>(device, plan, io, nullptr, plan.count);
  }
};

// Repeats the slopes into a long row, so that few channels fill vectors too.
template <typename Device, typename T>
struct UnaryChannelsFunctor {
  using Plan = UnaryPlan;
  static Refusal Check(const Device&, const Plan& plan) {
    return plan.op == UnaryOp::kLeakyRelu ? kAccept : "there are no slopes by channel";
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    std::vector<Accumulator<T>> slopes(
        RoundUp(std::min<int64_t>(plan.count, 1024), std::ssize(plan.slopes)));
    for (auto to = slopes.begin(); to != slopes.end();) {
      to = std::ranges::transform(plan.slopes, to, [](double s) {
             return static_cast<Accumulator<T>>(s);
           }).out;
    }
    MapRows<T>(device, plan, io, slopes.data(), std::ssize(slopes));
  }
};

}  // namespace

void RegisterUnary(CpuTable& table) {
  table.Add<UnaryUniformFunctor>("uniform", kIntegerTypes + kFloatTypes);
  table.Add<UnaryChannelsFunctor>("channels", kFloatTypes);
}

}  // namespace opkiln::cpu
