#pragma once

#include <cstdint>
#include <limits>

#include "core/nest.h"

namespace opkiln {

enum class MaskKind : uint8_t { kNone, kKeeps, kAdds };

// What becomes of a query that may see no key, or that has a NaN among its scores.
enum class Softmaxed : uint8_t {
  kLenient,  // With no key it gives zeros. A key that the mask gives -inf counts for nothing.
  kPlain,    // Both give NaN, as separate ops would.
  kGuarded,  // Both have probabilities of 0, as with where(isnan(p), 0, p) after the softmax.
};

// For each iteration of `heads`, softmax(scale Q K^T + mask) V. The inputs are Q, K, V and any
// mask. They are float32 or float64, but for a mask of bools, and the rows of Q, K and V are
// contiguous. The output is dense, [heads, queries, value_depth]. No size is zero.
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
  Softmaxed softmax = Softmaxed::kLenient;
  double masked_score = -std::numeric_limits<double>::infinity();  // Where a bool is false.
};

}  // namespace opkiln
