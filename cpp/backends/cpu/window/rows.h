// The row kernels of pools, depthwise convolutions and Winograd's transforms.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/tables.h"
#include "kernels/epilogue.h"
#include "kernels/resample.h"
#include "kernels/window.h"

namespace opkiln {

// The taps that a run of output pixels read, all inside the input. Steps are in elements.
// Element i of pixel p reads src[p * pixel_step + i + row * row_step + column * column_step], and
// is written to dst[p * length + i].
template <typename T>
struct Patch {
  const T* src;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  int64_t pixels;
  int64_t pixel_step;
  int64_t length;
};

// Where a patch's taps are in their image, as y * width + x.
struct TapPositions {
  int64_t first;
  int64_t row_step;
  int64_t column_step;
  int64_t pixel_step;
};

template <typename T>
struct PoolKernels {
  void (*max)(const Patch<T>& patch, T* dst);
  void (*max_indices)(const Patch<T>& patch, const TapPositions& positions, int64_t* dst);
  void (*average)(const Patch<T>& patch, Accumulator<T> divisor, T* dst);
  void (*sum)(const Patch<T>& patch, Accumulator<T>* dst);
};

// The weights for a patch's taps: element i takes weights[i % period + row * row_step + column *
// column_step]. If a patch is longer than the period, the weights and the bias repeat for a vector
// more.
template <typename T>
struct Filter {
  const T* weights;
  const T* bias;  // May be null.
  int64_t row_step;
  int64_t column_step;
  int64_t period;
  Activation activation;
};

// With a channel multiplier, element i of a pixel reads channel channel_of[i].
struct Spread {
  const int64_t* channel_of;  // Padded by a vector, with its last value.
  int64_t channels;
};

// Where the taps of a patch are along their rows, when some may be padding. Tap t of pixel p reads
// the column start + p * stride + t * dilation, if that is in [0, width).
struct TapColumns {
  int64_t start;
  int64_t stride;
  int64_t dilation;
  int64_t width;
};

template <typename T>
struct DepthwiseKernels {
  static constexpr int64_t kMinTilePixels = 4;
  static constexpr int kMinRowPixels = 8;

  void (*patch)(const Patch<T>& patch, const Filter<T>& filter, T* dst);
  void (*spread)(const Patch<T>& patch, const Filter<T>& filter, const Spread& spread, T* dst);
  // `row` and `tiles` take pixels of at least so many channels: a vector, or part of a masked one.
  int64_t min_channels;
  // For any window, and kMinRowPixels or more. The patch's `src` is column 0 of its first row.
  void (*row)(const Patch<T>& patch, const Filter<T>& filter, const TapColumns& columns, T* dst);
  // For 3, 5 or 7 adjacent columns, at a stride of 1 or 2. Up to
  // half a window at each end of the patch may be padding: `src` is the first column that is not,
  // and `skipped` columns precede it. `available` columns lie in the input from there on.
  using Tiles = void (*)(const Patch<T>& patch, const Filter<T>& filter, int64_t skipped,
                         int64_t available, T* dst);
  Tiles tiles[3][2];
};

// One tile of a convolution's output, from the products of its (side + 2)^2 cells.
struct WinogradTile {
  const float* products;  // Readable to a whole number of vectors.
  int64_t product_step;
  int64_t filters;
  int64_t rows;  // Those that lie in the image.
  int64_t columns;
  int64_t row_step;  // In the output, and in the residual.
  int64_t pixel_step;
  float* dst;
  const float* bias;  // These two may be null.
  const float* residual;
  Activation activation;
};

// Each transforms n channels or filters. The steps are between cells, which are in row-major order.
struct WinogradKernels {
  // Pads `dst` with zeros to a whole number of vectors.
  void (*weights)(const float* src, int64_t src_step, int64_t n, float* dst, int64_t dst_step);
  // n is at least a vector.
  void (*input)(const float* const* cells, int64_t n, float* dst, int64_t dst_step);
  bool (*output)(const WinogradTile& tile);  // False if a sum is not finite.
};

// Integers have only the maximum's kernels.
template <typename T>
struct WindowRows {
  int64_t lanes;
  PoolKernels<T> pool;
  DepthwiseKernels<T> depthwise;
};

// Some outputs of one of a plan's `outer` lines, at whose start `src` and `dst` are.
struct ResampledLine {
  const ResamplePlan& plan;
  const std::byte* src;
  std::byte* dst;
  const TapSpan* spans;
  const std::byte* weights;
  Range outputs;
};

struct ResampleKernels {
  void (*single[2][2])(const ResampledLine& line);  // By whether src and dst hold bytes.
  void (*wide)(const ResampledLine& line);
};

struct WindowKernels {
  ResampleKernels resample;
  ByType<WindowRows, decltype(kRealTypes)> rows;
  WinogradKernels winograd[2];  // For tiles with sides of 2 and 4.
};

}  // namespace opkiln
