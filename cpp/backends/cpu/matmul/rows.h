// The microkernel of matrix products, and the packing of their right operands.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/tables.h"
#include "kernels/epilogue.h"

namespace opkiln {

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

  int64_t lanes;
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

struct MatMulKernels {
  ByType<ConvKernels, decltype(kFloatTypes)> gemm;
};

}  // namespace opkiln
