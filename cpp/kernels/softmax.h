#pragma once

#include <cstdint>

namespace opkiln {

// Input and output are dense [outer, length, inner], and may be the same memory. Shape
// (2, 3, 4, 5) with axis 1 becomes {2, 3, 20}.
struct SoftmaxPlan {
  static constexpr const char* kName = "softmax";
  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace opkiln
