#pragma once

#include <cstdint>

namespace opkiln {

// Unlike kRelu6, kClip6 keeps -0.
enum class Activation : uint8_t { kNone, kRelu, kRelu6, kClip6, kHardSwish };

// What a product does with each sum while it is still in a register: it stores
// activation(sum + bias + residual), rounded once. The bias and the residual, where there are any,
// are the inputs after the two factors. The bias is dense, with one value for each column. The
// residual has the output's layout.
struct Epilogue {
  bool has_bias = false;
  bool has_residual = false;  // Never for half types.
  Activation activation = Activation::kNone;
};

}  // namespace opkiln
