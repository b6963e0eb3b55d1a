#pragma once

#include <cstdint>

#include "core/fold.h"
#include "kernels/epilogue.h"

namespace opkiln {

// For each iteration of `batch`, multiplies an m by k matrix A with a k by n matrix B. The output
// is dense, [batch, m, n]. No size is zero, and the operands are aligned and have one type: a
// float, uint32 or uint64.
//
// The rows of A and B are contiguous, and any whole number of items apart. Or, in float32 and
// float64, the columns are. A matrix that serves the whole batch has a batch stride of 0: float32
// (5, 7) times (64, 7, 4) has the loop {64, {0, 112}}.
struct MatMulPlan {
  static constexpr const char* kName = "matmul";
  int64_t m;
  int64_t n;
  int64_t k;
  Loops batch;  // With the strides of A and B, in bytes. There may be none.
  int64_t lda;  // Items from one row of A to the next.
  int64_t ldb;
  int64_t a_step = 1;  // Items from one column of A to the next. If this is not 1, lda is.
  int64_t b_step = 1;
  Epilogue epilogue = {};
  WeightFacts weights = {};
  // On the host, and with no batch or residual: items from one row of the output to the next.
  int64_t ldc = 0;
};

}  // namespace opkiln
