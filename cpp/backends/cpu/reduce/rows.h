// The row kernels of softmax, of the norms and of reductions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/tables.h"
#include "kernels/normalize.h"
#include "kernels/reduce.h"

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

// Dense rows. The weight and the bias may be null.
template <typename T>
struct NormalizedRows {
  const T* src;
  T* dst;
  const T* weight;
  const T* bias;
  int64_t count;
  int64_t length;
  double epsilon;
  decltype(SoftmaxKernels<T>::max) max;
};

template <typename T>
struct NormalizeKernels {
  std::array<void (*)(const NormalizedRows<T>& rows), 3> by_kind;
};

// Some rows of the terms of some columns.
struct ColumnBlock {
  const std::byte* terms;
  int64_t stride;     // In items.
  int64_t first_row;  // If it is 0, the results hold nothing yet.
  int64_t rows;
  int64_t columns;
};

// For one type, as far as a ReducePlan takes it. The arrays of four go by Reduction, and those of
// two are for the smallest and for the largest.
struct FoldKernels {
  std::array<void (*)(const std::byte* terms, int64_t length, int64_t rows, std::byte* results), 4>
      rows;
  std::array<void (*)(const ColumnBlock& block, std::byte* results), 4> columns;
  // The positions are integers as wide as the terms. Both arrays have room for whole vectors.
  std::array<void (*)(const ColumnBlock& block, std::byte* extremes, std::byte* positions), 2>
      track_columns;
  // These give the first position of such a term, or else n. NaN equals NaN, and may be beyond any.
  int64_t (*find_equal)(const std::byte* terms, int64_t n, const std::byte* item);
  std::array<int64_t (*)(const std::byte* terms, int64_t n, const std::byte* item), 2> find_beyond;
  // Transposes as many of `count` dense rows as it has a quick way for, and returns their number.
  int64_t (*split_short_rows)(const std::byte* rows, int64_t length, int64_t count,
                              std::byte* columns);
};

struct ReduceKernels {
  FoldKernels folds[kScalarTypeCount];
  ByType<NormalizeKernels, decltype(kFloatTypes)> normalize;
  ByType<SoftmaxKernels, decltype(kFloatTypes)> softmax;
};

}  // namespace opkiln
