// The arithmetic row kernels of one element type, and their arguments.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "core/scalar.h"
#include "kernels/elementwise.h"

namespace opkiln {

// One pass of a sum: carry_in + weights[0] * src[0] + ..., into carry_out or else into dst.
template <typename T>
struct SumPass {
  static constexpr int kMaxInputs = 8;  // More streams than this defeat the prefetchers.
  const T* src[kMaxInputs];
  Accumulator<T> weights[kMaxInputs];
  int count;
  bool weighted;
  bool stream;
  const Accumulator<T>* carry_in;  // May be null.
  Accumulator<T>* carry_out;       // May be null.
  T* dst;
};

// Untyped, so that signed integers can share the unsigned ones' sums and products.
struct BinaryRow {
  const std::byte* a;
  const std::byte* b;
  std::byte* dst;
  bool b_is_scalar;
  bool stream;
};
using BinaryKernel = void (*)(const BinaryRow& row, int64_t n);

template <typename T>
struct UnaryRow {
  const T* src;
  T* dst;
  Scalar low;
  Scalar high;
  Accumulator<T> slope;
  const Accumulator<T>* slopes;  // One per element, in place of `slope`. May be null.
  bool stream;
  Accumulator<T> offset{};
};

// Exponentials are scaled by a power of two, which keeps them normal until they are normalised.
template <typename T>
struct SoftmaxKernels {
  using Real = Accumulator<T>;
  // Dense rows. `exps` has room for 16 of them, each in whole vectors. For one row, it may be
  // `dst`.
  void (*rows)(const T* src, T* dst, Real* exps, int64_t length, int64_t rows);
  // Likewise, for rows of 1 to 16 vectors, four at a time. `exps` is never `dst`.
  void (*rows_abreast)(const T* src, T* dst, Real* exps, int64_t length, int64_t rows);
  // `length` rows, `stride` elements apart, normalised down each of their first n columns.
  // It uses the thread's scratch.
  void (*columns)(const T* src, T* dst, int64_t length, int64_t stride, int64_t n);

  // The steps of `rows`, for a row that is taken in parts.
  Real (*max)(const T* src, int64_t n);  // Any value if there is a NaN.
  double (*exp_and_sum)(const T* src, Real max, Real* exps, int64_t n);
  void (*scale)(const Real* src, Real factor, T* dst, int64_t n);
};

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

// One product of a convolution: some pixels, some terms of their sums, and a strip of filters that
// fits the registers. The terms of a pixel lie in `segments` runs of `length` elements.
template <typename Real>
struct ConvBlock {
  const Real* const* sources;  // [segments][pixels]
  int64_t pixels;
  int64_t segments;
  int64_t length;
  const Real* weights;  // A row per term, readable to a whole number of vectors.
  int64_t weight_step;
  int64_t filters;
  Real* dst;
  int64_t dst_step;  // Between pixels, in the residual too.
  // What happens to a sum, in this order.
  bool adds_to_dst = false;
  const Real* bias = nullptr;
  const Real* residual = nullptr;
  Activation activation = Activation::kNone;
  const Real* next = nullptr;  // The weights of the next block, to bring into L2 meanwhile.
};

template <typename T>
struct ConvKernels {
  using Real = Accumulator<T>;
  static constexpr int kTilePixels = 6;
  static constexpr int64_t kMaxStripBytes = 256;

  int64_t strip_vectors;  // The most.
  void (*block)(const ConvBlock<Real>& block);
  // The same sums for any number of filters, from `weights` as they lie and row by row, which is
  // how memory is read fastest. `sums` has room for the block's, in whole vectors.
  void (*stream)(const ConvBlock<Real>& block, const T* weights, Real* sums);
  // Makes rows of n elements dense, each padded with zeros to a whole number of vectors.
  void (*pack)(const T* src, int64_t src_step, int64_t rows, int64_t n, Real* dst);
  // The reverse of pack.
  void (*unpack)(const Real* src, int64_t rows, int64_t n, T* dst, int64_t dst_step);
  void (*widen)(const T* src, int64_t n, Real* dst);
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

// Kernels that make no sense for T are null. Signed integers use the unsigned ones' add_n.
template <typename T>
struct RowKernels {
  int64_t lanes;
  void (*add_n)(const SumPass<T>& pass, int64_t n);
  BinaryKernel binary[kBinaryOpCount];
  void (*unary[kUnaryOpCount])(const UnaryRow<T>& row, int64_t n);
  SoftmaxKernels<T> softmax;
  PoolKernels<T> pool;
  DepthwiseKernels<T> depthwise;
  ConvKernels<T> conv;
};

}  // namespace opkiln
