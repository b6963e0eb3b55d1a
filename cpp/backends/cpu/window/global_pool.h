// Pools whose window is the whole image, with a channel to each lane.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/device.h"
#include "backends/cpu/map/sum_passes.h"
#include "backends/cpu/reduce/rows.h"
#include "backends/cpu/scratch.h"
#include "backends/cpu/window/rows.h"

namespace opkiln::cpu {

// Dense [count, pixels, channels].
template <typename T>
struct Images {
  const T* data;
  int64_t count;
  int64_t pixels;
  int64_t channels;
};

// A lane takes at most so many pixels in a row, which bounds the rounding error of a large mean.
inline constexpr int64_t kMaxPooledPixels = 256;
inline constexpr int64_t kPooledBlockBytes = 1024;

// Calls kernel(patch, i) for each block of channels of each image, where i indexes [count,
// channels].
template <typename T, typename Kernel>
void PoolWhole(const CpuDevice& device, const Images<T>& x, Kernel kernel) {
  const Loop images{x.count, {0, 0}};
  const Cost cost{.bytes = x.pixels * int64_t{sizeof(T)}, .grain = kPooledBlockBytes / sizeof(T)};
  device.ParallelFor(x.count * x.channels, cost, [&](int64_t first, int64_t last) {
    ForEachLine({&images, 1}, x.channels, first, last,
                [&](const Odometer& at, int64_t start, int64_t n) {
                  kernel({x.data + at.index(0) * x.pixels * x.channels + start, 1, x.pixels, 0,
                          x.channels, 1, 0, n},
                         at.index(0) * x.channels + start);
                });
  });
}

// Pools chunks of each image into images of far fewer pixels. Narrow pixels are taken several to a
// vector.
template <typename Out, typename T, typename Kernel>
Images<Out> PoolChunks(const CpuDevice& device, const Images<T>& x, std::unique_ptr<Out[]>& memory,
                       Kernel kernel) {
  const int64_t fold =
      std::min(CeilDiv(4 * device.window().rows.For<T>().lanes, x.channels), x.pixels / 16);
  const int64_t length = fold * x.channels;
  const int64_t folded = x.pixels / fold;
  const int64_t chunks = CeilDiv(folded, kMaxPooledPixels);
  const int64_t rest = x.pixels % fold;
  const int64_t pixels = chunks * fold + (rest > 0 ? 1 : 0);
  memory = std::make_unique_for_overwrite<Out[]>(x.count * pixels * x.channels);
  const Cost cost{.bytes = std::min(folded, kMaxPooledPixels) * length * int64_t{sizeof(T)}};
  device.ParallelFor(x.count * chunks, cost, [&](int64_t first, int64_t last) {
    for (; first < last; ++first) {
      const int64_t chunk = first % chunks;
      const T* src = x.data + first / chunks * x.pixels * x.channels;
      Out* dst = memory.get() + first / chunks * pixels * x.channels;
      const int64_t start = chunk * kMaxPooledPixels;
      kernel({src + start * length, 1, std::min(kMaxPooledPixels, folded - start), 0, length, 1, 0,
              length},
             dst + chunk * length);
      if (chunk == 0 && rest > 0) {
        kernel({src + folded * length, 1, rest, 0, x.channels, 1, 0, x.channels},
               dst + chunks * length);
      }
    }
  });
  return {memory.get(), x.count, pixels, x.channels};
}

// Reads a few pixels at a time from end to end. Walking down all of them at once has more streams
// than the prefetchers follow.
template <typename T>
void MeanOfWidePixels(const CpuDevice& device, const Patch<T>& patch, Accumulator<T> divisor,
                      T* dst) {
  using Real = Accumulator<T>;
  constexpr int64_t kBlock = 4096;
  Real* sums = ThreadScratch<Real>();
  Real* means = sums + kBlock;
  for (int64_t start = 0; start < patch.length; start += kBlock) {
    const int64_t n = std::min(kBlock, patch.length - start);
    SumPass<T> pass{};
    ForEachPass(
        pass, patch.columns, sums,
        [&](size_t pixel, int) { return patch.src + pixel * patch.column_step + start; },
        [&] {
          pass.carry_out = sums;
          device.map().sums.template For<T>().add_n(pass, n);
        });
    device.window().rows.For<Real>().pool.average({sums, 1, 1, 0, 0, 1, 0, n}, divisor, means);
    device.reduce().softmax.template For<T>().scale(means, 1, dst + start, n);
  }
}

template <typename T>
void GlobalMean(const CpuDevice& device, const Images<T>& x, Accumulator<T> divisor, T* dst) {
  using Real = Accumulator<T>;
  const WindowRows<T>& simd = device.window().rows.For<T>();
  if (x.pixels <= kMaxPooledPixels) {
    return PoolWhole(device, x, [&](const Patch<T>& patch, int64_t i) {
      if (patch.length * int64_t{sizeof(T)} < 2 * kPooledBlockBytes)
        return simd.pool.average(patch, divisor, dst + i);
      MeanOfWidePixels(device, patch, divisor, dst + i);
    });
  }
  std::unique_ptr<Real[]> memory;
  const Images<Real> sums = PoolChunks(device, x, memory, simd.pool.sum);
  if constexpr (kIsHalf<T>) {
    std::vector<Real> means(x.count * x.channels);
    GlobalMean(device, sums, divisor, means.data());
    device.reduce().softmax.For<T>().scale(means.data(), 1, dst, std::ssize(means));
  } else {
    GlobalMean(device, sums, divisor, dst);
  }
}

template <typename T>
bool IsFloatZero(T value) {
  if constexpr (kIsHalf<T>) {
    return (value.bits & 0x7FFF) == 0;
  } else {
    return std::is_floating_point_v<T> && value == 0;
  }
}

template <typename T>
void GlobalMax(const CpuDevice& device, const Images<T>& x, T* dst) {
  const auto max = device.window().rows.For<T>().pool.max;
  if (x.pixels <= kMaxPooledPixels) {
    return PoolWhole(device, x, [&](const Patch<T>& patch, int64_t i) { max(patch, dst + i); });
  }
  std::unique_ptr<T[]> memory;
  GlobalMax(device, PoolChunks(device, x, memory, max), dst);
  // Chunks lose the order of the pixels, which decides between +0 and -0.
  for (int64_t i = 0; i < x.count * x.channels; ++i) {
    if (!IsFloatZero(dst[i])) continue;
    const T* cell = x.data + i / x.channels * x.pixels * x.channels + i % x.channels;
    for (int64_t left = x.pixels; left > 1 && !IsFloatZero(*cell); --left) cell += x.channels;
    dst[i] = *cell;
  }
}

}  // namespace opkiln::cpu
