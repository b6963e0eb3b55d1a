#include <limits>

#include "backends/cpu/kernels.h"
#include "backends/cpu/window/global_pool.h"
#include "backends/cpu/window/patches.h"

namespace opkiln::cpu {
namespace {

int64_t Divisor(const PoolPlan& plan, const PixelRun& run) {
  if (plan.kind == PoolKind::kAverage) return run.row_taps.size() * run.column_taps.size();
  int64_t cells = 0;
  return __builtin_mul_overflow(plan.window.rows.PaddedTaps(run.y),
                                plan.window.columns.PaddedTaps(run.x.first), &cells)
             ? std::numeric_limits<int64_t>::max()
             : cells;
}

template <typename T>
void PoolSliding(const CpuDevice& device, const PoolPlan& plan, const Operands& io) {
  const Window& window = plan.window;
  const WindowRows<T>& simd = device.window().rows.For<T>();
  const Range interior = window.columns.Interior();
  const bool flatten = ShouldFlatten(window, simd.lanes);
  const auto pool = [&](const PixelRun& run) {
    const auto kernel = [&](const Patch<T>& patch, T* dst) {
      if (!plan.is_average()) return simd.pool.max(patch, dst);
      simd.pool.average(patch, static_cast<Accumulator<T>>(Divisor(plan, run)), dst);
    };
    const Patch<T> patch = run.PatchOf(window, Data<T>(io.inputs[0]));
    const int64_t first = run.FirstOutputPixel(window) * window.channels;
    T* dst = Data<T>(io.outputs[0]) + first;
    flatten ? RunFlattened(device.move(), patch, dst, kernel) : kernel(patch, dst);
    if (plan.kind != PoolKind::kMaxAndIndices) return;
    TapPositions positions = PixelRun::Steps(window);
    positions.first = run.FirstTap(window);
    simd.pool.max_indices(patch, positions, Data<int64_t>(io.outputs[1]) + first);
  };
  ForEachRun(device, window, CeilDiv(window.channels, simd.lanes),
             [&](const PixelRun& row) { ForEachUniformRun(window, interior, row, pool); });
}

template <typename Device, typename T>
struct PoolFunctor {
  using Plan = PoolPlan;
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    PoolSliding<T>(device, plan, io);
  }
};

template <typename Device, typename T>
struct PoolGlobalFunctor {
  using Plan = PoolPlan;

  static Refusal Check(const Device&, const Plan& plan) {
    if (plan.kind == PoolKind::kMaxAndIndices) return "indices are wanted";
    return plan.window.IsGlobal() ? kAccept : "the window is not the image";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const Window& w = plan.window;
    const Images<T> x{Data<T>(io.inputs[0]), w.batch, w.rows.input * w.columns.input, w.channels};
    if constexpr (!std::is_integral_v<T>) {
      if (plan.is_average()) {
        const int64_t divisor = Divisor(plan, {0, 0, {0, 1}, w.rows.Taps(0), w.columns.Taps(0)});
        return GlobalMean(device, x, static_cast<Accumulator<T>>(divisor), Data<T>(io.outputs[0]));
      }
    }
    GlobalMax(device, x, Data<T>(io.outputs[0]));
  }
};

}  // namespace

void RegisterPool(CpuTable& table) {
  table.Add<PoolGlobalFunctor>("global", kIntegerTypes + kFloatTypes);
  table.Add<PoolFunctor>("sliding", kIntegerTypes + kFloatTypes);
}

}  // namespace opkiln::cpu
