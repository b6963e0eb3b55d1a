#pragma once

#include <cstdint>

namespace opkiln {

// What an update does to the item that it lands on. A maximum or a minimum is NaN if either is.
enum class Combine : uint8_t { kReplace, kAdd, kMultiply, kMax, kMin };

// Updates a dense output [outer, length, inner] that already holds values. Input 0 is the updates,
// dense [outer, count, inner]. Input 1 has an int64 index from 0 to length - 1 for each of the
// `count`, or with `has_own_indices` for each update. No size is zero.
//
// Updates with one index are combined in order. If they replace, any of them may win, and the type
// is an unsigned integer. Otherwise it is one of kRankable.
struct ScatterPlan {
  static constexpr const char* kName = "scatter";
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t count;
  bool has_own_indices;
  Combine combine;
};

}  // namespace opkiln
