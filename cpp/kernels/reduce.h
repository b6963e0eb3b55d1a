// The kernels that combine the items along an axis. Each takes an [outer, length, inner] array, of
// which no size is zero.
#pragma once

#include <cstdint>

#include "kernels/map.h"

namespace opkiln {

// A sum does not drift with the length. A maximum or a minimum is NaN if any item is, and its
// position is that of the first such item.
enum class Reduction : uint8_t { kSum, kProduct, kMax, kMin, kArgMax, kArgMin };

constexpr bool GivesPositions(Reduction kind) {
  return kind == Reduction::kArgMax || kind == Reduction::kArgMin;
}

// A signed sum or product has the bits of the unsigned one.
inline constexpr TypeSet kSummable = kWideFloats | SetOf(ScalarType::kInt64, ScalarType::kUInt64);
inline constexpr TypeSet kRankable = kSummable | SetOf(ScalarType::kInt32);

// Writes a dense [outer, inner], of `type` or of int64 positions. The order in which terms are
// combined depends only on the three sizes.
struct ReducePlan {
  static constexpr const char* kName = "reduce";
  // A longer row is reduced in parts.
  static constexpr int64_t kPartBytes = 16384;

  Reduction kind;
  // Of the terms: kSummable for a sum or a product, kRankable for positions, and otherwise an
  // integer or one of kWideFloats.
  ScalarType type;
  int64_t outer;
  int64_t length;
  int64_t inner;
  double divisor = 1;  // Of a sum of floats.
  // Computes the terms from the inputs, and HasPlainRows. Without code, the terms are the only
  // input, which is dense.
  MapPlan terms = {};
};

// Running sums of a dense array of a kSummable type. With `starts_at_zero`, the output's axis is
// one longer.
struct ScanPlan {
  static constexpr const char* kName = "scan";
  int64_t outer;
  int64_t length;  // This one may be zero.
  int64_t inner;
  bool starts_at_zero;
};

// The first k of each dense row of a kRankable type, once it is sorted, and their int64 positions.
// Equal items keep their order, and NaN is the largest.
struct TopKPlan {
  static constexpr const char* kName = "top_k";
  int64_t rows;
  int64_t length;
  int64_t k;
  bool largest;
};

}  // namespace opkiln
