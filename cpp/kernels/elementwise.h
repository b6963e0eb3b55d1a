#pragma once

#include <cstdint>
#include <span>

#include "core/fold.h"
#include "core/scalar.h"
#include "kernels/epilogue.h"
#include "kernels/movement.h"

namespace opkiln {

// A maximum or minimum is NaN if either operand is, and of two zeros the first. Only floats divide.
enum class BinaryOp : uint8_t { kAdd, kMultiply, kMaximum, kMinimum, kSubtract, kDivide };
inline constexpr int kBinaryOpCount = 6;

constexpr bool Commutes(BinaryOp op) { return op == BinaryOp::kAdd || op == BinaryOp::kMultiply; }

// Writes op(a, b) to a dense output, once per iteration of `loops`, whose strides are those of the
// two inputs. Adding a float32 (3,) to a (5, 3) has loops {5, {12, 0}}, {3, {4, 4}}. The output may
// be the same memory as an input.
struct BinaryPlan {
  static constexpr const char* kName = "binary";
  BinaryOp op;
  Loops loops;
};

enum class UnaryOp : uint8_t {
  kRelu,       // x <= 0 ? +0 : x, then at most `high`.
  kLeakyRelu,  // x <= 0 ? slope * x : x, then at most `high`. A slope of 0 gives +0.
  kClip,       // At least `low`, then at most `high`.
  // These take floats, and no bounds.
  kSigmoid,
  kHardSigmoid,  // slope * x + offset, within [0, 1].
  kHardSwish,
};
inline constexpr int kUnaryOpCount = 6;

// Maps an input to a dense output, which may be the same memory. NaN stays NaN.
struct UnaryPlan {
  static constexpr const char* kName = "unary";
  UnaryOp op;
  int64_t count;
  Scalar low;  // The bounds have the input's dtype, and are not NaN.
  Scalar high;
  std::span<const double> slopes;  // Element i takes slopes[i % slopes.size()].
  double offset = 0;
  // Only on the host, for an input that is not dense: how to copy it to the output.
  CopyPlan gather = {};
};

}  // namespace opkiln
