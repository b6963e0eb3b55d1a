#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/window/patches.h"

namespace opkiln::cpu {
namespace {

template <typename T>
Filter<T> FilterOf(const DepthwisePlan& plan, const Operands& io) {
  const int64_t channels = plan.window.channels * plan.multiplier;
  return {.weights = Data<T>(io.inputs[1]),
          .bias = io.inputs.size() > 2 ? Data<T>(io.inputs[2]) : nullptr,
          .row_step = plan.window.columns.size * channels,
          .column_step = channels,
          .period = channels,
          .activation = plan.activation};
}

template <typename T>
Filter<T> FromFirstTap(Filter<T> filter, const PixelRun& run) {
  filter.weights +=
      run.row_taps.first * filter.row_step + run.column_taps.first * filter.column_step;
  return filter;
}

// The same filter, with each tap's channels repeated for a vector more.
template <typename T>
Filter<T> Repeating(Filter<T> filter, const Window& window, int64_t lanes, std::vector<T>& memory) {
  const int64_t taps = window.rows.size * window.columns.size;
  const int64_t length = filter.period + lanes;
  memory.resize((taps + 1) * length);
  for (int64_t tap = 0; tap < taps + (filter.bias != nullptr ? 1 : 0); ++tap) {
    T* row = memory.data() + tap * length;
    std::copy_n(tap < taps ? filter.weights + tap * filter.period : filter.bias, filter.period,
                row);
    for (int64_t i = 0; i < lanes; ++i) row[filter.period + i] = row[i];
  }
  filter.weights = memory.data();
  if (filter.bias != nullptr) filter.bias = memory.data() + taps * length;
  filter.row_step = window.columns.size * length;
  filter.column_step = length;
  return filter;
}

template <typename Device, typename T>
struct DepthwiseFunctor {
  using Plan = DepthwisePlan;

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const Window& window = plan.window;
    const WindowRows<T>& simd = device.window().rows.template For<T>();
    const bool flatten = plan.multiplier == 1 && ShouldFlatten(window, simd.lanes);
    Filter<T> filter = FilterOf<T>(plan, io);
    std::vector<T> repeated;
    if (flatten) filter = Repeating(filter, window, simd.lanes, repeated);
    std::vector<int64_t> channel_of(plan.multiplier > 1 ? filter.period + simd.lanes : 0);
    for (int64_t i = 0; i < std::ssize(channel_of); ++i)
      channel_of[i] = std::min(i / plan.multiplier, window.channels - 1);

    const auto convolve = [&](const PixelRun& run) {
      const Filter<T> taps = FromFirstTap(filter, run);
      const auto kernel = [&](const Patch<T>& patch, T* dst) {
        simd.depthwise.patch(patch, taps, dst);
      };
      Patch<T> patch = run.PatchOf(window, Data<T>(io.inputs[0]));
      patch.length = filter.period;
      T* dst = Data<T>(io.outputs[0]) + run.FirstOutputPixel(window) * patch.length;
      if (plan.multiplier > 1)
        return simd.depthwise.spread(patch, taps, {channel_of.data(), window.channels}, dst);
      flatten ? RunFlattened(device.move(), patch, dst, kernel) : kernel(patch, dst);
    };
    const Range interior = window.columns.Interior();
    ForEachRun(device, window, CeilDiv(filter.period, simd.lanes),
               [&](const PixelRun& row) { ForEachUniformRun(window, interior, row, convolve); });
  }
};

template <typename T>
Refusal CheckChannels(const WindowRows<T>& simd, const DepthwisePlan& plan) {
  if (plan.multiplier != 1) return "there is a channel multiplier";
  return plan.window.channels >= simd.depthwise.min_channels ? kAccept : "there are few channels";
}

// For the pixels that a faster kernel cannot take.
template <typename T>
void ConvolveAnyRun(const WindowRows<T>& simd, const Window& window, const Filter<T>& filter,
                    const Operands& io, const PixelRun& row) {
  if (row.x.size() == 0) return;
  ForEachUniformRun(window, window.columns.Interior(), row, [&](const PixelRun& run) {
    simd.depthwise.patch(run.PatchOf(window, Data<T>(io.inputs[0])), FromFirstTap(filter, run),
                         Data<T>(io.outputs[0]) + run.FirstOutputPixel(window) * window.channels);
  });
}

// Any window, with the borders taken as the rest is.
template <typename Device, typename T>
struct DepthwiseRowsFunctor {
  using Plan = DepthwisePlan;
  static constexpr int64_t kPixels = DepthwiseKernels<T>::kMinRowPixels;

