#pragma once

#include <cstdint>

#include "core/nest.h"

namespace opkiln {

enum class MaskKind : uint8_t { kNone, kKeeps, kAdds };

// For each iteration of `heads`, softmax(scale Q K^T + mask) V. The inputs are Q, K, V and any
// mask. They are float32 or float64, but for a mask of bools, and the rows of Q, K and V are
// contiguous. The output is dense, [heads, queries, value_depth]. No size is zero.
//
// A query that may see no key gives zeros.
struct AttentionPlan {
  static constexpr const char* kName = "attention";
  enum Input : uint8_t { kQ, kK, kV, kMask };

  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  Nest heads;              // With the strides of each input, in bytes.
  int64_t row_strides[4];  // Of each input, in items, as is the next.
  int64_t mask_key_stride;
  MaskKind mask;
  bool causal;  // Query i sees the keys up to i + keys - queries.
  double scale;
};

}  // namespace opkiln
