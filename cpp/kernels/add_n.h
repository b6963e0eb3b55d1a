#pragma once

#include <cstdint>
#include <span>

namespace opkiln {

// Sums inputs of [row_count, row_length] elements into a dense output, left to right. Half types
// accumulate in float. The output may be the same memory as an input.
struct AddNPlan {
  static constexpr const char* kName = "add_n";
  int64_t row_count;
  int64_t row_length;
  std::span<const int64_t> row_strides;  // Bytes, per input. Empty if there is one row.
  // Per input, or empty. With these, inputs are dense, and their rows are padded with zeros.
  std::span<const int64_t> row_lengths;
  // One per input, or none. Each product is rounded before it is added.
  std::span<const double> weights;
  std::span<const double> imaginary_weights;  // Empty if all are zero.
};

}  // namespace opkiln