  static Refusal Check(const Device& device, const Plan& plan) {
    const WindowAxis& columns = plan.window.columns;
    if (const Refusal refusal = CheckChannels(device.window().rows.template For<T>(), plan))
      return refusal;
    if (columns.output < kPixels) return "the image is narrow";
    return std::max({columns.before, columns.after, columns.extent()}) <= 2 * columns.input
               ? kAccept
               : "most taps are padding";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const Window& window = plan.window;
    const WindowAxis& columns = window.columns;
    const WindowRows<T>& simd = device.window().rows.template For<T>();
    const Filter<T> filter = FilterOf<T>(plan, io);
    const T* src = Data<T>(io.inputs[0]);
    ForEachRun(device, window, CeilDiv(window.channels, simd.lanes), [&](const PixelRun& row) {
      if (row.x.size() < kPixels || row.row_taps.size() == 0)
        return ConvolveAnyRun(simd, window, filter, io, row);
      const int64_t y = window.rows.Start(row.y) + row.row_taps.first * window.rows.dilation;
      const Patch<T> patch{
          .src = src + (row.image * window.rows.input + y) * columns.input * window.channels,
          .rows = row.row_taps.size(),
          .columns = columns.size,
          .row_step = PixelRun::Steps(window).row_step * window.channels,
          .column_step = 0,
          .pixels = row.x.size(),
          .pixel_step = 0,
          .length = window.channels};
      simd.depthwise.row(
          patch, FromFirstTap(filter, row),
          {columns.Start(row.x.first), columns.stride, columns.dilation, columns.input},
          Data<T>(io.outputs[0]) + row.FirstOutputPixel(window) * window.channels);
    });
  }
};

template <typename T>
void DepthwiseByTiles(const CpuDevice& device, const DepthwisePlan& plan, const Operands& io) {
  const Window& window = plan.window;
  const WindowAxis& columns = window.columns;
  const WindowRows<T>& simd = device.window().rows.For<T>();
  const auto tiles = simd.depthwise.tiles[columns.size / 2 - 1][columns.stride - 1];
  const Filter<T> filter = FilterOf<T>(plan, io);
  const Range tiled = columns.Interior(columns.size / 2);
  const T* src = Data<T>(io.inputs[0]);
  const auto dst = [&](const PixelRun& run) {
    return Data<T>(io.outputs[0]) + run.FirstOutputPixel(window) * window.channels;
  };
  ForEachRun(device, window, CeilDiv(window.channels, simd.lanes), [&](const PixelRun& row) {
    const auto untiled = [&](Range x) {
      ConvolveAnyRun(simd, window, filter, io, {row.image, row.y, x, row.row_taps, {}});
    };
    PixelRun run = row;
    run.x = {std::max(row.x.first, tiled.first), std::min(row.x.last, tiled.last)};
    if (run.x.size() < DepthwiseKernels<T>::kMinTilePixels) return untiled(row.x);
    untiled({row.x.first, run.x.first});

    const int64_t start = columns.Start(run.x.first);
    run.column_taps = columns.Taps(run.x.first);
    Filter<T> taps = filter;
    taps.weights += run.row_taps.first * filter.row_step;
    tiles(run.PatchOf(window, src), taps, run.column_taps.first,
          columns.input - std::max<int64_t>(start, 0), dst(run));
    untiled({run.x.last, row.x.last});
  });
}

// Only the columns matter to a tile: the window may have any rows.
template <int kWidth, int kStride>
struct ByTiles {
  template <typename Device, typename T>
  struct Functor {
    using Plan = DepthwisePlan;

    static Refusal Check(const Device& device, const Plan& plan) {
      const WindowAxis& columns = plan.window.columns;
      if (columns.size != kWidth || columns.dilation != 1) return "the window has another width";
      if (columns.stride != kStride) return "the stride is another";
      if (const Refusal refusal = CheckChannels(device.window().rows.template For<T>(), plan))
        return refusal;
      return columns.Interior(kWidth / 2).size() >= DepthwiseKernels<T>::kMinTilePixels
                 ? kAccept
                 : "the image is narrow";
    }

    void operator()(const Device& device, const Plan& plan, const Operands& io) const {
      DepthwiseByTiles<T>(device, plan, io);
    }
  };
};

}  // namespace

void RegisterDepthwise(CpuTable& table) {
  table.Add<ByTiles<3, 1>::Functor>("3x3", kFloatTypes);
  table.Add<ByTiles<3, 2>::Functor>("3x3s2", kFloatTypes);
  table.Add<ByTiles<5, 1>::Functor>("5x5", kFloatTypes);
  table.Add<ByTiles<5, 2>::Functor>("5x5s2", kFloatTypes);
  table.Add<ByTiles<7, 1>::Functor>("7x7", kFloatTypes);
  table.Add<ByTiles<7, 2>::Functor>("7x7s2", kFloatTypes);
  table.Add<DepthwiseRowsFunctor>("rows", kFloatTypes);
  table.Add<DepthwiseFunctor>("general", kFloatTypes);
}

}  // namespace opkiln::cpu
