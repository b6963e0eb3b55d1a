// The microkernel of matrix products, the packing of their right operands, and attention.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/matmul/dots.h"
#include "backends/cpu/simd/tables.h"
#include "core/fold.h"
#include "kernels/attention.h"
#include "kernels/epilogue.h"
#include "kernels/matmul.h"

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
  const void* next = nullptr;  // The next block's part of B, to bring into L2 meanwhile.
  int64_t next_item_bytes = sizeof(Real);
};

template <typename T>
struct GemmKernels {
  using Real = Accumulator<T>;

  int64_t lanes;
  int64_t panel_vectors;  // The most, except that two may become three.
  void (*block)(const GemmBlock<Real>& block);
  // The same sums for any number of columns, from `b` as it lies and row by row, which is how
  // memory is read fastest. `sums` has room for the block's, in whole vectors.
  void (*stream)(const GemmBlock<Real>& block, const T* b, Real* sums);
  // Makes rows of n elements dense, each padded with zeros to a whole number of vectors.
  void (*pack)(const T* src, int64_t src_step, int64_t rows, int64_t n, Real* dst);
  // The reverse of pack.
  void (*unpack)(const Real* src, int64_t rows, int64_t n, T* dst, int64_t dst_step);
  // A line of products whose rows of B and C are no longer than a vector. `line` is in bytes.
  void (*small)(const MatMulPlan& plan, const Loop& line, const T* a, const T* b, T* c);
  void (*widen)(const T* src, int64_t n, Real* dst);
};

inline constexpr int64_t kAttentionKeys = 96;  // In a block, whose scores stay in L1.

// What a panel keeps for each query: itself, its sums, its largest score and its total.
inline int64_t PanelRows(const AttentionPlan& plan) { return plan.depth + plan.value_depth + 2; }

// Some queries of one head. `q`, `mask` and `out` start at the first of them.
template <typename Real>
struct Queries {
  int64_t first;
  int64_t count;
  const Real* q;
  const Real* k;
  const Real* v;
  const std::byte* mask;
  Real* out;
  // Transposes rows by columns. The distances between rows are in items.
  const MoveKernels& move;
  void (*transpose)(const MoveKernels& move, const Real* src, int64_t src_step, Real* dst,
                    int64_t dst_step, int64_t rows, int64_t columns);
};

template <typename Real>
struct AttentionKernels {
  int64_t panel_queries;
  // The scratch has `panel_queries` items for each key of a block, and for each row of a panel.
  void (*by_panel)(const AttentionPlan& plan, const Queries<Real>& queries, Real* scratch);
  void (*by_row)(const AttentionPlan& plan, const Queries<Real>& query, Real* scratch);
};

inline constexpr auto kProductTypes = kFloatTypes + Types<uint32_t, uint64_t>();

struct MatMulKernels {
  ByType<GemmKernels, decltype(kProductTypes)> gemm;
  ByType<AttentionKernels, decltype(kWideFloatTypes)> attention;
  NarrowKernels narrow;
};

}  // namespace opkiln
