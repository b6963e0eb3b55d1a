#pragma once

#include <cstdint>

#include "core/dtype.h"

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

// kExact bars Winograd's method, in which an output's rounding depends on pixels outside its
// window. kFast allows bfloat16 factors.
enum class Precision : uint8_t { kDefault, kExact, kFast };

// What a program knows about a product's second factor.
struct WeightFacts {
  bool is_constant = false;  // The kernel's Prepare will be called.
  Precision precision = Precision::kDefault;
  ScalarType half_type = ScalarType::kOpaque;  // One that holds each weight exactly, if any.
};

}  // namespace opkiln
