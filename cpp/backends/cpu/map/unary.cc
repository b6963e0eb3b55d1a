#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/map/rows.h"
#include "backends/cpu/move/copier.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

template <typename T>
UnaryRow<T> RowOf(const UnaryPlan& plan, const T* src, T* dst) {
  using Real = Accumulator<T>;
  return {src,
          dst,
          plan.low,
          plan.high,
          static_cast<Real>(plan.slopes.empty() ? 0 : plan.slopes[0]),
          nullptr,
          false,
          static_cast<Real>(plan.offset)};
}

// Element i takes slopes[i % period], or the plan's one slope if `slopes` is null.
template <typename T>
void MapRows(const CpuDevice& device, const UnaryPlan& plan, const Operands& io,
             const Accumulator<T>* slopes, int64_t period) {
  const auto kernel = device.map().elementwise.template For<T>().unary[static_cast<int>(plan.op)];
  const bool stream = device.ShouldStream(plan.count * int64_t{sizeof(T)});
  const Cost cost{.bytes = 2 * sizeof(Accumulator<T>),
                  .cycles = plan.op == UnaryOp::kSigmoid ? 1 : 0,
                  .grain = kLineGrain};
  device.ParallelFor(plan.count, cost, [&](int64_t first, int64_t last) {
    for (int64_t phase = first < period ? first : first % period; first < last; phase = 0) {
      const int64_t n = std::min(period - phase, last - first);
      UnaryRow<T> row = RowOf(plan, Data<T>(io.inputs[0]) + first, Data<T>(io.outputs[0]) + first);
      row.slopes = slopes == nullptr ? nullptr : slopes + phase;
      row.stream = stream;
      kernel(row, n);
      first += n;
    }
    if (stream) device.move().fence();
  });
}

// Copies a stretch to the output, and maps it there while it is in L1.
template <typename Device, typename T>
struct UnaryGatheredFunctor {
  using Plan = UnaryPlan;
  static Refusal Check(const Device&, const Plan& plan) {
    return plan.gather.loops.empty() ? "the input is dense" : kAccept;
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    constexpr int64_t kSize = sizeof(T);
    const auto kernel = device.map().elementwise.template For<T>().unary[static_cast<int>(plan.op)];
    const Copier copy(Copier::FirstToAccept(device, plan.gather, 1), device, plan.gather);
    const int64_t step = CeilDiv(kStagingBytes, copy.unit_bytes());
    Cost cost = copy.unit_cost();
    cost.bytes *= 2;
    device.ParallelFor(copy.unit_count(), cost, [&](int64_t first, int64_t last) {
      for (; first < last; first += step) {
        const int64_t end = std::min(first + step, last);
        copy(Data(io.inputs[0]), Data(io.outputs[0]), first, end);
        T* dst = Data<T>(io.outputs[0]) + first * copy.unit_bytes() / kSize;
        kernel(RowOf(plan, dst, dst), (end - first) * copy.unit_bytes() / kSize);
      }
    });
  }
};

template <typename Device, typename T>
struct UnaryUniformFunctor {
  using Plan = UnaryPlan;
  static Refusal Check(const Device&, const Plan& plan) {
    if (!plan.gather.loops.empty()) return "the input is not dense";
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
    if (!plan.gather.loops.empty()) return "the input is not dense";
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
  table.Add<UnaryGatheredFunctor>("gathered", kIntegerTypes + kFloatTypes);
}

}  // namespace opkiln::cpu
