#pragma once

#include <cstdint>

namespace opkiln {

// The items of an axis that one output reads.
struct TapSpan {
  int32_t first;
  int32_t count;  // At least 1.
};

// Turns a dense [outer, length, inner] into a dense [outer, count, inner], whose items are weighted
// sums along the middle axis. Input 1 is a TapSpan for each of the `count` outputs, and input 2
// their weights, as [count, most_taps].
//
// Either all are float64, or the weights are float32 and each of the two arrays is float32 or
// uint8. A uint8 result is rounded and clipped.
struct ResamplePlan {
  static constexpr const char* kName = "resample";
  int64_t outer;
  int64_t length;
  int64_t count;
  int64_t inner;
  int64_t most_taps;
};

}  // namespace opkiln
