// Cuts the output of a sliding window into patches: runs of pixels whose windows have the same
// taps inside the input. Pools and depthwise convolutions differ only in what they do with one.
#pragma once

#include <functional>

#include "backends/cpu/device.h"
#include "backends/cpu/scratch.h"
#include "backends/cpu/window/rows.h"

namespace opkiln::cpu {

// Adjacent pixels of one row of the output.
struct PixelRun {
  int64_t image;
  int64_t y;
  Range x;
  Range row_taps;
  Range column_taps;  // Set by ForEachUniformRun.

  int64_t FirstOutputPixel(const Window& w) const {
    return (image * w.rows.output + y) * w.columns.output + x.first;
  }
  // The position of the first tap in its image. It must exist.
  int64_t FirstTap(const Window& w) const {
    return (w.rows.Start(y) + row_taps.first * w.rows.dilation) * w.columns.input +
           w.columns.Start(x.first) + column_taps.first * w.columns.dilation;
  }
  // In pixels. A step that is longer than the input is never taken, and might overflow.
  static TapPositions Steps(const Window& w) {
    return {.first = 0,
            .row_step = std::min(w.rows.dilation, w.rows.input) * w.columns.input,
            .column_step = std::min(w.columns.dilation, w.columns.input),
            .pixel_step = std::min(w.columns.stride, w.columns.input)};
  }

  template <typename T>
  Patch<T> PatchOf(const Window& w, const T* images) const {
    const TapPositions steps = Steps(w);
    const bool empty = row_taps.size() == 0 || column_taps.size() == 0;
    return {.src = images +
                   (empty ? 0 : image * w.rows.input * w.columns.input + FirstTap(w)) * w.channels,
            .rows = empty ? 0 : row_taps.size(),
            .columns = column_taps.size(),
            .row_step = steps.row_step * w.channels,
            .column_step = steps.column_step * w.channels,
            .pixels = x.size(),
            .pixel_step = steps.pixel_step * w.channels,
            .length = w.channels};
  }
};

using RunVisitor = std::function<void(const PixelRun&)>;

// Covers the output, on the device's threads. `pixel_vectors` is the vectors in an output pixel.
void ForEachRun(const CpuDevice& device, const Window& window, int64_t pixel_vectors,
                const RunVisitor& visit);

// Cuts a run where its column taps change. `interior` is the window's columns.Interior().
template <typename Visit>
void ForEachUniformRun(const Window& window, Range interior, PixelRun run, Visit visit) {
  for (const int64_t last = run.x.last; run.x.first < last; run.x.first = run.x.last) {
    const bool inside = run.x.first >= interior.first && run.x.first < interior.last;
    run.x.last = inside ? std::min(interior.last, last) : run.x.first + 1;
    run.column_taps = window.columns.Taps(run.x.first);
    visit(run);
  }
}

// Whether pixels fill vectors so badly that a row is better taken as one long pixel.
inline bool ShouldFlatten(const Window& window, int64_t lanes) {
  const int64_t channels = window.channels;
  if (window.columns.stride == 1) return channels < 4 * lanes && channels % lanes != 0;
  return channels < lanes && window.columns.stride <= 4;
}

// Runs kernel(patch, dst) on a patch's pixels as one long pixel. With a stride, that computes the
// pixels in between too, into a buffer from which the wanted ones are copied.
template <typename T, typename Kernel>
void RunFlattened(const MoveKernels& move, const Patch<T>& patch, T* dst, Kernel kernel) {
  if (patch.pixels == 1) return kernel(patch, dst);
  constexpr int64_t kSize = sizeof(T);
  alignas(64) T buffer[kStagingBytes / kSize];
  const int64_t step = kStagingBytes / kSize / patch.pixel_step;
  for (int64_t first = 0; first < patch.pixels; first += step) {
    const int64_t pixels = std::min(step, patch.pixels - first);
    Patch<T> flat = patch;
    flat.src += first * patch.pixel_step;
    flat.pixels = 1;
    flat.length = (pixels - 1) * patch.pixel_step + patch.length;
    T* to = dst + first * patch.length;
    if (patch.pixel_step == patch.length) {
      kernel(flat, to);
      continue;
    }
    kernel(flat, buffer);
    move.copy_rows({reinterpret_cast<std::byte*>(buffer), patch.pixel_step * kSize},
                   {reinterpret_cast<std::byte*>(to), patch.length * kSize}, patch.length * kSize,
                   pixels);
  }
}

}  // namespace opkiln::cpu
