// The inputs and attrs of "onnx.integer_matmul" and "onnx.integer_conv2d". They compute as an
// IntegerConvPlan does, and how far they go is by which inputs they have.
#pragma once

#include <cstdint>

namespace opkiln::onnx {

// The first four are integers, and always there. The next three are float32, and broadcast to the
// result. With a scale the result is float32, and with its zero too it has 8 bits.
enum IntegerInput : uint8_t {
  kIntegerX,
  kIntegerWeights,
  kIntegerXZero,
  kIntegerWeightZeros,
  kIntegerScale,
  kIntegerBias,
  kIntegerYZero,
  kIntegerResidual,
  kIntegerInputs
};

// They are read only for a result of 8 bits, and the last with a residual. A convolution's own
// come after them.
enum IntegerAttr : uint8_t { kResultType, kResultBounds, kResidualSum, kIntegerAttrs };

}  // namespace opkiln::onnx
