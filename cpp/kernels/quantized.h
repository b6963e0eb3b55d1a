// The products of quantized models.
#pragma once

#include "kernels/window.h"

namespace opkiln {

// Makes a float an 8-bit integer: round(v) + zero, within [low, high]. A tie goes to the even
// number.
struct Requantization {
  float zero = 0;
  float low = 0;
  float high = 0;
};

// The sum of two quantized arrays: `result` of (a - a_zero) * a_factor + (b - b_zero) * b_factor,
// with each step rounded to float32.
struct QuantizedSum {
  float a_zero = 0;
  float a_factor = 0;
  float b_zero = 0;
  float b_factor = 0;
  Requantization result;
};

// A convolution of 8-bit integers, whose sums of (x - x's zero) * (weight - its filter's zero) are
// exact. The padding adds nothing. A matrix product is a window of one cell over a row of pixels.
// What is stored goes by the output's type, and each step of it is rounded to float32:
//
//   int32       the sum
//   float32     sum * scale + bias + residual
//   8 bits      `requantization` of (sum + bias) * scale, and then `sum` of that and the residual
//
// The operands are dense. x and the weights are int8 or uint8, and laid out as in a ConvPlan.
struct IntegerConvPlan {
  static constexpr const char* kName = "integer_conv";
  // A sum of so many terms fits int32, whatever they are.
  static constexpr int64_t kMaxDepth = INT32_MAX / (255 * 255);
  // The zeros are int32, and the scales and the bias float32. All but x's zero have an item for
  // each filter. The residual comes last, and has the output's layout and type.
  enum Input : uint8_t { kX, kWeights, kXZero, kWeightZeros, kScales, kBias };

  ConvPlan conv;  // It has no activation.
  bool has_signed_weights = false;
  Requantization requantization = {};
  QuantizedSum sum = {};
};

// A dense float32 [m, k] times weights of 4 or 8 bits, which are (code - zero) * scale. The terms
// of a column come in blocks, each with its own scale and zero. The inputs are A, the codes, the
// scales, perhaps the zeros, and then those of the epilogue.
//
//   codes           uint32 [words, n]. A word has adjacent terms of a column, the first lowest
//   scales, zeros   float32 [blocks, n]
struct BlockMatMulPlan {
  static constexpr const char* kName = "block_matmul";
  int64_t m;
  int64_t n;
  int64_t k;
  int bits;
  int64_t block;  // A multiple of 8. The codes fill the last one too.
  bool has_zeros;
  Epilogue epilogue = {};

  int word_terms() const { return 32 / bits; }
  float plain_zero() const { return static_cast<float>(1 << (bits - 1)); }  // Without zeros.
  size_t bias_input() const { return has_zeros ? 4 : 3; }
};

}  // namespace opkiln
