#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

// A sum that does not drift, however many terms it takes.
template <typename T>
struct RunningSum {
  T Add(T term) { return static_cast<T>(sum += static_cast<Wide>(term)); }

  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  Wide sum = -Wide{0};
};

template <>
struct RunningSum<double> {
  double Add(double term) {
    const double next = sum + term;
    const double taken = next - sum;
    lost += (sum - (next - taken)) + (term - taken);  // Knuth's two-sum.
    sum = next;
    return std::isfinite(next) && lost != 0 ? next + lost : next;
  }

  double sum = -0.0;
  double lost = 0;
};

template <typename Device, typename T>
struct ScanFunctor {
  using Plan = ScanPlan;
  static constexpr int64_t kStrip = 1024;

  static void Strip(const T* src, T* dst, int64_t length, int64_t stride, int64_t columns) {
    if (columns == 1) {
      RunningSum<T> sum;
      for (int64_t i = 0; i < length; ++i) dst[i * stride] = sum.Add(src[i * stride]);
      return;
    }
    auto* sums = ThreadScratch<RunningSum<T>>();
    std::fill_n(sums, columns, RunningSum<T>());
    for (; length > 0; --length, src += stride, dst += stride) {
      for (int64_t i = 0; i < columns; ++i) dst[i] = sums[i].Add(src[i]);
    }
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const int64_t added = plan.starts_at_zero ? 1 : 0;
    const Loop images{plan.outer, {plan.length * plan.inner, (plan.length + added) * plan.inner}};
    const Cost cost{.cycles = 2 * plan.length + 1, .grain = std::min(plan.inner, kLineGrain)};
    device.ParallelFor(plan.outer * plan.inner, cost, [&](int64_t first, int64_t last) {
      ForEachLine({&images, 1}, plan.inner, first, last,
                  [&](const Odometer& at, int64_t start, int64_t count) {
                    const T* src = Data<T>(io.inputs[0]) + at.offset(0) + start;
                    T* dst = Data<T>(io.outputs[0]) + at.offset(1) + start;
                    if (plan.starts_at_zero) std::fill_n(dst, count, 0);
                    for (int64_t i = 0; i < count; i += kStrip)
                      Strip(src + i, dst + added * plan.inner + i, plan.length, plan.inner,
                            std::min(kStrip, count - i));
                  });
    });
  }
};

}  // namespace

void RegisterScan(CpuTable& table) {
  table.Add<ScanFunctor>("columns", Types<float, double, int64_t, uint64_t>());
}

}  // namespace opkiln::cpu
