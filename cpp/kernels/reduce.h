#pragma once

#include <cstdint>

namespace opkiln {

// A mean takes floats, and does not drift with the length. A maximum is NaN if any item is.
enum class Reduction : uint8_t { kMean, kMax };

// Reduces a dense [outer, length, inner] to a dense [outer, inner]. No size is zero.
struct ReducePlan {
  static constexpr const char* kName = "reduce";
  Reduction kind;
  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace opkiln
