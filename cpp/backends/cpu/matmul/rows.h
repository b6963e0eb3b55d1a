// The microkernel of matrix products, and the packing of their right operands.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/tables.h"
#include "kernels/epilogue.h"

namespace opkiln {

inline constexpr int kTileRows = 6;
inline constexpr int64_t kMaxPanelBytes = 256;

// The product of some rows of A with one panel of B, over one depth block. The terms of a row lie
// in `segments` runs of `length` items.
template <typename Real>
struct GemmBlock {
  const Real* const* rows;  // [segments][m]
  int64_t m;
  int64_t segments;
  int64_t length;
  const Real* b;  // A row for each term, readable to a whole number of vectors.
  int64_t ldb;
  int64_t n;
  Real* c;
  int64_t ldc;  // The residual's too.
  // What happens to a sum, in this order.
  bool adds_to_c = false;
  const Real* bias = nullptr;
  const Real* residual = nullptr;
  Activation activation = Activation::kNone;
  const Real* next = nullptr;  // The next block's part of B, to bring into L2 meanwhile.
};

template <typename T>
struct GemmKernels {
  using Real = Accumulator<T>;

  int64_t lanes;
  int64_t panel_vectors;  // The most.
  void (*block)(const GemmBlock<Real>& block);
  // The same sums for any number of columns, from `b` as it lies and row by row, which is how
  // memory is read fastest. `sums` has room for the block's, in whole vectors.
  void (*stream)(const GemmBlock<Real>& block, const T* b, Real* sums);
  // Makes rows of n elements dense, each padded with zeros to a whole number of vectors.
  void (*pack)(const T* src, int64_t src_step, int64_t rows, int64_t n, Real* dst);
  // The reverse of pack.
  void (*unpack)(const Real* src, int64_t rows, int64_t n, T* dst, int64_t dst_step);
  void (*widen)(const T* src, int64_t n, Real* dst);
};

struct MatMulKernels {
  ByType<GemmKernels, decltype(kFloatTypes)> gemm;
};

}  // namespace opkiln
