#pragma once

#include <cstdint>

#include "core/fold.h"
#include "kernels/epilogue.h"

namespace opkiln {

// For each iteration of `batch`, multiplies an m by k matrix A with a k by n matrix B. The output
// is dense, [batch, m, n]. No size is zero, and the operands are aligned and have one float type.
//
// The rows of A and B are contiguous, and any whole number of items apart. A matrix that serves the
// whole batch has a batch stride of 0: float32 (5, 7) times (64, 7, 4) has the loop {64, {0, 112}}.
struct MatMulPlan {
  static constexpr const char* kName = "matmul";
  int64_t m;
  int64_t n;
  int64_t k;
  Loops batch;  // With the strides of A and B, in bytes. There may be none.
  int64_t lda;  // Items from one row of A to the next.
  int64_t ldb;
  Epilogue epilogue = {};
};

}  // namespace opkiln
