// The row kernels of softmax and of reductions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/tables.h"

namespace opkiln {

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

template <typename T>
struct MeanKernels {
  void (*rows)(const T* src, int64_t length, int64_t rows, T* dst);  // The rows are dense.
};

struct ReduceKernels {
  ByType<MeanKernels, decltype(kFloatTypes)> means;
  ByType<SoftmaxKernels, decltype(kFloatTypes)> softmax;
};

}  // namespace opkiln
