#pragma once

#include <cstdint>

namespace opkiln {

enum class Normalization : uint8_t { kLayer, kRms, kLogSoftmax };

// Normalises each row of a dense array of floats. The output may be the same memory. The weight and
// the bias, where there are any, are the next inputs, and each is one dense row.
struct NormalizePlan {
  static constexpr const char* kName = "normalize";
  Normalization kind;
  int64_t rows;
  int64_t length;
  double epsilon = 0;
  bool has_weight = false;
  bool has_bias = false;
};

}  // namespace opkiln
